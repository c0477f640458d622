"""The pytest fixture, apart from the stubs so that only it needs pytest."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def isolated_store(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Path:
    """Give each test its own default store. Import this in `conftest.py` to turn it on."""
    path = tmp_path_factory.mktemp("bandit") / "log.sqlite"
    monkeypatch.setenv("LANGGRAPH_BANDIT_STORE", str(path))
    return path
