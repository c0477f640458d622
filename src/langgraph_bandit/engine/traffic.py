"""All that the engine knows of recent decisions and runs, apart from the policy's learning."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine.ceilings import Allowance, Seats
from langgraph_bandit.engine.health import Health
from langgraph_bandit.engine.options import Options
from langgraph_bandit.engine.sampling import JudgeSampler
from langgraph_bandit.engine.spending import Spending
from langgraph_bandit.events import Event, Ran, Rewarded, Routed, Setup, Status
from langgraph_bandit.settings import Limit

RECENT_DECISIONS = 2_000
RECENT_RUNS = 4_000


class Traffic:
    """Counts each event once, whichever worker it came from and however often it is shown."""

    def __init__(self, options: Options, setup: Setup) -> None:
        self._setup = setup
        self._window = setup.reward_window.total_seconds()
        self._recent: OrderedDict[str, Routed] = OrderedDict()
        self._stretches: OrderedDict[tuple[str, str], dict[str, Status | None]] = OrderedDict()
        self._awaited: OrderedDict[str, tuple[float, list[int]]] = OrderedDict()
        self._threads: dict[str, Routed] = {}
        self._pending = np.zeros(len(setup.arms))
        self.seats = [Seats(c, setup.index) for c in setup.constraints if isinstance(c, Limit)]
        self.step = 0
        self.health = Health(len(setup.arms))
        self.spending = Spending(options, setup)
        self.sampler = JudgeSampler(options.quotas) if options.quotas else None
        self.ceilings: list[Allowance | Seats] = [*self.spending.allowances, *self.seats]

    def recall(self, decision_id: str) -> Routed | None:
        return self._recent.get(decision_id)

    def last_status(self, decision_id: str, arm: str) -> Status | None:
        return next(reversed(self._stretches.get((decision_id, arm), {}).values()), None)

    def disown(self, event: Event) -> None:
        """A decision that was refused after all must not be found by a retry."""
        if isinstance(event, Routed) and event.id in self._recent:
            del self._recent[event.id]
            self._let_go(event)
            for seats, name in product(self.seats, event.arms):
                seats.free(event.id, name)

    def last_in_thread(self, thread_id: str) -> Routed | None:
        return self._threads.get(thread_id)

    def pending(self, now: float) -> Floats:
        while self._awaited:
            oldest = next(iter(self._awaited))
            if now - self._awaited[oldest][0] < self._window:
                break
            self._stop_waiting(oldest)
        return self._pending.copy()

    def resume(self, history: Sequence[Event]) -> None:
        """Take up from the log's latest events."""
        # A pacer's prices integrate its whole past, so they are restored and not replayed.
        pacer, paced = self.spending.pacer, self._last_paced(history)
        self.spending.live = False
        self.observe(history[: paced + 1])
        if pacer and paced >= 0 and isinstance(last := history[paced], Routed):
            assert last.pacing is not None
            self.spending.recall_prices(last)
            pacer.restore(last.pacing)
            self.spending.live = True
        self.observe(history[paced + 1 :])
        self.spending.live = True

    def observe(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Routed):
                self._routed(event)
            elif isinstance(event, Ran):
                self._ran(event)
            else:
                self._rewarded(event)

    def _last_paced(self, history: Sequence[Event]) -> int:
        ours = (self._setup.constraints, self._setup.arms, self._setup.draws)
        for position in reversed(range(len(history))):
            event = history[position]
            if isinstance(event, Routed) and event.pacing is not None:
                theirs = event.setup
                return position if (theirs.constraints, theirs.arms, theirs.draws) == ours else -1
        return -1

    def _positions(self, routed: Routed) -> list[int]:
        index = self._setup.index
        return [index[name] for name in routed.arms if name in index]

    def _routed(self, routed: Routed) -> None:
        if routed.id in self._recent or routed.kind == "imported":
            return
        self._recent[routed.id] = routed
        if len(self._recent) > RECENT_DECISIONS:
            self._let_go(self._recent.popitem(last=False)[1])
        if routed.thread_id and routed.kind != "trial":
            self._threads[routed.thread_id] = routed
        self.step = max(self.step, routed.step + routed.is_task)
        self.spending.reserve(routed)
        if routed.kind == "forgotten":
            return
        awaits_reward = bool(routed.judges) or routed.judge_rate == 1
        positions = self._positions(routed)
        if awaits_reward:
            self._awaited[routed.id] = routed.at, positions
        for arm in positions:
            self._pending[arm] += awaits_reward
            self.health.started(arm, self.step, routed.at)
        for seats in self.seats:
            for name in routed.arms:
                seats.take(routed.id, name, routed.at)
        if self.sampler:
            self.sampler.observe(routed)

    def _ran(self, run: Ran) -> None:
        if not self._note(run.decision_id, run.arm, run.part, run.status):
            return
        if run.status == "resumed":
            for seats in self.seats:
                seats.take(run.decision_id, run.arm, run.at)
            return
        routed = self._recent.get(run.decision_id)
        if routed and run.status in ("failed", "cancelled") and len(routed.draws) == 1:
            self._stop_waiting(run.decision_id)
        self.spending.settle(run)
        for seats in self.seats:
            seats.free(run.decision_id, run.arm)
        arm = self._setup.index.get(run.arm)
        if arm is not None and run.status in ("answered", "failed"):
            self.health.ended(arm, run.status == "failed", self.step, run.at)

    def _rewarded(self, reward: Rewarded) -> None:
        self._stop_waiting(reward.decision_id)
        routed = self._recent.get(reward.decision_id)
        if not (routed and routed.standalone):
            return
        # `finish` is optional after `choose`, so a reward may be the only sign that a run is over.
        for arm in self._positions(routed):
            name = self._setup.arms[arm]
            if (routed.id, name) not in self._stretches:
                self._note(routed.id, name, "rewarded", None)
                self.spending.note_outcome(arm)
                self.health.ended(arm, False, self.step, reward.at)
                for seats in self.seats:
                    seats.free(routed.id, name)

    def _note(self, decision_id: str, arm: str, part: str, status: Status | None) -> bool:
        """Whether this stretch of a run is new."""
        parts = self._stretches.setdefault((decision_id, arm), {})
        if part in parts:
            return False
        parts[part] = status
        if len(self._stretches) > RECENT_RUNS:
            self._stretches.popitem(last=False)
        return True

    def _let_go(self, routed: Routed) -> None:
        self._stop_waiting(routed.id)
        if routed.thread_id and self._threads.get(routed.thread_id) is routed:
            del self._threads[routed.thread_id]

    def _stop_waiting(self, decision_id: str) -> None:
        if awaited := self._awaited.pop(decision_id, None):
            for arm in awaited[1]:
                self._pending[arm] -= 1
