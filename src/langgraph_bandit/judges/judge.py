"""A judge: a function that scores an answer, and the rules under which it runs."""

import inspect
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack, get_args

from langchain_core.tracers.context import register_configure_hook
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.events import Score
from langgraph_bandit.judges.background import in_thread, on_loop
from langgraph_bandit.judges.evaluators import Case, bind, read_score
from langgraph_bandit.judges.payload import pack, unpack
from langgraph_bandit.records import Source
from langgraph_bandit.settings import Quota, check_name, check_number, check_period
from langgraph_bandit.usage import Prices, UsageMeter, check_prices

logger = logging.getLogger("langgraph_bandit")

# A judge takes no config, so its model calls find the meter through the context.
_meter: ContextVar[UsageMeter | None] = ContextVar("langgraph_bandit_judge_meter", default=None)
register_configure_hook(_meter, inheritable=True)

MAX_HUNG = 32
"""Calls of one judge that may still be running past their timeout before new ones are refused."""


class JudgeOptions(TypedDict, total=False):
    """How a judge runs.

    Attributes:
        rate: The share of tasks to judge. Default: all.
        limit: With `per`, about how many tasks to judge in each such period.
        per: The period of `limit`.
        name: Names its rewards and queued jobs, so keep it across deploys. Default: the
            function's name.
        timeout: Seconds that one attempt may take. Default: 60.
        attempts: Tries before an answer is recorded as not judged. Default: 3.
        concurrency: Answers that each process judges at once. Default: 8.
        source: The source of its rewards. Default: `"judge"`.
        reference: A function of `inputs` that gives the judge its `reference_outputs`.
        prices: Your own prices by model name, for the judge's spend.
    """

    rate: float
    limit: int | None
    per: timedelta | None
    name: str
    timeout: float
    attempts: int
    concurrency: int
    source: Source
    reference: Callable[[Any], Any] | None
    prices: Prices


class Verdict(NamedTuple):
    """What came of judging one answer.

    Attributes:
        score: One number, or one for each dimension. `None` if the judge failed.
        error: The type of the error that the last attempt raised.
        cost: USD spent on models over all attempts, if known.
        model: The model that the judge called.
    """

    score: Score | None
    error: str | None = None
    cost: float | None = None
    model: str | None = None


