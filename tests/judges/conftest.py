import pytest
from tenacity import wait_none

from langgraph_bandit.judges import judge


@pytest.fixture(autouse=True)
def _no_wait_between_attempts(monkeypatch):
    monkeypatch.setattr(judge, "wait_random_exponential", lambda **_: wait_none())
