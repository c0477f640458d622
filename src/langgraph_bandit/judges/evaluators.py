"""LangSmith's conventions for evaluators: arguments by name, and the shapes of a result."""

import inspect
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from langgraph_bandit.errors import InvalidInput, InvalidSettings
from langgraph_bandit.events import Score
from langgraph_bandit.settings import check_number


class InvalidScore(InvalidInput):
    """A judge returned something that is not a score."""


class Case(NamedTuple):
    """What there is to know about one answer."""

    inputs: Any
    outputs: Any
    reference_outputs: Any
    arm: str
    decision_id: str

    @property
    def run(self) -> Any:
        from langsmith.schemas import Run

        run_id = uuid.uuid4()
        return Run(
            id=run_id,
            trace_id=run_id,
            name=self.arm,
            run_type="chain",
            start_time=datetime.now(UTC),
            inputs=self.inputs,
            outputs=self.outputs,
        )

    @property
    def example(self) -> Any:
        from langsmith.schemas import Example

        return Example(id=uuid.uuid4(), inputs=self.inputs, outputs=self.reference_outputs)

    @property
    def attachments(self) -> dict[str, Any]:
        return {}


_OFFERED = (*Case._fields, "run", "example", "attachments")


def bind(fn: Any, name: str, has_reference: bool) -> Callable[[Case], Any]:
    """Adapt `fn` to take a case. Refuse now what would fail on every answer."""
    if hasattr(fn, "evaluate_run"):
        return _bind_run_evaluator(fn)
    if not callable(fn):
        raise InvalidSettings(
            f"A judge must be a function or an evaluator, not a {type(fn).__name__}. "
            "To grade with a chat model, use LLMJudge(model, rubric)."
        )
    positional: list[str] = []
    keywords: list[str] = []
    for parameter in inspect.signature(fn).parameters.values():
        required = parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords += [] if keywords or positional else ["inputs", "outputs"]
        elif parameter.name == "reference_outputs" and not has_reference:
            if required:
                raise InvalidSettings(
                    f"The judge {name!r} needs reference_outputs, which live tasks do not have. "
                    "Say where to find them: Judge(fn, reference=lambda inputs: ...)."
                )
        elif parameter.name in _OFFERED:
            by_position = parameter.kind is parameter.POSITIONAL_ONLY
            (positional if by_position else keywords).append(parameter.name)
        elif required and parameter.kind is not parameter.VAR_POSITIONAL:
            raise InvalidSettings(
                f"The judge {name!r} has the parameter {parameter.name!r}, which the router "
                f"cannot fill. Give it a default, or use these names: {', '.join(_OFFERED)}."
            )

    def call(case: Case) -> Any:
        args = [getattr(case, key) for key in positional]
        return fn(*args, **{key: getattr(case, key) for key in keywords})

    return call


def _bind_run_evaluator(evaluator: Any) -> Callable[[Case], Any]:
    is_async = getattr(evaluator, "is_async", False) and not hasattr(evaluator, "func")
    evaluate = evaluator.aevaluate_run if is_async else evaluator.evaluate_run
    return lambda case: evaluate(case.run, case.example)


def read_score(result: Any) -> Score:
    """Read a judge's result. A list of numbers has dimensions; several verdicts are averaged."""
    if isinstance(result, np.ndarray):
        result = result.tolist()
    if isinstance(result, Mapping) and "results" in result:
        result = result["results"]
    if not isinstance(result, list | tuple):
        return (_one_score(result),)
    if not result:
        raise InvalidScore("A judge returned an empty list, not a score.")
    scores = tuple(_one_score(item) for item in result)
    return (fmean(scores),) if any(_is_verdict(item) for item in result) else scores


def _is_verdict(result: Any) -> bool:
    return isinstance(result, Mapping) or hasattr(result, "score")


def _one_score(result: Any) -> float:
    if _is_verdict(result):
        fields = result if isinstance(result, Mapping) else _attributes(result)
        result = fields.get("value") if fields.get("score") is None else fields["score"]
    if isinstance(result, np.generic):
        result = result.item()
    return check_number("A judge's score", result, high=1, error=InvalidScore)


def _attributes(result: Any) -> dict[str, Any]:
    return {"score": result.score, "value": getattr(result, "value", None)}