class Judge:
    """Scores answers in the background.

    Args:
        fn: A sync or async function, or a LangSmith evaluator. It asks by parameter name for
            `inputs` (the state that the arm received), `outputs` (its update), `arm`,
            `decision_id`, `reference_outputs`, `run` or `example`. It returns a bool, a number
            from 0 to 1 or an evaluator's result. Another `Judge` gives that one with new options.
        options: See `JudgeOptions`.
    """

    def __init__(self, fn: Any, **options: Unpack[JudgeOptions]) -> None:
        if unknown := options.keys() - JudgeOptions.__optional_keys__:
            known = ", ".join(JudgeOptions.__annotations__)
            raise InvalidSettings(f"A judge has no option {min(unknown)!r}, only: {known}.")
        self._options: JudgeOptions = fn._options | options if isinstance(fn, Judge) else options
        self._fn: Any = fn._fn if isinstance(fn, Judge) else fn
        given = self._options
        self.quota = _quota(given.get("name", _name_of(self._fn)), given)
        self.timeout = check_number("A judge's timeout", given.get("timeout", 60), low=0.001)
        self.attempts = int(check_number("A judge's attempts", given.get("attempts", 3), low=1))
        self.concurrency = int(
            check_number("A judge's concurrency", given.get("concurrency", 8), 1)
        )
        self.source: Source = given.get("source", "judge")
        if self.source not in get_args(Source):
            raise InvalidSettings(f"A judge's source must be one of {get_args(Source)}.")
        self._reference = given.get("reference")
        if not (self._reference is None or callable(self._reference)):
            raise InvalidSettings("A judge's reference must be a function of the inputs.")
        self._call = bind(self._fn, self.name, has_reference=self._reference is not None)
        self._prices = check_prices(given.get("prices", {}))
        self._hung: set[Future[Any]] = set()
        self._warned_of: set[str] = set()

    @property
    def name(self) -> str:
        return self.quota.judge

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def submit(
        self, inputs: Any, outputs: Any, arm: str = "", decision_id: str = ""
    ) -> Future[Verdict]:
        """Start judging one answer now, as the queue would, and record nothing.

        Wait with `.result()`, or `await asyncio.wrap_future(...)`. A failure is a verdict too.
        """
        return in_thread(self.evaluate, pack(inputs, outputs), arm, decision_id)

    def evaluate(self, payload: bytes, arm: str, decision_id: str) -> Verdict:
        """Judge a packed answer, with retries. Blocks until there is a verdict."""
        retrying = Retrying(
            stop=stop_after_attempt(self.attempts),
            wait=wait_random_exponential(multiplier=0.5, max=30),
            retry=retry_if_exception_type(BaseException),
            reraise=True,
        )
        meter = UsageMeter()
        try:
            verdict = Verdict(retrying(self._attempt, payload, arm, decision_id, meter))
        except BaseException as error:  # a judge may call sys.exit() or be cancelled
            self._report(error)
            verdict = Verdict(None, type(error).__name__)
        usage = meter.total(self._prices)
        return verdict._replace(cost=usage.cost, model=usage.model)

    def _attempt(self, payload: bytes, arm: str, decision_id: str, meter: UsageMeter) -> Score:
        def call() -> Any:
            _meter.set(meter)
            # Each attempt gets its own copy: evaluators change their arguments in place.
            inputs, outputs = unpack(payload)
            reference = self._reference(inputs) if self._reference else None
            result = self._call(Case(inputs, outputs, reference, arm, decision_id))
            return on_loop(result) if inspect.isawaitable(result) else result

        if len(self._hung) >= MAX_HUNG:
            raise TimeoutError(f"{MAX_HUNG} earlier calls of this judge have not returned.")
        deadline = time.monotonic() + self.timeout
        result = self._wait(in_thread(call), deadline)
        if isinstance(result, Future):
            result = self._wait(result, deadline)
        return read_score(result)

    def _wait(self, future: Future[Any], deadline: float) -> Any:
        try:
            return future.result(deadline - time.monotonic())
        finally:
            if not (future.done() or future.cancel()):  # a thread cannot be stopped
                self._hung.add(future)
                future.add_done_callback(self._hung.discard)

    def _report(self, error: BaseException) -> None:
        kind = type(error).__name__
        level = logging.DEBUG if kind in self._warned_of else logging.WARNING
        self._warned_of.add(kind)
        logger.log(level, "The judge %r gave no score: %s.", self.name, kind, exc_info=error)


JudgeSetting: TypeAlias = Judge | Callable[..., Any] | Sequence[Judge | Callable[..., Any]] | None


def as_judges(setting: JudgeSetting) -> tuple[Judge, ...]:
    """Read a router's `judge=`. Functions that share a name, as lambdas do, are numbered."""
    given = [] if setting is None else setting if isinstance(setting, list | tuple) else [setting]
    judges: dict[str, Judge] = {}
    for item in given:
        judge = item if isinstance(item, Judge) else Judge(item)
        if judge.name in judges:
            judge = Judge(judge, name=f"{judge.name}-{len(judges) + 1}")
        if judges.setdefault(judge.name, judge) is not judge:
            raise InvalidSettings(f"Two judges are named {judge.name!r}. Give each a name=.")
    return tuple(judges.values())


def _name_of(fn: Any) -> str:
    fn = getattr(fn, "func", fn)  # a partial
    return str(getattr(fn, "__name__", type(fn).__name__)).strip("<>_") or "judge"


def _quota(name: str, options: JudgeOptions) -> Quota:
    limit, per = options.get("limit"), options.get("per")
    if (limit is None) != (per is None):
        raise InvalidSettings(
            "A judge's limit and per go together: Judge(fn, limit=100, per=timedelta(days=1))."
        )
    if limit is not None:
        check_number("A judge's limit", limit, low=1)
        check_period("A judge's per", per)
    rate = check_number("A judge's rate", options.get("rate", 1.0), high=1)
    return Quota(check_name("A judge's name", name), rate, limit, per)
