"""The page's charts, as SVG images. They hold no names: the page labels them in HTML."""

# matplotlib.dates has no type hints.
# mypy: allow-untyped-calls

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

import numpy as np
from matplotlib import dates, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from langgraph_bandit.report.report import Report
from langgraph_bandit.report.wording import usd

PALETTE = ("#4269d0", "#efb118", "#ff725c", "#3ca951", "#a463f2", "#6cc5b0", "#ff8ab7", "#97bbf5")
PALETTE_REST = "#9498a0"

_INK = "#7a8190"  # readable on the light page and on the dark one


class Charts:
    """Draws a report's timeline against dates or, for a short log, the count of decisions."""

    def __init__(self, report: Report) -> None:
        self._periods = periods = report.timeline
        self.dated = periods[-1].until - periods[0].until > timedelta(hours=6)
        ends = [dates.date2num(p.until) if self.dated else p.decisions for p in periods]
        self._x = np.array(ends, dtype=float)

    def traffic(self, colours: Mapping[str, str]) -> str:
        by_colour: dict[str, np.ndarray] = {}
        for arm, colour in colours.items():
            shares = np.array([period.shares[arm] for period in self._periods])
            by_colour[colour] = by_colour.get(colour, 0) + shares

        def draw(axes: Axes) -> None:
            axes.stackplot(self._x, *by_colour.values(), colors=list(by_colour), alpha=0.9)
            axes.set_ylim(0, max(1, np.sum(list(by_colour.values()), axis=0).max()))
            axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))

        return self._image(draw)

    def reward(self) -> str | None:
        return self._line([period.reward for period in self._periods], money=False)

    def spend(self) -> str | None:
        return self._line([period.cost for period in self._periods], money=True)

    def bounds(self, arm: str, colour: str) -> str:
        low, high = np.array([period.bounds[arm] for period in self._periods]).T

        def draw(axes: Axes) -> None:
            axes.fill_between(self._x, low, high, color=colour, alpha=0.3, linewidth=0)
            axes.plot(self._x, low, self._x, high, color=colour, linewidth=1.2, clip_on=False)
            axes.set_ylim(0, 1)
            axes.set_yticks([0, 0.5, 1])

        return self._image(draw, size=(2.1, 1.35), ticks=2)

    def _line(self, values: Sequence[float | None], money: bool) -> str | None:
        y = np.array(values, dtype=float)
        known = ~np.isnan(y)
        if known.sum() < 2:
            return None

        def draw(axes: Axes) -> None:
            colour = PALETTE[3 if money else 0]
            axes.plot(self._x[known], y[known], color=colour, linewidth=2, clip_on=False)
            axes.fill_between(self._x[known], y[known], color=colour, alpha=0.1, linewidth=0)
            axes.set_ylim(0, 1.15 * y[known].max() or 1 if money else 1)
            if money:
                axes.yaxis.set_major_formatter(lambda value, _: usd(value).rstrip("0").rstrip("."))

        return self._image(draw)

    def _image(
        self, draw: Callable[[Axes], None], size: tuple[float, float] = (3.8, 2.4), ticks: int = 3
    ) -> str:
        figure = Figure(size, layout="constrained")
        axes = figure.subplots()
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5))
        draw(axes)
        axes.margins(x=0)
        axes.spines[:].set_visible(False)
        axes.grid(axis="y", color=_INK, alpha=0.2)
        axes.set_axisbelow(True)
        axes.tick_params(length=0, labelcolor=_INK, labelsize=10, pad=5)
        if self.dated:
            axes.set_xticks(np.linspace(self._x[0], self._x[-1], 2 * ticks + 1)[1::2])
            days = self._x[-1] - self._x[0]
            pattern = "%a %H:%M" if days < 4 else "%b %d" if days < 365 else "%b %Y"
            axes.xaxis.set_major_formatter(dates.DateFormatter(pattern))
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks + 1, integer=True))
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        image = io.BytesIO()
        # A fixed salt and no date make the same report give the same page.
        with rc_context({"svg.hashsalt": "report"}):
            figure.savefig(image, format="svg", transparent=True, metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
