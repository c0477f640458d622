"""How reliably each arm answers: its recent error rate, and a circuit breaker."""

from dataclasses import dataclass

import numpy as np

from langgraph_bandit.arrays import Floats

FAILURES_TO_OPEN = 5
# An open breaker lets one probe through after either wait, so quiet routers recover too.
PROBE_AFTER_TASKS = 20
PROBE_AFTER_SECONDS = 30.0
# Errors fade with the router's traffic, not the arm's: an avoided arm would never be forgiven.
HALF_LIFE_TASKS = 200
PRIOR_ANSWERS = 10


@dataclass(slots=True)
class _Record:
    runs: float = 0.0
    errors: float = 0.0
    step: int = 0
    streak: int = 0

    def faded(self, step: int) -> tuple[float, float]:
        kept = 0.5 ** ((step - self.step) / HALF_LIFE_TASKS)
        return self.runs * kept, self.errors * kept


class Health:
    def __init__(self, arms: int) -> None:
        self._records = [_Record() for _ in range(arms)]
        self._erring: set[int] = set()
        self._last_probe: dict[int, tuple[int, float]] = {}

    @property
    def broken(self) -> list[int]:
        return list(self._last_probe)

    def resting(self, step: int, now: float) -> list[int]:
        """The arms whose breaker is open and not due for a probe."""
        return [
            arm
            for arm, (probe_step, probe_time) in self._last_probe.items()
            if step - probe_step < PROBE_AFTER_TASKS and now - probe_time < PROBE_AFTER_SECONDS
        ]

    def error_rates(self, step: int) -> Floats | None:
        if not self._erring:
            return None
        rates = np.zeros(len(self._records))
        for arm in self._erring:
            runs, errors = self._records[arm].faded(step)
            rates[arm] = errors / (runs + PRIOR_ANSWERS)
        return rates

    def started(self, arm: int, step: int, now: float) -> None:
        if arm in self._last_probe:
            self._last_probe[arm] = (step, now)

    def ended(self, arm: int, failed: bool, step: int, now: float) -> None:
        record = self._records[arm]
        record.streak = record.streak + 1 if failed else 0
        record.runs, record.errors = record.faded(step)
        record.step = step
        if record.streak < FAILURES_TO_OPEN:
            self._last_probe.pop(arm, None)
            record.runs += 1
            record.errors += failed
        elif record.streak == FAILURES_TO_OPEN:
            # An outage is the breaker's business; it must not hold the arm back afterwards.
            record.errors = max(0.0, record.errors - (FAILURES_TO_OPEN - 1))
            self._last_probe[arm] = (step, now)
        if record.errors > 0.01:
            self._erring.add(arm)
        else:
            self._erring.discard(arm)
