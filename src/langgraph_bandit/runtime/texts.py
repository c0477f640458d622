"""The texts that `choose` got, kept in memory only, for `finish` to hand to the judges."""

import threading
from collections.abc import Callable
from typing import Any

from langchain_core.messages import HumanMessage

from langgraph_bandit.engine.traffic import RECENT_DECISIONS

KEPT_CHARACTERS = 50_000


class Texts:
    def __init__(self) -> None:
        self._by_id: dict[str, str] = {}
        self._lock = threading.Lock()

    def keep(self, decision_id: str, text: str | None) -> None:
        with self._lock:
            self._by_id[decision_id] = (text or "")[:KEPT_CHARACTERS]
            if len(self._by_id) > RECENT_DECISIONS:
                del self._by_id[next(iter(self._by_id))]

    def as_inputs(self, decision_id: str) -> dict[str, Any] | None:
        text = self._by_id.get(decision_id)
        return None if text is None else {"messages": [HumanMessage(text)]}

    def drop_unless(self, is_known: Callable[[str], object]) -> None:
        with self._lock:
            self._by_id = {each: text for each, text in self._by_id.items() if is_known(each)}
