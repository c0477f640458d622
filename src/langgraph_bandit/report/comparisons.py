"""The router beside its rivals: the baseline, the best arm, and itself without the audit."""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.events import KEEP
from langgraph_bandit.report.decisions import NO_ARM
from langgraph_bandit.report.experiment import Experiment
from langgraph_bandit.report.measure import Measure, Target, Terms
from langgraph_bandit.report.records import ArmReport, Audit, Gain, Result, Rollout

DAY = 86_400


class Comparisons:
    """Estimates each target twice, in reward and in USD."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._decisions = experiment, experiment.decisions
        self.quality, self.cost = Measure.quality(experiment), Measure.cost(experiment)
        self._subsets = any(setup.draws > 1 for setup in self._decisions.setups)
        self._by_router = ~self._decisions.of_kind("shadow")

    def result(self, target: Target, tasks: Mask) -> Result:
        cost = self.cost.estimate(target, tasks) if self.cost else None
        return Result(self.quality.estimate(target, tasks), cost)

    def router(self) -> Result:
        """What the router's own choices earn."""
        decisions = self._decisions
        if self._subsets or not decisions.has_trials:
            return self.result(self._router_side, self._experiment.usable)
        return self.result(lambda of: of.rule(decisions.router_chance), self._experiment.usable)

    def router_minus(self, rival: Callable[[int], Floats], sign: int = 1) -> Target:
        """The router's lead over a rule with these shares of each arm; its lag for `sign=-1`."""
        decisions = self._decisions
        if not self._subsets:
            return lambda of: of.rule(lambda arm: sign * (decisions.probability[arm] - rival(arm)))
        # A set's reward is no sum over its members, so nothing cancels.
        return lambda of: chain(
            [(sign, of.served(self._by_router, decisions.rollout))],
            of.rule(lambda arm: -sign * rival(arm)),
        )

    def _gain(self, rival: Callable[[int], Floats], tasks: Mask) -> Result:
        """Over a rival that needs no router, and so no cheap attempt before a strong arm."""

        def target(of: Measure) -> Terms:
            yield from self.router_minus(rival)(of)
            if of.drafts:
                yield 1 - rival(self._decisions.position[KEEP]), of.drafts

        return self.result(target, tasks)

    def over_baseline(self, tasks: Mask | None = None) -> Gain | None:
        decisions = self._decisions
        named = decisions.baseline != NO_ARM
        if not named.any():
            return None
        usable = self._experiment.usable if tasks is None else tasks
        result = self._gain(
            lambda arm: (decisions.baseline == arm).astype(np.float32),
            usable & named & ~self._baseline_barred(),
        )
        picks = np.flatnonzero(np.bincount(decisions.baseline[named]))
        is_arm = len(picks) == 1 and decisions.setup.baseline != ""
        return Gain(result.quality, result.cost, decisions.arms[picks[0]] if is_arm else None)

    def over_best_arm(self, arms: Mapping[str, ArmReport]) -> Gain | None:
        """Against the active arm with the highest value, of those that have one."""
        values = {arm.name: arm.value for arm in arms.values() if arm.active}
        known = {name: value for name, value in values.items() if value is not None}
        if len(self._decisions.drafts):
            known.pop(self._decisions.arms[0], None)
        if not known or len(values) < 2:
            return None
        name = max(known, key=known.__getitem__)
        best, count = self._decisions.position[name], self._decisions.count
        result = self._gain(
            lambda arm: np.full(count, arm == best, np.float32),
            self._experiment.available(best),
        )
        return Gain(result.quality, result.cost, name)

    def rollout(self) -> Rollout | None:
        decisions = self._decisions
        open_to_both = decisions.of_kind("drawn", "shadow") & ~self._baseline_barred()
        shared = open_to_both & (decisions.rollout < 1)
        if not shared.any():
            return None
        share = float(decisions.rollout[open_to_both][-1])
        if decisions.rollout[shared].any():
            shared &= decisions.rollout > 0
        tasks = shared & self._experiment.usable
        gain = self.over_baseline(tasks)
        assert gain is not None  # a rollout needs a baseline
        agreement = sum(
            decisions.router_chance(arm)[shared & (decisions.baseline == arm)].sum(dtype=float)
            for arm in range(len(decisions.arms))
        )
        return Rollout(
            share=round(share, 6),
            agreement=float(agreement / shared.sum()),
            router_tasks=int(np.count_nonzero(shared & self._by_router)),
            baseline_tasks=int(np.count_nonzero(shared & ~self._by_router)),
            router=self.result(self._router_side, tasks),
            baseline=self.result(
                lambda of: [(1.0, of.served(~self._by_router, 1 - decisions.rollout))], tasks
            ),
            gain=gain,
        )

    def audit(self) -> Audit:
        decisions, ledger = self._decisions, self._experiment.ledger
        draws = decisions.of_kind("drawn", "escalation") & ledger.served
        rate, routed = decisions.audit_rate, decisions.rollout

        def audited_minus_others(of: Measure) -> Terms:
            yield rate * routed, of.served(draws & decisions.audited, rate * routed)
            yield -rate * routed, of.served(draws & ~decisions.audited, (1 - rate) * routed)

        measurable = not self._subsets and (rate * routed)[draws].any()
        times, settled = decisions.at[draws], draws & ~ledger.pending
        days = float(np.ptp(times)) / DAY if len(times) else 0.0
        known = ledger.rewards.complete[settled]
        return Audit(
            rate=round(float(rate[ledger.served][-1]), 6) if ledger.served.any() else 0.0,
            tasks=int(np.count_nonzero(draws & decisions.audited)),
            effect=self.result(audited_minus_others, self._experiment.usable)
            if measurable
            else None,
            tasks_per_day=(len(times) - 1) / days if days else None,
            rewarded_share=float(known.mean()) if len(known) else 1.0,
        )

    def _baseline_barred(self) -> Mask:
        """Decisions whose baseline picked an arm that could not run, so that the router served."""
        decisions = self._decisions
        eligible = decisions.eligible[decisions.baseline, np.arange(decisions.count)]
        barred: Mask = (decisions.baseline != NO_ARM) & ~eligible & (decisions.rollout == 1)
        return barred

    def _router_side(self, of: Measure) -> Terms:
        return [(1.0, of.served(self._by_router, self._decisions.rollout))]
