"""What every benchmark shares: its options, its output and its intervals."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import ArrayLike
from scipy import stats
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Setup:
    """The options of one run."""

    tables: Path
    out: Path
    cache: Path
    seeds: int

    def write(self, name: str, markdown: str) -> None:
        """Print a result, and save it where the docs include it from."""
        print(f"\n{name}\n\n{markdown}", flush=True)
        (self.out / f"{name}.md").write_text(markdown.rstrip() + "\n", encoding="utf-8")


def main(run: Callable[[Setup], None]) -> None:
    """Run a benchmark as a command."""

    def command(
        tables: Annotated[
            Path, typer.Argument(exists=True, file_okay=False, help="A folder of outcome tables.")
        ],
        out: Annotated[Path, typer.Option(help="Where results go.")] = ROOT / "docs" / "results",
        cache: Annotated[
            Path, typer.Option(help="Where vectors and the peers' runs are kept.")
        ] = ROOT / ".cache" / "benchmarks",
        seeds: Annotated[int, typer.Option(min=2, help="Runs for each figure.")] = 10,
    ) -> None:
        out.mkdir(parents=True, exist_ok=True)
        with threadpool_limits(1):
            run(Setup(tables, out, cache, seeds))

    typer.run(command)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with labels in its first column and right-aligned figures in the others."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |\n"
        for row in [header, rule, *rows]
    )


def margin(values: ArrayLike) -> float:
    """Half the width of the 95% interval of the mean of independent runs."""
    return float(stats.t.ppf(0.975, np.size(values) - 1) * stats.sem(values))


def mean_and_margin(values: ArrayLike, digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ± {margin(values):.{digits}f}"
