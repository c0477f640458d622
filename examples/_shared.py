"""What the examples have in common: their options, their output and some tasks."""

import argparse
import random
import re
from collections import Counter
from statistics import fmean
from typing import NamedTuple

from langchain.chat_models import init_chat_model

from langgraph_bandit import DecisionLog

REAL_TASKS = 8  # few, as a real model costs money


def parser(description, stub_tasks):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="a real model as provider:name; default: stubs, no key")
    parser.add_argument("--tasks", type=int, help=f"default: {stub_tasks}, or {REAL_TASKS} if real")
    parser.add_argument("--store", default=":memory:", help="keep the log at this path or URL")
    parser.add_argument("--encoder", help='"hashing" needs no download')
    parser.set_defaults(stub_tasks=stub_tasks)
    return parser


def parse(parser):
    args = parser.parse_args()
    if args.tasks is None:
        args.tasks = REAL_TASKS if args.model else args.stub_tasks
    if args.tasks < 1:
        parser.error("--tasks must be at least 1")
    return args


def settings(args):
    return {"store": args.store, "encoder": args.encoder, "seed": 0}


def model_or(name, stub):
    return init_chat_model(name) if name else stub


def request_of(messages):
    return next(message.text for message in reversed(messages) if message.type == "human")


def summarise(router):
    """Print the mean reward, the spend and the traffic in each third of the router's log."""
    router.flush()
    decisions = DecisionLog(router).decisions(router.name)
    print(f"\n{router.name}: {len(decisions)} decisions")
    for third, label in enumerate(("first", "middle", "last")):
        part = decisions[third * len(decisions) // 3 : (third + 1) * len(decisions) // 3]
        rewards = [each.reward for each in part if each.reward is not None]
        costs = [each.cost for each in part if each.cost is not None]
        traffic = Counter(arm for each in part for arm in each.arms)
        columns = [
            f"reward {fmean(rewards):.2f}" if rewards else "no rewards",
            *([f"${fmean(costs):.5f} each"] if costs else []),
            ", ".join(f"{arm} {count}" for arm, count in traffic.most_common()),
        ]
        print(f"  {label + ' third':<13}", "   ".join(columns))


class Problem(NamedTuple):
    question: str
    answer: int
    hard: bool


def word_problems(count):
    """Sums whose answers are known. Two in five take several steps."""
    rng = random.Random(0)
    problems = []
    for _ in range(count):
        a, b, c = rng.randint(12, 99), rng.randint(12, 99), rng.randint(3, 9)
        kinds = [
            (f"What is {a} plus {b}?", a + b, False),
            (f"A shelf holds {a} books and I take {c}. How many are left?", a - c, False),
            (f"What is twice {a}?", 2 * a, False),
            (f"{a} crates hold {b} boxes of {c} jars each. How many jars?", a * b * c, True),
            (f"What is the remainder of {a} to the power {c}, divided by {b}?", a**c % b, True),
        ]
        problems.append(Problem(*rng.choice(kinds)))
    return problems


def stub_solver(problems, skill_on_hard):
    """A script for a stub model: right on easy problems, and on hard ones with this chance."""
    by_question = {problem.question: problem for problem in problems}

    def solve(messages):
        problem = by_question[request_of(messages)]
        right = not problem.hard or random.Random(problem.question).random() < skill_on_hard
        return f"It is {problem.answer}." if right else f"Roughly {problem.answer + 10}, I guess."

    return solve


def last_number(update):
    numbers = re.findall(r"\d+", update["messages"][-1].text.replace(",", ""))
    return int(numbers[-1]) if numbers else None


def is_right(inputs, outputs):
    """A judge for word problems, whose state holds the expected answer."""
    return last_number(outputs) == inputs["expected"]
