"""A budget that pays for the large model only on the tasks where it makes a difference."""

from collections import Counter

from _shared import (
    is_right,
    model_or,
    parse,
    parser,
    settings,
    stub_solver,
    summarise,
    word_problems,
)
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import Arm, Budget, Router
from langgraph_bandit.testing import StubChatModel


class State(MessagesState):
    expected: int


def solver(name, model, script, usd):
    agent = create_agent(
        model_or(model, StubChatModel(script)),
        system_prompt="Solve the problem. End with the number.",
        name=name,
    )
    # The hint is the stubs' price. A real model's is measured from its tokens.
    return Arm(name, agent, cost=usd)


def main():
    options = parser(__doc__, stub_tasks=300)
    options.add_argument("--small-model", help="default: the same as --model")
    options.add_argument("--usd-per-task", type=float, default=0.001)
    args = parse(options)
    problems = word_problems(args.tasks)
    solvers = [
        solver("small", args.small_model or args.model, stub_solver(problems, 0.1), usd=0.0001),
        solver("large", args.model, stub_solver(problems, 0.95), usd=0.002),
    ]
    budget = Budget(usd_per_task=args.usd_per_task)
    with Router(
        "solver", solvers, judge=is_right, constraints=[budget], **settings(args)
    ) as router:
        graph = StateGraph(State).add_node("solve", router).add_edge(START, "solve").compile()
        served = Counter()
        for question, answer, hard in problems:
            result = graph.invoke({"messages": [("user", question)], "expected": answer})
            served[hard, result["messages"][-1].name] += 1
            router.flush()
        for hard, label in enumerate(("easy", "hard")):
            print(f"{label} tasks: small {served[hard, 'small']}, large {served[hard, 'large']}")
        summarise(router)


if __name__ == "__main__":
    main()
