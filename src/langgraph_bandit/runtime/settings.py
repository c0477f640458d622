"""The keyword settings that every kind of router takes."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import timedelta
from difflib import get_close_matches
from numbers import Integral
from typing import Any, Literal, TypedDict

from langgraph_bandit.engine import Options
from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.features import EncoderSetting
from langgraph_bandit.judges import Judge, JudgeSetting
from langgraph_bandit.policies.base import Policy
from langgraph_bandit.settings import Arm, Constraint, Payoff, Silence, check_period


class RouterSettings(TypedDict, total=False):
    """The keyword settings of a router. All are optional.

    Attributes:
        store: A SQLite path, a database URL or `":memory:"`. Default: `LANGGRAPH_BANDIT_STORE`,
            else a SQLite file for the working directory, in the user's data folder.
        policy: A `Policy` or the name of one. Default: `"auto"`.
        audit_rate: The share of tasks routed uniformly. Default: 0.02, less under a tight
            budget, and 0.1 for subsets.
        encoder: LangChain `Embeddings`, a model's name or folder, or `"hashing"`.
            Default: all-MiniLM-L6-v2, downloaded once.
        judge: A function, a `Judge` or a list of them, which score answers in the background.
        run_judges: `False` only queues the judges' work, for `langgraph-bandit worker`.
        reward_window: How long a decision waits for a reward. Default: 24 hours.
        silence: What no reward means after that: `"unknown"` (default), `"success"`, or
            `"random"` if rewards go missing whatever the outcome.
        payoff: Trades quality against cost and time. Default: quality alone.
        constraints: `Budget`, `Share`, `Cap` and `Limit` objects.
        draws: Draw this many times and run the distinct arms side by side. Default: 1.
        baseline: The arm used until now, or a function that names it for a task.
        rollout: The share of tasks that the router gets; the baseline serves the rest.
            0 is shadow mode. Default: 1.
        trial_rate: The share of tasks on which all arms without side effects run and are judged.
        sticky: Whether a conversation stays with its arm. Default: `"auto"`, for follow-ups.
        retention: Decisions older than this are forgotten. Default: they are kept.
        seed: Makes a run reproducible.
    """

    store: str | os.PathLike[str] | None
    policy: str | Policy
    audit_rate: float | None
    encoder: EncoderSetting
    judge: JudgeSetting
    run_judges: bool
    reward_window: timedelta
    silence: Silence
    payoff: Payoff | None
    constraints: Constraint | Sequence[Constraint] | None
    draws: int
    baseline: str | Callable[[Any], str] | None
    rollout: float
    trial_rate: float
    sticky: Literal["auto"] | bool
    retention: timedelta | None
    seed: int | None


def check_settings(settings: RouterSettings, known: Collection[str]) -> None:
    """Those that the engine's options do not cover."""
    for name in sorted(settings.keys() - set(known)):
        hint = "".join(f" Did you mean {close}=?" for close in get_close_matches(name, known, 1))
        raise InvalidSettings(f"A router has no setting {name}=.{hint}")
    store, seed, retention = settings.get("store"), settings.get("seed"), settings.get("retention")
    if not isinstance(store, str | os.PathLike | None):
        raise InvalidSettings(f"store must be a path or a URL, not a {type(store).__name__}.")
    if settings.get("sticky", "auto") not in ("auto", True, False):
        raise InvalidSettings(f'sticky must be "auto", True or False, not {settings["sticky"]!r}.')
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InvalidSettings(f"seed must be a whole number of at least 0, not {seed!r}.")
    if retention is not None:
        check_period("retention", retention)


def engine_options(
    name: str,
    arms: Sequence[Arm] | Mapping[str, Any],
    settings: RouterSettings,
    judges: Sequence[Judge],
) -> Options:
    if isinstance(arms, Mapping):
        arms = [Arm(arm_name, agent) for arm_name, agent in arms.items()]
    given: dict[str, Any] = {
        field.name: value
        for field in fields(Options)
        if (value := settings.get(field.name)) is not None
    }
    if "constraints" in given:
        given["constraints"] = _as_tuple(given["constraints"])
    return Options(name, _as_tuple(arms), quotas=[judge.quota for judge in judges], **given)


def _as_tuple(one_or_many: Any) -> tuple[Any, ...]:
    if one_or_many is None:
        return ()
    return tuple(one_or_many) if isinstance(one_or_many, Iterable) else (one_or_many,)
