"""The decision log without the agents: for webhooks, CI jobs and notebooks."""

import os
import threading
import time
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.records import ArmExplanation, LoggedDecision, Source
from langgraph_bandit.rewards import RewardValue, check_id, check_reward
from langgraph_bandit.twins import async_twin

if TYPE_CHECKING:
    from langgraph_bandit.report import Report, ReportOptions, WhatIf
    from langgraph_bandit.runtime import LiveRouter
    from langgraph_bandit.store.database import Store


class DecisionLog:
    """Reads a store and adds rewards to it. It never creates one, and building it does no I/O.

    Args:
        store: What the router's `store=` is, with the same default. Or the router itself, which
            is the way to one in `":memory:"`.

    Where a method takes a router's name, it may be left out if the log has only one.
    """

    def __init__(self, store: "str | os.PathLike[str] | LiveRouter | None" = None) -> None:
        self._where: Any = store
        # Not by its type: importing that would load LangChain, which takes most of a second.
        self._router = cast("LiveRouter", store) if hasattr(store, "opened_store") else None
        self._opened: Store | None = None
        self._opening = threading.Lock()

    def reward(
        self,
        id: str,
        value: RewardValue,
        *,
        source: Source = "human",
        name: str | None = None,
        arm: str | None = None,
    ) -> None:
        """The same as `Router.reward`. Running routers learn from it within a second."""
        from langgraph_bandit.store.credit import append_reward

        reward, store = check_reward(id, value, source, name, arm), self._store()
        with store.write() as conn:
            append_reward(store, conn, *reward)

    def routers(self) -> list[str]:
        """The names of the routers in the log."""
        from langgraph_bandit.store.history import router_names

        with self._store().read() as conn:
            return router_names(conn)

    def decisions(
        self, router_name: str | None = None, *, thread_id: object = None
    ) -> list[LoggedDecision]:
        """A router's decisions, or one thread's, oldest first. For millions, use `export`."""
        from langgraph_bandit.store.history import logged_decisions, only_router

        store = self._store()
        name = self._name(router_name)
        return list(logged_decisions(store, name or only_router(store), thread_id))

    def explain(self, id: str) -> dict[str, ArmExplanation]:
        """Each arm's prediction, uncertainty, price and probability when a decision was made."""
        from langgraph_bandit.store.history import find_decision

        check_id(id)
        return find_decision(self._store(), id).explanation()

    def forget(
        self,
        *,
        thread_id: object = None,
        decision_id: str | None = None,
        before: datetime | timedelta | None = None,
    ) -> int:
        """Erase the decisions that match all that is given, and return how many there were.

        Their features, rewards and queued judging go, in every router of the store, and running
        workers unlearn them. What they cost stays, under a new id.

        Args:
            thread_id: One conversation.
            decision_id: One task, with its failovers, follow-ups and nested decisions.
            before: A time, or an age.
        """
        from langgraph_bandit.store.erasure import forget

        if thread_id is None and decision_id is None and before is None:
            raise InvalidInput("Say what to forget: a thread, a decision or a time.")
        cut_off = None if before is None else _timestamp(before)
        return forget(self._store(), thread_id=thread_id, decision_id=decision_id, before=cut_off)

    def report(
        self, router_name: str | None = None, **options: "Unpack[ReportOptions]"
    ) -> "Report":
        """What the router has learned, with honest intervals."""
        from langgraph_bandit.report import build_report

        return build_report(self._store(), self._name(router_name), **options)

    def what_if(
        self, /, rule: Any = None, *, router_name: str | None = None, **options: Any
    ) -> "WhatIf":
        """Estimate what another rule, `policy=` or `budget=` would have earned on this log."""
        from langgraph_bandit.report import what_if

        return what_if(self._store(), self._name(router_name), rule, **options)

    def export(self, path: str | os.PathLike[str], router_name: str | None = None) -> int:
        """Write a row for each decision as `.parquet`, `.csv` or `.jsonl`, and count them."""
        from langgraph_bandit.report import export

        return export(self._store(), self._name(router_name), path)

    def close(self) -> None:
        """Release the connections. A later call opens new ones."""
        if self._opened:
            self._opened.close()

    areward = async_twin(reward)
    arouters = async_twin(routers)
    adecisions = async_twin(decisions)
    aexplain = async_twin(explain)
    aforget = async_twin(forget)
    areport = async_twin(report)
    awhat_if = async_twin(what_if)
    aexport = async_twin(export)
    aclose = async_twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _name(self, given: str | None) -> str | None:
        if given is None and self._router:
            return self._router.options.name
        return given

    def _store(self) -> "Store":
        from langgraph_bandit.store.database import open_store

        if self._router:
            return self._router.opened_store()
        with self._opening:
            self._opened = self._opened or open_store(self._where, create=False)
            return self._opened


def _timestamp(before: object) -> float:
    if isinstance(before, timedelta) and before >= timedelta(0):
        return time.time() - before.total_seconds()
    if isinstance(before, datetime):
        return before.timestamp()
    raise InvalidInput(f"before must be a datetime or an age as a timedelta, not {before!r:.60}.")
