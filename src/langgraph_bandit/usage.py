"""Counts the tokens of model calls and prices them. What is unknown is `None`, never 0."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from langgraph_bandit.errors import InvalidSettings
from langgraph_bandit.settings import check_number

Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Price:
    """A model's price in USD per million tokens. Cached input costs as much as any by default."""

    input: float
    output: float
    cached_input: float | None = None

    def __post_init__(self) -> None:
        check_number("Price's input", self.input)
        check_number("Price's output", self.output)
        if self.cached_input is not None:
            check_number("Price's cached_input", self.cached_input)


Prices: TypeAlias = Mapping[str, Price]


def check_prices(prices: object) -> Prices:
    if isinstance(prices, Mapping) and all(isinstance(price, Price) for price in prices.values()):
        return dict(prices)
    raise InvalidSettings(
        'prices= maps model names to prices, as in {"my-model": Price(input=0.5, output=2)}.'
    )


class ModelCall(NamedTuple):
    """One finished call to a model. `input_tokens` includes the cached ones."""

    model: str | None
    """As the provider reports it, often with a date."""
    requested: str | None = None
    """The name under which the model was asked for."""
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def cost(self, prices: Prices) -> float | None:
        """In USD, by `prices` or else by the list prices of genai-prices."""
        if self.input_tokens is None or self.output_tokens is None or self.model is None:
            return None
        if self.cache_read_tokens > self.input_tokens:
            return None
        price = prices.get(self.model) or prices.get(self.requested or "")
        if price is None:
            return self._list_price(self.model)
        cached = price.input if price.cached_input is None else price.cached_input
        return (
            (self.input_tokens - self.cache_read_tokens) * price.input
            + self.cache_read_tokens * cached
            + self.output_tokens * price.output
        ) / 1e6

    def _list_price(self, model: str) -> float | None:
        import genai_prices

        try:
            usage = genai_prices.Usage(
                input_tokens=self.input_tokens,
                output_tokens=self.output_tokens,
                cache_read_tokens=self.cache_read_tokens or None,
                cache_write_tokens=self.cache_write_tokens or None,
            )
            priced = genai_prices.calc_price(usage, model, provider_id=self.provider)
        except (LookupError, ValueError):  # an unlisted model, or counts that do not add up
            return None
        return float(priced.total_price)


class Usage(NamedTuple):
    """The totals of some model calls. A total is unknown if any of its parts is."""

    cost: float | None
    input_tokens: int | None
    output_tokens: int | None
    model: str | None
    """The model that was called last."""


class UsageMeter(BaseCallbackHandler):
    """Notes every model call of the runs that it is attached to."""

    run_inline = True

    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self._started: dict[UUID, Mapping[str, Any]] = {}

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        *_: Any,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **__: Any,
    ) -> None:
        known = metadata or {}
        if _is_class_name(known.get("ls_provider"), serialized.get("id") or [""]):
            known = {**known, "ls_provider": None}
        self._started[run_id] = known

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        started = self._started.pop(run_id, {})
        generation = next((each for batch in response.generations for each in batch), None)
        message = generation.message if isinstance(generation, ChatGeneration) else None
        reported = message.response_metadata if message else {}
        requested = started.get("ls_model_name")
        call = ModelCall(
            model=reported.get("model_name") or requested,
            requested=requested,
            provider=reported.get("model_provider") or started.get("ls_provider"),
        )
        tokens = message.usage_metadata if isinstance(message, AIMessage) else None
        if tokens and dict(tokens).get("total_cost") == 0:  # how LangChain marks a cache hit
            call = call._replace(input_tokens=0, output_tokens=0)
        elif tokens:
            details = tokens.get("input_token_details", {})
            call = call._replace(
                input_tokens=tokens["input_tokens"],
                output_tokens=tokens["output_tokens"],
                cache_read_tokens=details.get("cache_read") or 0,
                cache_write_tokens=details.get("cache_creation") or 0,
            )
        self.calls.append(call)

    def total(self, prices: Prices | None = None) -> Usage:
        """Add up the calls so far. The first use of list prices loads them from disk."""
        calls = tuple(self.calls)
        return Usage(
            cost=_total(call.cost(prices or {}) for call in calls),
            input_tokens=_total(call.input_tokens for call in calls),
            output_tokens=_total(call.output_tokens for call in calls),
            model=calls[-1].model if calls else None,
        )


def _is_class_name(provider: str | None, class_path: Sequence[str]) -> bool:
    """LangChain names a user's own model class as its provider, under which nothing is listed."""
    package, name = class_path[0], class_path[-1].lower()
    is_integration = package.partition("_")[0] == "langchain" and package != "langchain_core"
    derived = (name, name.removeprefix("chat"), name.removesuffix("chat"))
    return provider in derived and not is_integration


def _total(parts: Iterable[Number | None]) -> Number | None:
    every = list(parts)
    known = [part for part in every if part is not None]
    return sum(known) if known and len(known) == len(every) else None
