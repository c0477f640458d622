"""What users configure: arms, the payoff and constraints. Each checks itself when built."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

from langgraph_bandit.errors import BanditError, InvalidSettings

Silence: TypeAlias = Literal["unknown", "success", "random"]

MAX_NAME_LENGTH = 256


def check_number(
    name: str,
    value: object,
    low: float = 0,
    high: float = math.inf,
    error: type[BanditError] = InvalidSettings,
) -> float:
    """Return `value` as a float, or raise `error` unless it is finite and within the bounds."""
    if isinstance(value, Real | Decimal) and low <= float(value) <= high and math.isfinite(value):
        return float(value)
    bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise error(f"{name} must be a number {bounds}, not {value!r:.60}.")


def check_name(name: str, value: object, error: type[BanditError] = InvalidSettings) -> str:
    """Return `value`, or raise `error` unless it is a short printable string."""
    if isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH and value.isprintable():
        return value
    raise error(
        f"{name} must be a string of 1 to {MAX_NAME_LENGTH} printable characters, "
        f"not {value!r:.60}."
    )


def check_period(name: str, value: object) -> None:
    if not isinstance(value, timedelta) or value <= timedelta(0):
        raise InvalidSettings(f"{name} must be a positive datetime.timedelta, not {value!r}.")


def storable(value: object) -> str:
    """A thread id or like label as text that any database takes: itself, or else its digest."""
    text = str(value)
    if len(text) <= MAX_NAME_LENGTH and text.isprintable():
        return text
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _as_tuple(values: str | Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(dict.fromkeys(values))


@dataclass(frozen=True)
class Arm:
    """One agent that the router can pick.

    Attributes:
        name: Identifies the arm in the log, so keep it across deploys.
        agent: A compiled graph, a Runnable, a chat model or a function. Leave it out if you
            only call `choose`.
        description: What the arm is good at. It guides routing until rewards arrive.
        examples: Tasks that are typical for the arm. They work like the description.
        version: Change it on a redeploy, and the arm's old evidence weakens to a prior.
        cost: A hint of its price, in USD a task. Measured costs replace it.
        side_effects: `False` promises that a run may be dropped or repeated by another arm,
            which failover, subsets, trials and cascades need.
        timeout: Seconds after which a run counts as failed.
        output: Maps what the agent returns to the state update, in place of the built-in rule.
            It gets the state that the arm received and the agent's result.
    """

    name: str
    agent: Any = None
    _: KW_ONLY
    description: str = ""
    examples: Sequence[str] = ()
    version: str | int | None = None
    cost: float | None = None
    side_effects: bool | None = None
    timeout: float | None = None
    output: Callable[[Any, Any], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        check_name("An arm's name", self.name)
        object.__setattr__(self, "examples", _as_tuple(self.examples))
        if not all(isinstance(text, str) for text in (self.description, *self.examples)):
            raise InvalidSettings(f"The description and examples of {self.name!r} must be text.")
        if self.cost is not None:
            check_number(f"The cost of {self.name!r}", self.cost)
        if self.timeout is not None:
            check_number(f"The timeout of {self.name!r}", self.timeout, low=0.001)


@dataclass(frozen=True, kw_only=True)
class Payoff:
    """Trades quality against cost and time: `reward - per_usd * USD - per_second * seconds`."""

    per_usd: float = 0.0
    per_second: float = 0.0

    def __post_init__(self) -> None:
        check_number("Payoff's per_usd", self.per_usd)
        check_number("Payoff's per_second", self.per_second)


@dataclass(frozen=True)
class Budget:
    """Holds the long-run mean spend to `usd_per_task`, and spends it where it buys most."""

    usd_per_task: float

    def __post_init__(self) -> None:
        check_number("Budget's usd_per_task", self.usd_per_task, low=1e-12)


@dataclass(frozen=True)
class Share:
    """Bounds the long-run mean number of the named arms that run per task."""

    names: str | Sequence[str]
    _: KW_ONLY
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", _as_tuple(self.names))
        if not self.names or (self.min is None and self.max is None):
            raise InvalidSettings("A Share needs the name of an arm, and min=, max= or both.")
        low = check_number("Share's min", self.min or 0, high=len(self.names))
        if self.max is not None:
            check_number("Share's max", self.max, low=low, high=len(self.names))


@dataclass(frozen=True)
class Cap:
    """A ceiling of `usd` on any stretch of time of length `per`, shared by all workers."""

    usd: float
    per: timedelta

    def __post_init__(self) -> None:
        check_number("Cap's usd", self.usd, low=1e-12)
        check_period("Cap's per", self.per)


@dataclass(frozen=True)
class Limit:
    """At most `concurrent` runs of the named arms at once, over all workers.

    A task goes to another arm while these are full. If it has no other, it waits up to `wait`.
    A run that never reports its end frees its place after `lease`.
    """

    names: str | Sequence[str]
    concurrent: int
    _: KW_ONLY
    wait: timedelta = timedelta(seconds=30)
    lease: timedelta = timedelta(minutes=10)

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", _as_tuple(self.names))
        if not self.names:
            raise InvalidSettings("A Limit needs the name of at least one arm.")
        check_number("Limit's concurrent", self.concurrent, low=1)
        check_period("Limit's wait", self.wait)
        check_period("Limit's lease", self.lease)


Constraint: TypeAlias = Budget | Share | Cap | Limit


@dataclass(frozen=True)
class Quota:
    """How many tasks one judge may score: a share, and at most about `limit` in each `per`."""

    judge: str
    rate: float = 1.0
    limit: int | None = None
    per: timedelta | None = None
