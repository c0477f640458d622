"""Coding agents that are rewarded by really running tests on what they wrote.

With --model, this runs that model's code on your machine. Use a container.
"""

import itertools
from typing import NamedTuple

from _shared import model_or, parse, parser, request_of, settings, summarise
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import PytestJudge, Router
from langgraph_bandit.testing import StubChatModel, tool_call


class Task(NamedTuple):
    brief: str
    checks: list[str]
    hasty: str  # what each stub agent writes
    careful: str


TASKS = {
    "median": Task(
        "median(numbers) gives the median of a list",
        ["median([3, 1, 2]) == 2", "median([4, 1, 3, 2]) == 2.5", "median([9, 1, 5]) == 5"],
        hasty="def median(numbers): return numbers[len(numbers) // 2]",
        careful="from statistics import median",
    ),
    "slug": Task(
        "slug(title) joins a title's words in lower case with hyphens, without punctuation",
        ["slug('A Tale') == 'a-tale'", "slug(' Hi,  you! ') == 'hi-you'", "slug('?') == ''"],
        hasty="def slug(title): return title.lower().replace(' ', '-')",
        careful="import re\ndef slug(title): return '-'.join(re.findall(r'\\w+', title.lower()))",
    ),
    "is_leap": Task(
        "is_leap(year) tells whether a Gregorian year has 366 days",
        ["is_leap(2024)", "not is_leap(1900)", "not is_leap(2100)"],
        hasty="def is_leap(year): return year % 4 == 0",
        careful="from calendar import isleap as is_leap",
    ),
    "unique": Task(
        "unique(items) gives a list without the repeats, in the original order",
        ["unique([]) == []", "unique([3, 1, 3]) == [3, 1]", "unique([2, 2, 1]) == [2, 1]"],
        hasty="def unique(items): return sorted(set(items))",
        careful="def unique(items): return list(dict.fromkeys(items))",
    ),
}
STYLES = {
    "hasty": "Write the shortest code that handles the usual case.",
    "careful": "Think through the edge cases before you write.",
}


def write_solution(source: str) -> str:
    """Hand in the source code of solution.py."""
    return "Handed in."


def coder(style, model):
    def script(messages):
        if messages[-1].type == "tool":
            return "Done."
        task = next(task for task in TASKS.values() if task.brief in request_of(messages))
        return tool_call("write_solution", source=getattr(task, style))

    prompt = f"You write Python and hand it in with your tool. {STYLES[style]}"
    return create_agent(
        model_or(model, StubChatModel(script)), [write_solution], system_prompt=prompt
    )


def hidden_tests(inputs):
    name = inputs["task"]
    tests = (f"def test_{n}(): assert {check}" for n, check in enumerate(TASKS[name].checks))
    return {"test_solution.py": "\n".join([f"from solution import {name}", *tests])}


def written_code(outputs):
    calls = [call for message in outputs["messages"] for call in getattr(message, "tool_calls", ())]
    return {"solution.py": calls[-1]["args"].get("source", "") if calls else ""}


class State(MessagesState):
    task: str


def brief(state):
    return {"messages": [("user", f"Write a module in which {TASKS[state['task']].brief}.")]}


def main():
    args = parse(parser(__doc__, stub_tasks=24))
    judge = PytestJudge(
        hidden_tests, written_code, time_limit=30, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    coders = {style: coder(style, args.model) for style in STYLES}
    with Router("coder", coders, judge=judge, **settings(args)) as router:
        builder = StateGraph(State).add_sequence([brief, ("code", router)])
        graph = builder.add_edge(START, "brief").compile()
        for name in itertools.islice(itertools.cycle(TASKS), args.tasks):
            graph.invoke({"task": name})
            router.flush()  # a service would not wait, but this script has so few tasks
        summarise(router)


if __name__ == "__main__":
    main()
