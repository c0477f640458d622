"""A research pipeline: one router picks a researcher in each parallel branch, another a writer."""

import asyncio
import operator
import re
from typing import Annotated, TypedDict

from _shared import model_or, parse, parser, request_of, settings, summarise
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from langgraph_bandit import Arm, Router
from langgraph_bandit.testing import StubChatModel, tool_call

# Made-up towns and sources. Each source knows about one subject.
TOWNS = ["Alderwick", "Brindlemoor", "Cawthorpe Sands", "Dunmarrow"]
SOURCES = {
    "archive": ("founded", "{town} was founded in {number}."),
    "census": ("people", "{town} has {number} inhabitants."),
    "newspaper": ("election", "{town} elected its mayor by {number} votes."),
}
QUESTIONS = [
    "When was {} founded?",
    "How many people live in {}?",
    "How did the last election in {} go?",
]
CITATION = re.compile(r"\[\w+\]")


class State(TypedDict):
    town: str
    findings: Annotated[list[str], operator.add]
    report: str


def researcher(source, model):
    subject, fact = SOURCES[source]

    def search(question: str) -> str:
        """Look a question up in your source."""
        town = next((town for town in TOWNS if town in question), None)
        if town is None or subject not in question:
            return "Nothing found."
        return f"{fact.format(town=town, number=1200 + 37 * len(town) + len(fact))} [{source}]"

    def script(messages):
        last = messages[-1]
        return last.text if last.type == "tool" else tool_call("search", question=last.text)

    agent = create_agent(
        model_or(model, StubChatModel(script)),
        [search],
        system_prompt="Search for the exact question. Answer with what you find and its [source].",
    )
    return Arm(source, agent, output=lambda _, result: {"findings": [result["messages"][-1].text]})


def writer(instructions, stub_script, model):
    llm = model_or(model, StubChatModel(stub_script))

    async def write(state):
        notes = " ".join(state["findings"])
        return {"report": (await llm.ainvoke([("system", instructions), ("user", notes)])).text}

    return write


def plan(state):
    questions = (question.format(state["town"]) for question in QUESTIONS)
    return [Send("research", {"messages": [("user", question)]}) for question in questions]


def found_something(outputs):
    return bool(CITATION.search(outputs["findings"][0]))


def keeps_the_sources(inputs, outputs):
    cited = set(CITATION.findall(" ".join(inputs["findings"])))
    return cited <= set(CITATION.findall(outputs["report"]))


async def main():
    args = parse(parser(__doc__, stub_tasks=30))
    researchers = [researcher(source, args.model) for source in SOURCES]
    writers = {
        "journalist": writer(
            "Turn the notes into one lively paragraph.",
            lambda messages: CITATION.sub("", request_of(messages)),
            args.model,
        ),
        "scholar": writer("Sum up the notes, and keep each [source].", request_of, args.model),
    }
    async with (
        Router("research", researchers, judge=found_something, **settings(args)) as research,
        Router("write", writers, judge=keeps_the_sources, **settings(args)) as write,
    ):
        builder = StateGraph(State).add_node("research", research).add_node("write", write)
        builder.add_conditional_edges(START, plan, ["research"]).add_edge("research", "write")
        graph = builder.compile()
        for number in range(args.tasks):
            result = await graph.ainvoke({"town": TOWNS[number % len(TOWNS)]})
            await asyncio.gather(research.aflush(), write.aflush())
        print("The last report:", result["report"])
        summarise(research)
        summarise(write)


if __name__ == "__main__":
    asyncio.run(main())
