"""Picks the tasks that are worth a judge's fee, with a probability that can be logged."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langgraph_bandit.events import Routed
from langgraph_bandit.settings import Quota

FLOOR = 0.25
"""Every task keeps this part of a judge's rate, which bounds the weights in estimates."""

_CATCH_UP = 10.0  # being this many judgements behind doubles the rate
_SLOTS = 48  # a period is counted in this many slots
_GROWTH = 8  # a young router expects at most this many times the tasks that it has seen
_RESERVE = 0.1  # the rate falls to the floor over this last part of a limit


@dataclass(slots=True)
class _Slot:
    start: float
    tasks: int = 0
    judged: int = 0


class _Allowance:
    """Turns a number of judgements a period into a share of the traffic."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit = limit
        self._seconds = seconds
        self._slots: deque[_Slot] = deque()
        self._since = np.inf
        self._tasks = self._judged = self._step = 0

    def count(self, routed: Routed, is_task: bool, judged: bool) -> None:
        if not self._slots or routed.at >= self._slots[-1].start + self._seconds / _SLOTS:
            self._slots.append(_Slot(routed.at))
        self._slots[-1].tasks += is_task
        self._slots[-1].judged += judged
        self._tasks += is_task
        self._judged += judged
        self._since = min(self._since, routed.at)
        self._step = max(self._step, routed.step)

    def share(self, now: float) -> float:
        self._expire(now)
        tasks = self._tasks + 1
        seen = min(max(now - self._since, 1e-9) / self._seconds, 1.0)
        expected = max(tasks, min(tasks / seen, _GROWTH * (self._step + 1)))
        return self._limit / expected

    def room(self) -> float:
        """1 while the limit is far, and 0 once it is reached."""
        return min(max((1 - self._judged / self._limit) / _RESERVE, 0.0), 1.0)

    def _expire(self, now: float) -> None:
        while self._slots and self._slots[0].start <= now - self._seconds:
            slot = self._slots.popleft()
            self._tasks -= slot.tasks
            self._judged -= slot.judged


class _Pace:
    """Holds one judge to its quota."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._behind = 0.0
        self._allowance = (
            _Allowance(quota.limit, quota.per.total_seconds())
            if quota.limit and quota.per
            else None
        )

    def chance(self, interest: float, now: float) -> float:
        """The chance of judging a task that teaches `interest` times as much as the mean one."""
        rate = self._rate(now)
        if rate >= 1:
            return 1.0
        paced = rate * (1 + self._behind / _CATCH_UP)
        if self._allowance:
            paced *= self._allowance.room()
        return min(max(paced * (FLOOR + (1 - FLOOR) * interest), FLOOR * rate), 1.0)

    def observe(self, routed: Routed) -> None:
        judged = self._quota.judge in routed.judges
        is_task = routed.kind != "trial"
        if is_task:
            behind = self._behind + self._rate(routed.at) - judged
            self._behind = min(max(behind, -_CATCH_UP), 3 * _CATCH_UP)
        if self._allowance:
            self._allowance.count(routed, is_task, judged)

    def _rate(self, now: float) -> float:
        if self._allowance:
            return min(self._quota.rate, self._allowance.share(now))
        return self._quota.rate


class JudgeSampler:
    """Favours the tasks on which the policy is least sure of the arm that it chose."""

    def __init__(self, quotas: Sequence[Quota]) -> None:
        self._paces = {quota.judge: _Pace(quota) for quota in quotas}
        self._mean_information = 0.0
        self._picks = 0

    def pick(
        self, information: float | None, now: float, rng: np.random.Generator
    ) -> tuple[float, tuple[str, ...]]:
        """Return the chance that any judge is asked about this task, and the judges that are.

        `information` is the variance of the chosen arm's predicted reward, if there is one.
        """
        interest = self._interest(information)
        chances = {name: pace.chance(interest, now) for name, pace in self._paces.items()}
        # One coin for all, so a rare judge's tasks are among a frequent one's and can be compared.
        coin = rng.random()
        asked = tuple(name for name, chance in chances.items() if coin < chance)
        return max(chances.values(), default=1.0), asked

    def observe(self, routed: Routed) -> None:
        """Count a decision of any worker towards the quotas."""
        if routed.kind not in ("imported", "forgotten"):
            for pace in self._paces.values():
                pace.observe(routed)

    def _interest(self, information: float | None) -> float:
        if information is None or not 0 < information < np.inf:
            return 1.0
        self._picks += 1
        step = max(1 / self._picks, 0.01)
        self._mean_information += step * (information - self._mean_information)
        return information / self._mean_information
