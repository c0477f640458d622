import os
import secrets
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from langgraph_bandit.testing import isolated_store  # noqa: F401


@pytest.fixture(scope="session")
def tables():
    """A folder of real outcome tables, which the project does not ship."""
    folder = os.environ.get("LANGGRAPH_BANDIT_TABLES")
    if not folder:
        pytest.skip("set LANGGRAPH_BANDIT_TABLES to a folder of outcome tables")
    return Path(folder)


@pytest.fixture
def postgres_url():
    """A new, empty database."""
    server = os.environ.get("LANGGRAPH_BANDIT_TEST_POSTGRES")
    if not server:
        pytest.skip("set LANGGRAPH_BANDIT_TEST_POSTGRES to the URL of a Postgres server")
    url, name = make_url(server), f"test_{secrets.token_hex(6)}"
    admin = create_engine(
        url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT", poolclass=NullPool
    )
    with admin.connect() as conn:
        conn.exec_driver_sql(f"CREATE DATABASE {name}")
    yield url.set(database=name).render_as_string(hide_password=False)
    with admin.connect() as conn:
        conn.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "log.sqlite")
    return request.getfixturevalue("postgres_url")
