"""Recognises a decision log, and brings it to the present format."""

from collections.abc import Callable

from sqlalchemy import Connection, func, insert, inspect, select

from langgraph_bandit.errors import InvalidStore
from langgraph_bandit.store import schema

STEPS: tuple[Callable[[Connection], None], ...] = (schema.metadata.create_all,)
"""Step n turns format n into n + 1, where 0 is an empty database."""


def stored_format(conn: Connection, label: str, dedicated: bool) -> int:
    tables = inspect(conn).get_table_names()
    if schema.formats.name not in tables:
        if foreign := [name for name in tables if dedicated or name in schema.metadata.tables]:
            raise InvalidStore(
                f"{label} is not a langgraph-bandit store: it has other tables, such as "
                f"{foreign[0]!r}. It was left untouched. Give store= a new path."
            )
        return 0
    version: int = conn.execute(select(func.max(schema.formats.c.version))).scalar_one() or 0
    if version > len(STEPS):
        raise InvalidStore(
            f"{label} was written by a newer release (format {version}; this one reads up to "
            f"{len(STEPS)}). It was left untouched. Upgrade langgraph-bandit."
        )
    return version


def upgrade(conn: Connection, version: int) -> None:
    for reached, step in enumerate(STEPS[version:], start=version + 1):
        step(conn)
        conn.execute(insert(schema.formats).values(version=reached))
