"""Copies a whole log to another database."""

from sqlalchemy import insert, select

from langgraph_bandit.errors import InvalidStore
from langgraph_bandit.store import schema
from langgraph_bandit.store.database import Store
from langgraph_bandit.store.history import PAGE, router_names


def copy_log(source: Store, target: Store) -> dict[str, int]:
    """All or nothing, as of one moment. Returns the number of rows in each table."""
    copied = {}
    with source.read(consistent=True) as reading, target.write() as writing:
        if clashes := sorted(set(router_names(reading)) & set(router_names(writing))):
            raise InvalidStore(
                f"{target.label} already has a log for {clashes}. Nothing was copied: two logs "
                "of one router cannot be merged."
            )
        for table in schema.metadata.sorted_tables:
            if table is schema.formats:
                continue
            copied[table.name] = 0
            rows = reading.execute(select(table).execution_options(yield_per=PAGE))
            for page in rows.mappings().partitions():
                writing.execute(insert(table), [dict(row) for row in page])
                copied[table.name] += len(page)
    return copied
