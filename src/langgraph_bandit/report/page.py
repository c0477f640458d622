"""The report as one HTML page, with its styles and charts inside and no script."""

from itertools import chain, repeat

from jinja2 import Environment, PackageLoader, StrictUndefined

from langgraph_bandit.report import tables, wording
from langgraph_bandit.report.charts import PALETTE, PALETTE_REST, Charts
from langgraph_bandit.report.report import Report

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(report: Report) -> str:
    busiest = sorted(report.arms, key=lambda name: -report.arms[name].decisions)
    colours = dict(zip(busiest, chain(PALETTE, repeat(PALETTE_REST)), strict=False))
    return _TEMPLATES.get_template("report.html").render(
        report=report,
        tables=tables,
        wording=wording,
        colours=colours,
        charted=busiest[: len(PALETTE)],
        rest_colour=PALETTE_REST,
        charts=Charts(report) if len(report.timeline) > 1 else None,
    )
