"""A cascade: the small model answers first, and a router learns when to ask the large one."""

from collections import Counter

from _shared import is_right, model_or, parse, parser, settings, stub_solver, word_problems
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import Arm, Payoff, cascade
from langgraph_bandit.testing import StubChatModel

PROMPT = "Solve the problem. Say so if you are unsure. End with the number."


class State(MessagesState):
    expected: int


def solver(name, model, script, usd):
    agent = create_agent(model_or(model, StubChatModel(script)), system_prompt=PROMPT, name=name)
    return Arm(name, agent, cost=usd)


def main():
    options = parser(__doc__, stub_tasks=180)
    options.add_argument("--small-model", help="default: the same as --model")
    args = parse(options)
    problems = word_problems(args.tasks)
    with cascade(
        solver("small", args.small_model or args.model, stub_solver(problems, 0.3), usd=0.0001),
        solver("large", args.model, stub_solver(problems, 0.95), usd=0.002),
        judge=is_right,
        payoff=Payoff(per_usd=100),  # a right answer is worth a cent
        **settings(args),
    ) as router:
        graph = StateGraph(State).add_node("solve", router).add_edge(START, "solve").compile()
        tally = Counter()
        for question, answer, hard in problems:
            result = graph.invoke({"messages": [("user", question)], "expected": answer})
            tally[hard, "tasks"] += 1
            tally[hard, "deferred"] += result["messages"][-1].name == "large"
            tally[hard, "right"] += is_right(result, result)
            router.flush()
    for hard, label in enumerate(("easy", "hard")):
        tasks, deferred, right = (tally[hard, count] for count in ("tasks", "deferred", "right"))
        print(f"{label} tasks: {tasks}, deferred {deferred}, right {right}")


if __name__ == "__main__":
    main()
