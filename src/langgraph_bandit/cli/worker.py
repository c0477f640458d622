"""`langgraph-bandit worker`"""

import pkgutil
import signal
import sys
import threading
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from langgraph_bandit.cli.common import err
from langgraph_bandit.errors import InvalidInput

if TYPE_CHECKING:
    from langgraph_bandit.runtime import LiveRouter


def worker(
    router: Annotated[
        str, typer.Argument(help="Where the router is defined, such as app.graph:router.")
    ],
    once: Annotated[bool, typer.Option("--once", help="Stop when the queue is empty.")] = False,
) -> None:
    """Run a router's judges in this process, from its store's queue."""
    from langgraph_bandit.runtime.judging import JudgeWorker
    from langgraph_bandit.runtime.upkeep import JOB_EXPIRY
    from langgraph_bandit.store.database import open_store

    found = _imported(router)
    name, stopped = found.options.name, threading.Event()
    with closing(open_store(found.settings.get("store"), create=True)) as store:
        err.print(f"Judging for {name} from {store.label}. Ctrl-C stops.", soft_wrap=True)
        judging = JudgeWorker(store, name, found.judges, expiry=JOB_EXPIRY, on_reward=lambda: None)
        judging.start()
        try:
            if once:
                judging.drain(None)
            else:
                signal.signal(signal.SIGTERM, lambda *_: stopped.set())
                stopped.wait()
        finally:
            judging.stop()


def _imported(path: str) -> "LiveRouter":
    from langgraph_bandit.runtime import LiveRouter

    sys.path.insert(0, "")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(f"Cannot import {path!r}: {error}. Give module:variable.") from error
    if not isinstance(found, LiveRouter) or not found.judges:
        raise InvalidInput(f"{path!r} is not a router with judges.")
    return found
