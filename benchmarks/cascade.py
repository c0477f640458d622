"""A cascade beside always cheap, always strong, and routing before any answer exists."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from langgraph_bandit import Arm, Payoff, Router, cascade

TASKS = 3000
COSTS = {"cheap": 1.0, "keep": 0.0, "strong": 20.0}
PER_USD = 0.01

Task = Mapping[str, Any]


def tasks(seed: int, noise: float = 0.5, count: int = TASKS) -> list[Task]:
    """Each has a `hint` of its difficulty, each arm's outcome, and a `sign` of the cheap one's."""
    rng = np.random.default_rng([seed, 1])
    difficulty = rng.random(count)
    cheap = rng.random(count) < 0.97 - 0.594 * difficulty
    columns = {
        "hint": difficulty + rng.normal(0, 0.13, count),
        "cheap": cheap,
        "strong": rng.random(count) < 0.99 - 0.082 * difficulty,
        "sign": cheap + rng.normal(0, noise, count),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def served(kind: str, policy: str, stream: list[Task], seed: int) -> tuple[float, float]:
    """The mean reward and cost of a `"cascade"` or a `"router"`, run as the real node."""
    spent = []

    def answer(name: str, task: Task) -> Task:
        spent.append(COSTS[name])
        return {"right": task[name], "sign": task["sign"]}

    arms = [
        Arm(name, partial(answer, name), cost=COSTS[name], side_effects=False)
        for name in ("cheap", "strong")
    ]
    build: Callable[..., Router] = partial(Router, "router", arms)
    if kind == "cascade":
        build = partial(cascade, *arms, answer_features=lambda _, draft: [draft["sign"] - 0.5])
    right = 0
    with build(
        policy=policy,
        features=lambda task: [task["hint"] - 0.5],
        cost=lambda run: COSTS[run.arm],
        payoff=Payoff(per_usd=PER_USD),
        audit_rate=0.05,
        store=":memory:",
        encoder="hashing",
        seed=seed,
    ) as node:
        for task in stream:
            update = node.invoke(task)
            node.reward(update["decision_id"], update["right"], source="outcome")
            node.flush()
            right += update["right"]
    return right / len(stream), sum(spent) / len(stream)


def always(name: str, stream: list[Task], seed: int) -> tuple[float, float]:
    return float(np.mean([task[name] for task in stream])), COSTS[name]


def run(setup: Setup) -> None:
    ways = [
        ("Always cheap", partial(always, "cheap"), 0.5),
        ("Always strong", partial(always, "strong"), 0.5),
        ("Router, `linucb`", partial(served, "router", "linucb"), 0.5),
        ("Cascade, `linucb`", partial(served, "cascade", "linucb"), 0.5),
        ("Cascade, `auto`", partial(served, "cascade", "auto"), 0.5),
        ("Cascade, `auto`, weak sign", partial(served, "cascade", "auto"), 2.0),
    ]
    rows = []
    for label, way, noise in ways:
        reward, cost = np.transpose([way(tasks(seed, noise), seed) for seed in range(setup.seeds)])
        payoff = mean_and_margin(reward - PER_USD * cost)
        rows.append([label, payoff, f"{reward.mean():.3f}", f"{cost.mean():.1f}"])
    setup.write("cascade", markdown_table(["Way", "Payoff", "Reward", "Cost"], rows))


if __name__ == "__main__":
    main(run)
