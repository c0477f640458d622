"""`langgraph-bandit reward`"""

from pathlib import Path
from typing import Annotated

import typer

from langgraph_bandit.cli.common import JsonOption, StoreOption, out, print_json
from langgraph_bandit.errors import InvalidInput
from langgraph_bandit.log import DecisionLog
from langgraph_bandit.records import Source

WORDS = {"true": 1.0, "false": 0.0, "none": None}


def reward(
    decision_id: Annotated[str, typer.Argument(help="The decision's id.")],
    value: Annotated[
        str | None,
        typer.Argument(help="A number from 0 to 1, true or false; none retracts a reward."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(help="Take the value from a JUnit XML test report.")
    ] = None,
    source: Annotated[
        Source | None,
        typer.Option(help="Who says so. Default: human, or tests with --junit."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Which rater of that source.")] = None,
    arm: Annotated[str | None, typer.Option(help="Score one member of a subset.")] = None,
    store: StoreOption = None,
    json: JsonOption = False,
) -> None:
    """Say how well a decision turned out. Running routers learn from it."""
    if junit and value is None:
        from langgraph_bandit.judges import junit_score

        score: float | None = junit_score(junit)
    elif value is not None and not junit:
        score = _parsed(value)
    else:
        raise InvalidInput("Give either a value or --junit FILE.")
    source = source or ("tests" if junit else "human")
    with DecisionLog(store) as log:
        log.reward(decision_id, score, source=source, name=name, arm=arm)
    if json:
        print_json({"decision_id": decision_id, "reward": score, "source": source})
    else:
        done = "Retracted the reward" if score is None else f"Recorded {score:g}"
        out.print(f"{done} from {source} for {decision_id}.", soft_wrap=True)


def _parsed(value: str) -> float | None:
    try:
        return WORDS[value.lower()] if value.lower() in WORDS else float(value)
    except ValueError:
        raise InvalidInput(
            f"A reward is a number from 0 to 1, true, false or none, not {value!r}."
        ) from None
