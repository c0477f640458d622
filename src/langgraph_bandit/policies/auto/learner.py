"""Feeds rewards to the models, on a schedule that depends only on how many have arrived.

The work is done in three sizes. A small block of rewards moves the arms' levels and the
ownership model. The quality model is refitted when the rewards have grown by a share, and the
space when they have grown by a larger one, which keeps the cost of each reward constant.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from langgraph_bandit.arrays import Floats, State
from langgraph_bandit.policies.auto import hints
from langgraph_bandit.policies.auto.blas import one_thread
from langgraph_bandit.policies.auto.drift import Changes
from langgraph_bandit.policies.auto.explore import Explorer
from langgraph_bandit.policies.auto.memory import EXAMPLE, Entry, Memory, Rows
from langgraph_bandit.policies.auto.model import Model
from langgraph_bandit.policies.auto.ownership import Ownership, fit_rates, prior_rates, rehearsal
from langgraph_bandit.policies.auto.quality import Quality, fit_quality
from langgraph_bandit.policies.auto.space import Space, fit_space
from langgraph_bandit.policies.base import Problem

_LARGEST_BLOCK = 32
_REWARDS_PER_BLOCK_ROW = 20
_QUALITY_GROWTH = 1.3
_LONGEST_BETWEEN_FITS = 384
_SPACE_GROWTH = 1.9
_EXAMPLE_ROUNDS = 5

_PRIOR_LOG_ODDS = -1.0
_PER_BILLING = 3.0
_LEAD_DISCOUNT = 0.998
_HANDICAP = 0.002


@dataclass
class Progress:
    """The learner's counters.

    Attributes:
        seen: The rewards that the models have learned from.
        waiting: Those after them, whose block is not yet complete.
        next_fit, next_space: The value of `seen` at which each is due.
        lead: By how much the ownership model's squared errors were smaller, lately.
        staleness: Roughly the share of what the fits rest on that has since been taken back.
    """

    seen: int = 0
    waiting: int = 0
    next_fit: float = 0.0
    next_space: float = 0.0
    lead: float = 0.0
    staleness: float = 0.0


class Learner:
    """Owns the memory and the fits. Other threads may read `model` and nothing else."""

    @one_thread()
    def __init__(self, problem: Problem) -> None:
        self._arms = len(problem.arms)
        self._billing = hints.billing(problem)
        # Arms that are described as strong or cheap are less likely to be specialists.
        self._prior_log_odds = _PRIOR_LOG_ODDS - _PER_BILLING * float(np.abs(self._billing).mean())
        self._profiles = hints.profiles(problem)
        self.progress = Progress()
        self._changes = Changes.none(self._arms)
        self._rates = prior_rates(self._arms)

        examples = hints.examples(problem)
        self._space = fit_space(np.zeros((0, problem.size)), self._profiles)
        self.memory = Memory(Rows.none(self._space), room=len(examples))
        for example in examples:
            self.memory.append(example, EXAMPLE)
        if examples:
            self._learn_examples()
        rows = self.memory.rows[:0]
        self._quality = fit_quality(rows, rows.weight, self._billing, self._space.extras)
        self.publish()

    def add(self, entry: Entry) -> None:
        progress = self.progress
        self.memory.append(entry, progress.seen + progress.waiting)
        progress.waiting += 1
        block = min(1 + progress.seen // _REWARDS_PER_BLOCK_ROW, _LARGEST_BLOCK)
        if progress.waiting >= block or self.memory.is_full:
            self._learn_block()

    def cancel(self, key: int) -> bool:
        """Take a reward back, with effect from the next `publish`. False if it is not here."""
        rows = self.memory.rows
        row = self.memory.cancel(key)
        if row is None:
            return False
        self.progress.staleness += 1 / self._changes.rows_behind(rows, row)
        return True

    def publish(self) -> None:
        rows = self.memory.rows[: self.memory.size - self.progress.waiting]
        noise = self._quality.noise
        weights = self._changes.weights(rows, self.progress.seen)
        levels, counts = self._quality.levels(rows, weights, self._changes.changed)
        log_odds = self._prior_log_odds + self.progress.lead / (2 * noise)
        blend = (1 + math.tanh(log_odds / 2)) / 2
        self.model = Model(
            space=self._space,
            quality=self._quality,
            levels=levels,
            level_variances=self._quality.noises / counts,
            ownership=Ownership.of(rows, self._rates),
            blend=blend,
            explorer=Explorer.of(rows, counts, noise, blend),
        )

    def state(self) -> State:
        parts = {
            "progress": vars(self.progress),
            "rows": vars(self.memory.rows),
            "space": self._space._asdict(),
            "quality": self._quality._asdict(),
            "changes": self._changes._asdict(),
            "other": {"rates": self._rates, "room": self.memory.room},
        }
        return {
            f"{part}.{name}": np.array(value)
            for part, values in parts.items()
            for name, value in values.items()
        }

    def restore(self, state: State) -> None:
        def part(prefix: str) -> dict[str, Any]:
            return {
                name.removeprefix(prefix): value.copy() if value.ndim else value.item()
                for name, value in state.items()
                if name.startswith(prefix)
            }

        other = part("other.")
        self.progress = Progress(**part("progress."))
        self.memory = Memory(Rows(**part("rows.")), other["room"])
        self._space = Space(**part("space."))
        self._quality = Quality(**part("quality."))
        self._changes = Changes(**part("changes."))
        self._rates = other["rates"]
        self.publish()

    @one_thread()
    def _learn_block(self) -> None:
        progress, rows = self.progress, self.memory.rows
        fresh = rows[-progress.waiting :]
        progress.seen, progress.waiting = progress.seen + len(fresh), 0
        fresh.point[:], fresh.family[:], fresh.closeness[:] = self._space.locate(fresh.features)

        chosen = rehearsal(rows, len(fresh), progress.seen)
        batch = rows[chosen]
        weights = self._changes.ownership_weights(batch)
        chances, rows.pull[chosen] = self.model.ownership.train(batch, weights)
        self._score(fresh, chances[-len(fresh) :])

        self._changes, changed = self._changes.after(fresh, rows)
        if changed.any():
            # Which model erred less on a change that neither knew of says nothing about them.
            blind = rows[changed[rows.arm] & (rows.step >= self._changes.steps[rows.arm])]
            progress.lead -= float(blind.gain @ _LEAD_DISCOUNT ** (progress.seen - blind.serial))
        if progress.seen >= progress.next_space or self.memory.is_full:
            self._refit_space()
            self._refit()
        elif progress.seen >= progress.next_fit or changed.any():
            self._refit()
        self.publish()

    def _score(self, fresh: Rows, chances: Floats) -> None:
        """Compare the two models on rewards that neither had seen."""
        model = self.model
        fresh.context[:] = fresh.of_own_arm(model.quality.context(fresh.tasks))
        fresh.owner_chance[:] = fresh.of_own_arm(chances)
        by_quality = (model.levels[fresh.arm] + fresh.context).clip(0, 1)
        by_ownership = fresh.of_own_arm(model.ownership.rewards(chances)[0])
        fresh.forecast[:] = by_quality + model.blend * (by_ownership - by_quality)
        # Both predict a favourite arm's rewards equally well, but only the quality model knows
        # the other arms' worth. The handicap gives it such ties.
        gains = (by_quality - fresh.reward) ** 2 - (by_ownership - fresh.reward) ** 2
        self.progress.lead *= _LEAD_DISCOUNT ** len(fresh)
        fresh.gain[:] = fresh.weight * (gains - _HANDICAP)
        self.progress.lead += float(fresh.gain.sum())

    def _refit_space(self) -> None:
        rows = self.memory.rows.worth_keeping(self._arms)
        self._space = fit_space(rows.features, self._profiles)
        self.memory = Memory(rows.located(self._space), room=2 * len(rows))
        self.progress.next_space = self.progress.seen * _SPACE_GROWTH

    def _refit(self) -> None:
        rows, seen = self.memory.rows, self.progress.seen
        weights = self._changes.weights(rows, seen)
        self._quality = fit_quality(rows, weights, self._billing, self._space.extras, self._quality)
        rows.context[:] = rows.of_own_arm(self._quality.context(rows.tasks))
        self._rates = fit_rates(rows, weights, self._rates)
        self.progress.next_fit = min(seen * _QUALITY_GROWTH, seen + _LONGEST_BETWEEN_FITS)

    def _learn_examples(self) -> None:
        self._refit_space()
        rows = self.memory.rows
        for _ in range(_EXAMPLE_ROUNDS):
            _, rows.pull[:] = Ownership.of(rows, self._rates).train(rows, rows.weight)
