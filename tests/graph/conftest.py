import asyncio
from uuid import uuid4

import pytest
from blockbuster import blockbuster_ctx
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_bandit import DecisionLog, Router


class Runner:
    """Calls a graph through its sync or its async API. The async one must never block."""

    def __init__(self, is_async):
        self.is_async = is_async

    def __call__(self, graph, *args, **options):
        if self.is_async:
            return self.wait(graph.ainvoke(*args, **options))
        return graph.invoke(*args, **options)

    def stream(self, graph, *args, **options):
        async def collect():
            return [chunk async for chunk in graph.astream(*args, **options)]

        return self.wait(collect()) if self.is_async else list(graph.stream(*args, **options))

    @staticmethod
    def wait(coroutine):
        with blockbuster_ctx("langgraph_bandit") as blockbuster:
            # As under `langgraph dev`, which lets the loop take an uncontended lock.
            blockbuster.functions["threading.Lock.acquire"].deactivate()
            return asyncio.run(coroutine)


@pytest.fixture(params=["sync", "async"])
def run(request):
    return Runner(request.param == "async")


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": uuid4().hex}}


@pytest.fixture(params=["no thread", "checkpointed"])
def saving(request, thread):
    """Options for `compile` and a config. The node takes a different way with a thread."""
    return (
        ({}, None) if request.param == "no thread" else ({"checkpointer": InMemorySaver()}, thread)
    )


@pytest.fixture
def make(tmp_path):
    """Builds routers on one store, and closes them."""
    built = []

    def build(*args, name="desk", using=Router, **settings):
        settings = {"store": tmp_path / "log.sqlite", "encoder": "hashing", "seed": 0} | settings
        built.append(
            using(name, *args, **settings)
            if using is Router
            else using(*args, name=name, **settings)
        )
        return built[-1]

    yield build
    for router in built:
        router.close()


@pytest.fixture
def logged():
    """A router's decisions as another process would read them."""

    def read(router):
        router.flush()
        with DecisionLog(router.settings["store"]) as log:
            return list(log.decisions(router.name))

    return read
