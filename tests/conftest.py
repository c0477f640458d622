import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _private_default_store(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_BANDIT_STORE", str(tmp_path / "default.sqlite"))


@pytest.fixture(scope="session")
def tables():
    """A folder of real outcome tables, which the project does not ship."""
    folder = os.environ.get("LANGGRAPH_BANDIT_TABLES")
    if not folder:
        pytest.skip("set LANGGRAPH_BANDIT_TABLES to a folder of outcome tables")
    return Path(folder)
