"""One decision's way: eligible arms, prices, the policy's distribution, the audit mix, the draw."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from langgraph_bandit.arrays import Floats, Mask
from langgraph_bandit.engine import chances, eligibility
from langgraph_bandit.engine.learner import Learner
from langgraph_bandit.engine.options import Options
from langgraph_bandit.engine.traffic import Traffic
from langgraph_bandit.events import PER_ARM, Event, Routed, derived_id
from langgraph_bandit.policies import make_policy
from langgraph_bandit.policies.base import Prediction, Problem, Request
from langgraph_bandit.policies.choice import apply_penalties
from langgraph_bandit.records import Kind

logger = logging.getLogger("langgraph_bandit")

DEFAULT_AUDIT_RATE = 0.02
DEFAULT_SUBSET_AUDIT_RATE = 0.1
SECONDS_BETWEEN_WARNINGS = 60


class Encoder(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def text_size(self) -> int: ...
    def embed(self, texts: Sequence[str]) -> Floats: ...


class Task(NamedTuple):
    id: str
    features: Floats
    eligible: Collection[str] | None = None
    baseline: str | None = None
    """The choice of the user's rule. A baseline arm named in the options need not be given."""
    kind: Kind = "drawn"
    parent_id: str | None = None
    within: str | None = None
    thread_id: str | None = None
    standalone: bool = False
    follows: Routed | None = None
    """The decision whose arm this task stays with, if that arm can take it."""


