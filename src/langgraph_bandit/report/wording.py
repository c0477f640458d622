"""Figures as text, alike in the terminal and on the page."""

import math

from langgraph_bandit.estimators import Estimate

UNKNOWN = "-"


def score(value: float | None, signed: bool = False) -> str:
    return UNKNOWN if value is None else f"{value:{'+' if signed else ''}z.3f}"


def usd(value: float | None, signed: bool = False) -> str:
    """Three significant digits, however small the price."""
    if value is None:
        return UNKNOWN
    decimals = min(max(2, 2 - math.floor(math.log10(abs(value)))), 8) if value else 2
    sign = "-" if value < 0 else "+" if signed else ""
    return f"{sign}${abs(value):,.{decimals}f}"


def interval(estimate: Estimate, *, money: bool = False, signed: bool = False) -> str:
    if estimate.low is None:
        return UNKNOWN
    show = usd if money else score
    return f"{show(estimate.low, signed)} to {show(estimate.high, signed)}"


def figure(estimate: Estimate | None, *, money: bool = False, signed: bool = False) -> str:
    """The value with its interval, or why there is none with any bounds."""
    if estimate is None:
        return UNKNOWN
    value = (usd if money else score)(estimate.value, signed)
    head = estimate.status if estimate.value is None else value
    if estimate.low is None:
        return head
    return f"{head} ({interval(estimate, money=money, signed=signed)})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(items: list[str], most: int = 4) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def printable(text: str) -> str:
    """Control characters as escapes, so that no text from the log can steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
