"""The report in plain words: a headline, what supports it, and what to do next."""

from collections.abc import Iterator, Mapping

from langgraph_bandit.estimators import Estimate
from langgraph_bandit.report.records import ArmReport, Gain, Rollout
from langgraph_bandit.report.wording import figure, interval, names, score, usd

_ALIKE = 0.02  # a difference whose interval lies within this is no difference
_MISLEADING = 0.05


def headline(decisions: int, baseline: Gain | None, best_arm: Gain | None) -> str:
    if not decisions:
        return "The router has made no decisions yet."
    gain = baseline or best_arm
    if gain is None:
        return "The log cannot tell yet whether the router beats a single arm."
    rival = "your baseline" if baseline else f"always using {gain.rival}"
    quality, cost = _direction(gain.quality), _direction(gain.cost)
    price = {1: "costs more", -1: "costs less"}.get(cost)
    if quality:
        lead = f"The router does {'better' if quality > 0 else 'worse'} than {rival}"
        return f"{lead}, {'and' if quality != cost else 'but'} {price}." if price else f"{lead}."
    if _is_small(gain.quality):
        lead = f"The router does about as well as {rival}"
        return f"{lead}, {'but' if cost > 0 else 'and'} {price}." if price else f"{lead}."
    if price:
        return f"The router {price} than {rival}. The log cannot tell yet which does better."
    return f"The log cannot tell yet whether the router does better than {rival}."


def details(
    arms: Mapping[str, ArmReport], baseline: Gain | None, best_arm: Gain | None
) -> Iterator[str]:
    if baseline:
        yield _against(
            f"your baseline, {baseline.rival}" if baseline.rival else "your baseline rule", baseline
        )
    if best_arm and not (baseline and baseline.rival == best_arm.rival):
        unrated = any(arm.active and arm.value is None for arm in arms.values())
        which = "the best arm that can be rated" if unrated else "the best single arm"
        yield _against(f"{which}, {best_arm.rival}", best_arm)
    gaps = {
        arm.name: arm.naive - arm.high
        for arm in arms.values()
        if arm.active and arm.naive is not None and arm.value is not None and arm.high is not None
    }
    if gaps and max(gaps.values()) > _MISLEADING:
        arm = arms[max(gaps, key=gaps.__getitem__)]
        yield (
            f"{arm.name} scores {score(arm.naive)} on the tasks that it got, but would score "
            f"{score(arm.value)} on all of them."
        )
    if useless := [arm.name for arm in arms.values() if arm.advice == "drop"]:
        yield f"You can drop {names(useless)}: the router's next choice does better on those tasks."


def next_step(
    arms: Mapping[str, ArmReport], baseline: Gain | None, rollout: Rollout | None, waiting: int
) -> str | None:
    """How to get a verdict, if the log has none."""
    if waiting and not any(arm.tasks for arm in arms.values()):
        return (
            f"All {waiting:,} draws wait behind a decision with no reward yet. Estimates begin "
            "once it has one, or once reward_window has passed."
        )
    if baseline and (_direction(baseline.quality) or _is_small(baseline.quality)):
        return None
    if rollout and not rollout.share:
        return (
            f"In shadow mode the router agrees with the baseline on {rollout.agreement:.0%} of "
            "tasks. To learn how it does on the rest, give it some traffic with rollout=0.2, or "
            "run harmless arms on the side with trial_rate=0.1."
        )
    if rollout and rollout.share < 1:
        return "Keep the rollout going. It gives a verdict soonest at rollout=0.5."
    if baseline or any(arm.active and arm.value is None for arm in arms.values()):
        return (
            "The log says little about the arms that the router avoids. Shadow mode is the quick "
            f"way to a verdict: set {'' if baseline else 'baseline= to your old rule and '}"
            "rollout=0.5, and the report compares the two sides."
        )
    return None


def _against(rival: str, gain: Gain) -> str:
    quality = gain.quality
    if quality.value is not None:
        reward = f"{figure(quality, signed=True)} reward"
    elif quality.low is not None:
        reward = f"between {interval(quality, signed=True).replace(' to ', ' and ')} reward"
    else:
        reward = "an unknown reward"
    cost = gain.cost.value if gain.cost else None
    money = "" if cost is None else f" and {usd(cost, signed=True)}"
    return f"Against {rival}: {reward}{money} a task. {quality.reason}".strip()


def _direction(difference: Estimate | None) -> int:
    if difference is None or difference.low is None or difference.high is None:
        return 0
    return (difference.low > 0) - (difference.high < 0)


def _is_small(difference: Estimate) -> bool:
    low, high = difference.low, difference.high
    return low is not None and high is not None and max(-low, high) <= _ALIKE
