"""A chat model that needs no key."""

import asyncio
import json
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, PrivateAttr

Reply: TypeAlias = str | AIMessage | BaseModel | dict[str, Any] | BaseException
Script: TypeAlias = Reply | Sequence[Reply] | Callable[[list[BaseMessage]], Reply]


def tool_call(name: str, /, **args: Any) -> AIMessage:
    """A reply that calls one tool."""
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": None}])


class StubChatModel(BaseChatModel):
    """A chat model that answers from a script, and streams and reports usage like a real one.

    A reply is a string, an `AIMessage` (see `tool_call`), an exception to raise, or a dict or
    pydantic object for structured output.

    Attributes:
        script: One reply; a list, whose last reply repeats; or a function of the messages.
        model_name: A real model's name gives the calls that model's price.
        provider: Reported as `model_provider`.
        delay: Seconds that each call takes. Async calls do not block the loop.
        usage: Input and output tokens of each call. By default they are estimated from the text.
        calls: The messages of the last 100 calls.
        call_count: How often it has been called.
    """

    script: Any
    model_name: str = "stub"
    provider: str | None = None
    delay: float = 0.0
    usage: tuple[int, int] | None = None
    calls: deque[list[BaseMessage]] = Field(default_factory=lambda: deque(maxlen=100), repr=False)
    call_count: int = Field(default=0, repr=False)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, script: Script = "Done.", **fields: Any) -> None:
        super().__init__(**{"script": script, **fields})

    @property
    def _llm_type(self) -> str:
        return "stub"

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if self.delay:
            time.sleep(self.delay)
        return self._answer(messages, kwargs.get("tools", ()))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        await asyncio.sleep(self.delay)
        return self._answer(messages, kwargs.get("tools", ()))

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield from _chunks(self._generate(messages, **kwargs))

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _chunks(await self._agenerate(messages, **kwargs)):
            yield chunk

    def _next_reply(self, messages: list[BaseMessage]) -> Any:
        with self._lock:
            self.calls.append(messages)
            position = self.call_count
            self.call_count += 1
        if isinstance(self.script, list | tuple):
            return self.script[min(position, len(self.script) - 1)]
        return self.script(messages) if callable(self.script) else self.script

    def _answer(self, messages: list[BaseMessage], tools: Sequence[dict[str, Any]]) -> ChatResult:
        message = _as_message(self._next_reply(messages), tools)
        for call in message.tool_calls:
            call["id"] = call["id"] or f"call_{uuid.uuid4().hex}"
        sent, received = self.usage or (
            count_tokens_approximately(messages),
            count_tokens_approximately([message]),
        )
        message.usage_metadata = message.usage_metadata or UsageMetadata(
            input_tokens=sent, output_tokens=received, total_tokens=sent + received
        )
        message.response_metadata.setdefault("model_name", self.model_name)
        if self.provider:
            message.response_metadata.setdefault("model_provider", self.provider)
        return ChatResult(generations=[ChatGeneration(message=message)])


def _as_message(reply: Reply, tools: Sequence[dict[str, Any]]) -> AIMessage:
    if isinstance(reply, BaseException):
        raise reply
    if isinstance(reply, str):
        return AIMessage(reply)
    if isinstance(reply, AIMessage):
        return reply.model_copy(deep=True)
    fields = reply.model_dump(mode="json") if isinstance(reply, BaseModel) else reply
    # LangChain asks for structured output by binding the schema as the last tool.
    if tools:
        return tool_call(tools[-1]["function"]["name"], **fields)
    return AIMessage(json.dumps(fields))


def _chunks(result: ChatResult) -> Iterator[ChatGenerationChunk]:
    """Split an answer into words. The last chunk carries the tool calls and the usage."""
    message = result.generations[0].message
    assert isinstance(message, AIMessage)
    *words, last = re.split(r"(?<=\s)(?=\S)", message.text)
    for word in words:
        yield ChatGenerationChunk(message=AIMessageChunk(content=word, id=message.id))
    yield ChatGenerationChunk(
        message=AIMessageChunk(
            content=last,
            id=message.id,
            tool_call_chunks=[
                tool_call_chunk(
                    name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index
                )
                for index, call in enumerate(message.tool_calls)
            ],
            usage_metadata=message.usage_metadata,
            response_metadata=message.response_metadata,
            chunk_position="last",
        )
    )
