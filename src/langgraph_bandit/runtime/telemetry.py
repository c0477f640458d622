"""OpenTelemetry metrics and debug logging. Both do nothing until the host configures them."""

import logging
from collections.abc import Sequence

from opentelemetry import metrics

from langgraph_bandit.events import Ran, Routed

logger = logging.getLogger("langgraph_bandit")

_meter = metrics.get_meter("langgraph_bandit")
_decisions = _meter.create_counter("bandit.decisions", "{decision}", "Arms chosen")
_rewards = _meter.create_histogram(
    "bandit.reward",
    "1",
    "Rewards given to the router",
    explicit_bucket_boundaries_advisory=[0, 0.25, 0.5, 0.75, 0.99],
)
_cost = _meter.create_counter("bandit.run.cost", "{USD}", "Known spend on arms")
_duration = _meter.create_histogram(
    "bandit.run.duration",
    "s",
    "Time spent in arms",
    explicit_bucket_boundaries_advisory=[0.1, 0.3, 1, 3, 10, 30, 100, 300],
)


def routed(decision: Routed) -> None:
    router = decision.setup.router
    logger.debug("%s: %s goes to %s (%s)", router, decision.id, decision.draws, decision.kind)
    for arm in decision.arms:
        _decisions.add(1, {"router": router, "arm": arm, "kind": decision.kind})


def ran(router: str, runs: Sequence[Ran]) -> None:
    for run in runs:
        labels = {"router": router, "arm": run.arm, "status": run.status}
        if run.cost is not None:
            _cost.add(run.cost, labels)
        if run.seconds is not None:
            _duration.record(run.seconds, labels)


def rewarded(router: str, source: str, score: Sequence[float] | None) -> None:
    if score:
        _rewards.record(sum(score) / len(score), {"router": router, "source": source})
