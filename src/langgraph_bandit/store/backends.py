"""All that differs between SQLite and Postgres."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal, TypeAlias

from sqlalchemy import URL, Connection, Engine, StaticPool, Table, create_engine, event, text
from sqlalchemy.dialects import sqlite

from langgraph_bandit.errors import InvalidStore, StoreUnavailable
from langgraph_bandit.store import schema

Mode: TypeAlias = Literal["read", "snapshot", "write"]

LOCK_WAIT_SECONDS = 5

# Closing a file drops the process's locks on it, so none may be touched once it is in use.
_making_files = threading.Lock()


class Backend(ABC):
    engine: Engine
    insert: Callable[[Table], Any]
    ephemeral = False
    local = False
    """Whether it is ours alone, with no server to wait for."""

    def turn(self, write: bool) -> AbstractContextManager[object]:
        return nullcontext()

    @abstractmethod
    def begin(self, conn: Connection, mode: Mode) -> None: ...

    @abstractmethod
    def lock_schema(self, conn: Connection) -> None:
        """Begin the one transaction, among all workers, that may change the tables."""

    @abstractmethod
    def scrub(self, conn: Connection) -> None:
        """Leave no copy of erased rows in the database's files, as far as it allows."""


class SQLite(Backend):
    local = True

    def __init__(self, url: URL, create: bool) -> None:
        self.insert = sqlite.insert
        self.ephemeral = url.database == ":memory:"
        if not self.ephemeral:
            with _making_files:
                _prepare_file(Path(str(url.database)), create)
        self._writer = threading.Lock()
        self.engine = create_engine(
            url,
            # Transactions are begun by hand, so that a writer locks before it reads.
            connect_args={
                "isolation_level": None,
                "timeout": LOCK_WAIT_SECONDS,
                "check_same_thread": False,
            },
            hide_parameters=True,
            **({"poolclass": StaticPool} if self.ephemeral else {"max_overflow": -1}),
        )
        event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def turn(self, write: bool) -> Iterator[None]:
        """Threads queue here, since SQLite's own waiting is a series of ever longer sleeps."""
        if not (write or self.ephemeral):
            yield
            return
        if not self._writer.acquire(timeout=-1 if self.ephemeral else 2 * LOCK_WAIT_SECONDS):
            raise StoreUnavailable(f"The store {self.engine.url.database} is locked.")
        try:
            yield
        finally:
            self._writer.release()

    def begin(self, conn: Connection, mode: Mode) -> None:
        conn.exec_driver_sql("BEGIN IMMEDIATE" if mode == "write" else "BEGIN")

    def lock_schema(self, conn: Connection) -> None:
        conn.exec_driver_sql("PRAGMA journal_mode=WAL")
        self.begin(conn, "write")

    def scrub(self, conn: Connection) -> None:
        blocked = conn.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()
        if blocked:
            raise StoreUnavailable(
                "The rows are erased, but a long reader keeps their old copies in SQLite's "
                "write-ahead log. Repeat the call when it is done."
            )


class Postgres(Backend):
    def __init__(self, url: URL) -> None:
        from sqlalchemy.dialects import postgresql

        self.insert = postgresql.insert
        patience = {"connect_timeout": LOCK_WAIT_SECONDS, "tcp_user_timeout": 10_000}
        try:
            self.engine = create_engine(
                url,
                connect_args={key: wait for key, wait in patience.items() if key not in url.query},
                pool_size=3,
                pool_pre_ping=True,
                pool_timeout=LOCK_WAIT_SECONDS,
                hide_parameters=True,
            )
        except ImportError as error:
            raise InvalidStore(
                "A Postgres store needs its driver: install langgraph-bandit[postgres]."
            ) from error

    def begin(self, conn: Connection, mode: Mode) -> None:
        if mode == "snapshot":
            conn.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Set for the transaction alone, which also works through a connection pooler.
        limits = f"SELECT set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', true)"
        if mode == "write":
            # This frees the router's row from a worker that froze while holding it.
            limits += ", set_config('idle_in_transaction_session_timeout', '60s', true)"
        conn.exec_driver_sql(limits)

    def lock_schema(self, conn: Connection) -> None:
        self.begin(conn, "write")
        conn.execute(text("SELECT pg_advisory_xact_lock(hashtext('langgraph-bandit'))"))

    def scrub(self, conn: Connection) -> None:
        # The planner's statistics hold samples of the rows too.
        tables = ", ".join(table.name for table in schema.metadata.sorted_tables)
        conn.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
            f"VACUUM (ANALYZE) {tables}"
        )


def _prepare_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise InvalidStore(f"The store {path} is a folder. Name a file in it.")
    if path.exists():
        return
    if not create:
        raise InvalidStore(f"There is no store at {path}. A router makes one on first use.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Embeddings are personal data. SQLite gives its side files the same permissions.
        path.touch(mode=0o600)
    except OSError as error:
        raise InvalidStore(f"Cannot create the store {path}: {error.strerror}.") from error


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA secure_delete=ON")
    # By default about one commit in a hundred would wait for a checkpoint.
    connection.execute("PRAGMA wal_autocheckpoint=5000")
