"""Watches one run of an arm for what it spends and for what would make a failover unsafe."""

from typing import Any

from langchain_core.callbacks import BaseCallbackManager, CallbackManager, Callbacks

from langgraph_bandit.usage import UsageMeter


class Abandoned(Exception):
    """Stops a run that has timed out, at its next step."""


class Watcher(UsageMeter):
    raise_error = True

    def __init__(self, may_be_abandoned: bool) -> None:
        super().__init__()
        self._may_be_abandoned = may_be_abandoned
        self.abandoned = False
        self.started_tool = False
        self.streamed = False

    @property
    def ignore_chain(self) -> bool:
        return not self._may_be_abandoned

    def attached_to(self, callbacks: Callbacks, muted: bool) -> BaseCallbackManager:
        """A copy of `callbacks` in which this handler goes first, so it can hold back a token."""
        if not isinstance(callbacks, BaseCallbackManager):
            callbacks = CallbackManager.configure(callbacks)
        manager = callbacks.copy()

        def arranged(handlers: list[Any]) -> list[Any]:
            # LangChain's streams are the handlers that can tap a run's output.
            return [self, *(h for h in handlers if not (muted and hasattr(h, "tap_output_iter")))]

        manager.handlers = arranged(callbacks.handlers)
        manager.inheritable_handlers = arranged(callbacks.inheritable_handlers)
        return manager

    # Each flag is set before `abandoned` is read, and the router sets `abandoned` before it reads
    # the flags. So a tool or a token either is seen by the router or does not happen.
    def on_tool_start(self, *_: Any, **__: Any) -> None:
        self.started_tool = True
        self._stop_if_abandoned()

    def on_llm_new_token(self, *_: Any, tags: list[str] | None = None, **__: Any) -> None:
        self.streamed = self.streamed or "nostream" not in (tags or ())
        self._stop_if_abandoned()

    on_stream_event = on_llm_new_token

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        self._stop_if_abandoned()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._stop_if_abandoned()
        super().on_chat_model_start(*args, **kwargs)

    def on_llm_end(self, *args: Any, **kwargs: Any) -> None:
        self._stop_if_abandoned()
        super().on_llm_end(*args, **kwargs)

    def _stop_if_abandoned(self) -> None:
        if self.abandoned:
            raise Abandoned("The arm timed out, so the router has given up on this run.")
