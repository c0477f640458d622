"""A connection to the log: transactions whose failures are named for the caller."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection, Insert, Table, exc
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from langgraph_bandit.errors import InvalidStore, StoreUnavailable
from langgraph_bandit.store import location, migrations
from langgraph_bandit.store.backends import LOCK_WAIT_SECONDS, Backend, Mode, Postgres, SQLite
from langgraph_bandit.store.forks import gate
from langgraph_bandit.store.location import Location


class Store:
    """Threads may share one. Its first transaction checks, creates or migrates the tables."""

    def __init__(self, where: Location, *, create: bool) -> None:
        url = location.resolve(where)
        self.label = location.label(url)
        is_sqlite = url.get_backend_name() == "sqlite"
        self._backend: Backend = SQLite(url, create) if is_sqlite else Postgres(url)
        self._create = create
        self._ready = False
        self.ephemeral = self._backend.ephemeral
        """Whether it lives in memory, with no other reader and nothing to outlast."""
        self.local = self._backend.local
        self._statements: dict[Table, Insert] = {}
        if not self.ephemeral:
            gate.engines.add(self._backend.engine)

    def read(self, *, consistent: bool = False) -> AbstractContextManager[Connection]:
        """With `consistent`, all queries see the log as of one moment, at some cost."""
        return self._transaction("snapshot" if consistent else "read")

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction("write")

    def insert_new(self, table: Table) -> Insert:
        """An INSERT that skips rows whose key is already there."""
        if table not in self._statements:
            statement = self._backend.insert(table).on_conflict_do_nothing()
            self._statements[table] = statement.execution_options(preserve_rowcount=True)
        return self._statements[table]

    def prepare(self) -> None:
        if self._ready:
            return
        with self._connection(write=False) as conn:
            version = migrations.stored_format(conn, self.label, self.local)
        if version == 0 and not self._create:
            raise InvalidStore(f"{self.label} holds no decision log. A router makes one.")
        if version < len(migrations.STEPS):
            # Workers that switch a new SQLite file to WAL at once are refused without waiting.
            Retrying(
                retry=retry_if_exception(lambda error: "locked" in str(error)),
                stop=stop_after_delay(LOCK_WAIT_SECONDS),
                wait=wait_random(0, 0.05),
                reraise=True,
            )(self._migrate)
        self._ready = True

    def scrub(self) -> None:
        with self._connection(write=True) as conn:
            self._backend.scrub(conn)

    def close(self) -> None:
        """Release the connections. The next transaction opens new ones."""
        if not self.ephemeral:
            self._backend.engine.dispose()

    def _migrate(self) -> None:
        with self._connection(write=True) as conn:
            self._backend.lock_schema(conn)
            version = migrations.stored_format(conn, self.label, self.local)
            migrations.upgrade(conn, version)
            conn.commit()

    @contextmanager
    def _transaction(self, mode: Mode) -> Iterator[Connection]:
        self.prepare()
        with self._connection(write=mode == "write") as conn:
            self._backend.begin(conn, mode)
            yield conn
            conn.commit()

    @contextmanager
    def _connection(self, write: bool) -> Iterator[Connection]:
        try:
            with gate, self._backend.turn(write), self._backend.engine.connect() as conn:
                yield conn
        except (exc.DataError, exc.IntegrityError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorname", "") == "SQLITE_NOTADB":
                raise InvalidStore(
                    f"{self.label} is not a langgraph-bandit store, nor a SQLite database. "
                    "It was left untouched. Give store= a new path."
                ) from None
            reason = str(cause).partition("\n")[0]
            # The driver's traceback holds the connection's arguments, password included.
            raise StoreUnavailable(f"The store {self.label} is unavailable: {reason}") from None


def open_store(where: Location, *, create: bool) -> Store:
    """A store that is known to be reachable and ours."""
    store = Store(where, create=create)
    try:
        store.prepare()
    except BaseException:
        store.close()
        raise
    return store
