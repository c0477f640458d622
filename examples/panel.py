"""A panel: a few of five solvers answer side by side and vote, and none may be overworked."""

import random
from functools import partial

from _shared import (
    is_right,
    last_number,
    model_or,
    parse,
    parser,
    request_of,
    settings,
    summarise,
    word_problems,
)
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_bandit import Arm, Router, Share
from langgraph_bandit.graph import majority_vote
from langgraph_bandit.testing import StubChatModel

# Each solver's method, and how often its stub is right.
SOLVERS = {
    "stepwise": ("Work step by step.", 0.95),
    "checker": ("Solve it, then check it another way.", 0.9),
    "algebraist": ("Write it as an equation first.", 0.85),
    "estimator": ("Estimate it.", 0.3),
    "guesser": ("Answer at once.", 0.2),
}


class State(MessagesState):
    expected: int


def solver(name, answers, model):
    method, skill = SOLVERS[name]
    rng = random.Random(name)

    def script(messages):
        slip = 0 if rng.random() < skill else rng.randint(1, 9)
        return f"It is {answers[request_of(messages)] + slip}."

    prompt = f"{method} End with the number."
    return Arm(name, create_agent(model_or(model, StubChatModel(script)), system_prompt=prompt))


def main():
    args = parse(parser(__doc__, stub_tasks=150))
    problems = word_problems(args.tasks)
    answers = {problem.question: problem.answer for problem in problems}
    with Router(
        "panel",
        [solver(name, answers, args.model) for name in SOLVERS],
        draws=3,
        combine=partial(majority_vote, key=last_number),
        judge=is_right,  # scores each member
        constraints=[Share("stepwise", max=0.6)],
        **settings(args),
    ) as router:
        graph = StateGraph(State).add_node("panel", router).add_edge(START, "panel").compile()
        right = 0
        for question, answer, _ in problems:
            result = graph.invoke({"messages": [("user", question)], "expected": answer})
            right += is_right(result, result)
            router.flush()
        print(f"The vote was right on {right} of {len(problems)} tasks.")
        summarise(router)


if __name__ == "__main__":
    main()
