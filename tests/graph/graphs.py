"""Small graphs and arms that the tests share."""

import operator
from typing import Annotated

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from langgraph_bandit.policies.base import Policy


class Chat(MessagesState):
    decision_id: str
    log: Annotated[list, operator.add]


def ask(text="I was charged twice"):
    return {"messages": [("user", text)]}


def around(node, schema=Chat, node_options=None, **compile_options):
    builder = StateGraph(schema).add_node("specialist", node, **(node_options or {}))
    return builder.add_edge(START, "specialist").compile(**compile_options)


def says(text):
    return lambda state: {"messages": [AIMessage(text)]}


def raises(error):
    def arm(state):
        raise error

    return arm


def asks_approval(name):
    """A compiled graph that pauses, then answers with its name and what it was told."""
    return around(lambda state: {"messages": [AIMessage(f"{name}:{interrupt(name)}")]})


def texts(state):
    return [message.text for message in state["messages"]]


class InOrder(Policy):
    """Always the first eligible arm."""

    def start(self, problem):
        pass

    def distribution(self, request):
        first = request.eligible.argmax()
        return [float(arm == first) for arm in range(len(request.eligible))]

    def learn(self, batch):
        pass

    def state(self):
        return {}

    def restore(self, state):
        pass


IN_ORDER = {"policy": InOrder(), "audit_rate": 0}
UNIFORM = {"audit_rate": 1, "sticky": False}