class Engine:
    """Not thread-safe, except that `learner` may be taught while decisions are made."""

    def __init__(self, options: Options, encoder: Encoder, rng: np.random.Generator) -> None:
        self.options = options
        self.setup = options.setup(encoder.id)
        self.problem = Problem(
            arms=self.setup.arms,
            size=encoder.size,
            text_size=encoder.text_size,
            descriptions=encoder.embed([arm.description for arm in options.arms]),
            examples=tuple(encoder.embed(arm.examples) for arm in options.arms),
            draws=options.draws,
            constraints=self.setup.constraints,
            wording=tuple(arm.description for arm in options.arms),
        )
        self.rng = rng
        self.traffic = self.new_traffic()
        self.learner = self.new_learner()
        self._harmless: Mask = np.array([arm.side_effects is False for arm in options.arms])
        self._warned_at = -np.inf

    def new_traffic(self) -> Traffic:
        return Traffic(self.options, self.setup)

    def new_learner(self) -> Learner:
        policy = make_policy(self.options.policy, self.options.draws)
        return Learner(self.setup, self.problem, policy)

    def record(self, events: Sequence[Event]) -> None:
        """Count and learn at once, as a simulation does."""
        self.traffic.observe(events)
        self.learner.study(events)

    def predict(self, features: Floats, now: float) -> Prediction | None:
        learner = self.learner
        try:
            with learner.lock:
                prediction = learner.policy.predict(features)
            return chances.checked_prediction(prediction, len(self.setup.arms))
        except Exception:
            self._report_policy_fault(now)
            return None

    def decide(self, task: Task, now: float) -> Routed:
        traffic, setup, spending = self.traffic, self.setup, self.traffic.spending
        spending.check_prices()
        possible = eligibility.permitted(setup, task.eligible)
        possible = eligibility.within_ceilings(traffic, possible, now)
        eligible = eligibility.working(traffic, possible, now)
        prediction = self.predict(task.features, now)
        penalties = self._penalties(prediction)
        request = Request(
            task.features, eligible, penalties, traffic.pending(now), traffic.step, prediction
        )
        audit_rate = self._audit_rate()
        probabilities, floor = self._mixed(request, audit_rate, now)
        if setup.draws > 1 and not eligibility.any_set_fits(traffic, eligible, setup.draws, now):
            eligible = eligibility.shortlist(traffic, probabilities, setup.draws, now, self.rng)
            probabilities, floor = self._mixed(request._replace(eligible=eligible), audit_rate, now)
        draws, audited = chances.draw(probabilities, floor, setup.draws, self.rng)

        per_arm = np.zeros(len(setup.arms), dtype=PER_ARM)
        per_arm["eligible"] = eligible
        per_arm["probability"] = probabilities
        per_arm["prediction"], per_arm["uncertainty"] = prediction or (np.nan, np.nan)
        per_arm["price"] = penalties
        per_arm["cost"] = spending.costs.values
        routed = Routed(
            id=task.id,
            setup=setup,
            at=now,
            step=traffic.step,
            kind=task.kind,
            draws=tuple([setup.arms[arm] for arm in draws]),
            per_arm=per_arm,
            features=task.features,
            audited=audited,
            audit_rate=audit_rate,
            baseline=task.baseline or setup.baseline or None,
            parent_id=task.parent_id,
            within=task.within,
            thread_id=task.thread_id,
            standalone=task.standalone,
        )
        if task.follows or routed.baseline:
            routed = self._overruled(routed, task.follows, possible)
        routed = self._with_judges(routed, prediction)
        if self.options.trial_rate and routed.kind in ("drawn", "shadow") and not task.standalone:
            routed = self._with_trial(routed)
        return self._commit(routed)

    def trials(self, routed: Routed, now: float) -> list[Routed]:
        """For a new decision that is on trial: one more for each other arm that is to run."""
        if not routed.on_trial:
            return []
        children = []
        for arm in np.flatnonzero(routed.per_arm["trial"]).tolist():
            name = self.setup.arms[arm]
            if name in routed.draws or not eligibility.fits(self.traffic, arm, now):
                continue
            child = routed._replace(
                id=derived_id(routed.id, "trial", name),
                kind="trial",
                draws=(name,),
                audited=False,
                judge_rate=1.0,
                on_trial=False,
                proposed=None,
                parent_id=routed.id,
                within=None,
            )
            children.append(self._commit(child))
        return children

    def imported(self, decision_id: str, features: Floats, arm: str, now: float) -> Routed:
        """A past task of the user's, to be learned from but never taken for a draw."""
        eligibility.position(self.setup, arm, "A past record")
        per_arm = np.zeros(len(self.setup.arms), dtype=PER_ARM)
        per_arm["prediction"] = per_arm["uncertainty"] = per_arm["cost"] = np.nan
        step = self.traffic.step
        return Routed(decision_id, self.setup, now, step, "imported", (arm,), per_arm, features)

    def _penalties(self, prediction: Prediction | None) -> Floats:
        penalties = self.traffic.spending.penalties()
        error_rates = self.traffic.health.error_rates(self.traffic.step)
        if error_rates is None:
            return penalties
        # An arm's worth is its chance of answering times its quality when it does.
        return penalties + error_rates * (prediction.mean.clip(0, 1) if prediction else 1.0)

    def _audit_rate(self) -> float:
        if self.options.audit_rate is not None:
            return float(self.options.audit_rate)
        default = DEFAULT_AUDIT_RATE if self.options.draws == 1 else DEFAULT_SUBSET_AUDIT_RATE
        pacer = self.traffic.spending.pacer
        return pacer.audit_rate(default) if pacer else default

    def _mixed(self, request: Request, audit_rate: float, now: float) -> tuple[Floats, float]:
        """The distribution of one draw, and the part of each eligible arm's that is audit."""
        eligible, distribution = request.eligible, self._distribution(request, now)
        floor = audit_rate / int(np.count_nonzero(eligible))
        if pacer := self.traffic.spending.pacer:
            distribution = pacer.steer(distribution, eligible)
        if self.setup.draws > 1:
            distribution = chances.above_floor(distribution, floor)
        return chances.with_audit(distribution, eligible, audit_rate, floor), floor

    def _distribution(self, request: Request, now: float) -> Floats:
        learner = self.learner
        try:
            with learner.lock:
                offered = learner.policy.distribution(request)
            return chances.checked_distribution(offered, request.eligible)
        except Exception:
            self._report_policy_fault(now)
            # Users are still served, and within the constraints.
            return apply_penalties(np.ones(len(request.eligible)), request)

    def _overruled(self, routed: Routed, follows: Routed | None, possible: Mask) -> Routed:
        """Serve the thread's arm or the baseline in place of the draw, where that is due."""
        rollout = self.options.rollout
        if follows and rollout > 0:
            arm = self.setup.index.get(follows.draws[0])
            if arm is not None and routed.per_arm["eligible"][arm]:
                # "Yes, do that" says nothing about the task, so its reward teaches the topic.
                comparable = follows.setup.encoder == self.setup.encoder
                return routed._replace(
                    kind="sticky",
                    draws=follows.draws,
                    audited=False,
                    features=follows.features if comparable else routed.features,
                    parent_id=follows.id,
                )
        if routed.baseline is None:
            return routed
        baseline = eligibility.position(self.setup, routed.baseline, "baseline")
        if rollout == 1 or routed.kind != "drawn" or not possible[baseline]:
            return routed
        if self.rng.random() < rollout:
            return routed._replace(rollout=rollout)
        return routed._replace(
            kind="shadow",
            draws=(routed.baseline,),
            audited=False,
            proposed=routed.draws[0],
            rollout=rollout,
        )

    def _with_judges(self, routed: Routed, prediction: Prediction | None) -> Routed:
        sampler = self.traffic.sampler
        if sampler is None:
            return routed
        arm = self.setup.index[routed.draws[0]]
        information = float(prediction.sd[arm]) ** 2 if prediction else None
        rate, judges = sampler.pick(information, routed.at, self.rng)
        return routed._replace(judge_rate=rate, judges=judges)

    def _with_trial(self, routed: Routed) -> Routed:
        """On a trial every arm is judged, the served one included."""
        rate = self.options.trial_rate
        routed.per_arm["trial"] = rate * (routed.per_arm["eligible"] & self._harmless)
        routed = routed._replace(judge_rate=1 - (1 - rate) * (1 - routed.judge_rate))
        if self.rng.random() >= rate:
            return routed
        return routed._replace(on_trial=True, judges=tuple(q.judge for q in self.options.quotas))

    def _commit(self, routed: Routed) -> Routed:
        self.traffic.observe((routed,))
        pacer = self.traffic.spending.pacer
        return routed._replace(pacing=pacer.state()) if pacer else routed

    def _report_policy_fault(self, now: float) -> None:
        if now - self._warned_at > SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            logger.exception("The policy of %r failed; routing without it.", self.setup.router)
