"""`langgraph-bandit explain`"""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.table import Table

from langgraph_bandit.cli.common import JsonOption, StoreOption, out, print_json
from langgraph_bandit.log import DecisionLog


def explain(
    decision_id: Annotated[str, typer.Argument(help="The decision's id.")],
    store: StoreOption = None,
    json: JsonOption = False,
) -> None:
    """Show how each arm looked when a decision was made."""
    with DecisionLog(store) as log:
        arms = log.explain(decision_id)
    if json:
        print_json({name: asdict(arm) for name, arm in arms.items()})
        return
    table = Table("Arm", "Prediction", "Uncertainty", "USD", "Price", "Probability", box=None)
    for name, arm in sorted(arms.items(), key=lambda pair: -pair[1].probability):
        numbers = (arm.prediction, arm.uncertainty, arm.cost, arm.price)
        cells = ("unknown" if number is None else f"{number:.3g}" for number in numbers)
        table.add_row(name, *cells, f"{arm.probability:.1%}" if arm.eligible else "not eligible")
    out.print(table)
