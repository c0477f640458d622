"""The report in a terminal. All text is literal: no name is ever read as markup."""

import io
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from langgraph_bandit.report import tables
from langgraph_bandit.report.records import ArmReport
from langgraph_bandit.report.report import Report
from langgraph_bandit.report.wording import interval, printable, score, usd


def render_report(report: Report) -> RenderableType:
    return Group(*_parts(report))


def as_text(renderable: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _parts(report: Report) -> Iterator[RenderableType]:
    yield _text(f"{report.router}: {tables.summary(report)}", "dim")
    yield Text()
    yield _text(report.verdict, "bold")
    yield from map(_text, report.details)
    if report.next_step:
        yield _text(f"Next: {report.next_step}", "cyan")
    if not report.decisions:
        return
    if report.findings:
        yield Text()
        yield _labelled((("Warning", finding.message) for finding in report.findings), "yellow")
    priced = any(arm.cost is not None for arm in report.arms.values())
    header = ["Arm", "Tasks", "On its tasks", "On all tasks", "95% interval", "Advice", "Cost"]
    yield _table(header[: 6 + priced], map(_arm_cells, report.arms.values()))
    yield from (_text(note, "dim") for note in tables.arm_notes(report))
    yield _table(
        ["Per task", "Reward", "Cost"][: 2 + (report.overall.cost is not None)],
        ((row.label, *row.cells) for row in tables.result_rows(report)),
    )
    yield _labelled(tables.facts(report), "bold")


def _arm_cells(arm: ArmReport) -> list[str]:
    return [
        arm.name,
        f"{arm.decisions:,}",
        score(arm.naive),
        score(arm.value),
        interval(arm),
        arm.advice if arm.active else "removed",
        usd(arm.cost),
    ]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Padding:
    figures = (Column(title, justify="right", overflow="fold") for title in header[1:])
    table = Table(Column(header[0], overflow="fold"), *figures, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_text, row[: len(header)]))
    return Padding(table, (1, 0), expand=False)


def _labelled(lines: Iterable[tuple[str, str]], style: str) -> Table:
    grid = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
    for label, line in lines:
        grid.add_row(_text(label, style), _text(line))
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
