"""How closely budgets and shares hold, and the time that they and subsets add to a decision."""

from dataclasses import replace

import numpy as np

from benchmarks.common import Setup, main, markdown_table
from benchmarks.pacing import SUBSET_WORKLOADS, WORKLOADS, play
from benchmarks.protocol import few_seeds
from benchmarks.streams import ENCODER, Stream, load_streams
from benchmarks.workloads import Workload, cpu_seconds, typical
from langgraph_bandit.engine import Engine, Options, Task
from langgraph_bandit.events import WHOLE, Ran, Rewarded
from langgraph_bandit.settings import Budget, Share

TIMED_TASKS = 3_000


def holding(setup: Setup) -> None:
    rows = []
    for name, workload in (WORKLOADS | SUBSET_WORKLOADS).items():
        runs = [play(workload, "auto", seed) for seed in few_seeds(setup)]
        over = np.array([run.overspend(workload.constraints) for run in runs])
        spend = ["", ""] if np.isnan(over[0]) else [f"{over.mean():+.1%}", f"{over.max():+.1%}"]
        miss = max(run.share_miss(workload.constraints) for run in runs)
        has_share = any(isinstance(constraint, Share) for constraint in workload.constraints)
        rows.append([name.capitalize(), *spend, f"{100 * miss:.2f}" if has_share else ""])
    header = ["Workload", "Spend over budget", "Worst run", "Worst share's miss, in points"]
    setup.write("constraints", markdown_table(header, rows))


def routing(stream: Stream, by_member: bool = False, **settings) -> Workload:
    """Decide, report each run's cost, and learn. Arm i costs i + 1."""
    arms = [replace(arm, cost=i + 1.0) for i, arm in enumerate(stream.table.router_arms())]
    engine = Engine(Options("timing", arms, **settings), ENCODER, np.random.default_rng(0))
    index, rewards = engine.setup.index, stream.rewards.tolist()

    def work(tasks: range) -> None:
        for task in tasks:
            routed = engine.decide(Task(str(task), stream.features[task]), task)
            scores = {arm: rewards[task][index[arm]] for arm in routed.arms}
            runs = [Ran(routed.id, arm, "", task, "answered", index[arm] + 1.1) for arm in scores]
            rated = scores if by_member else {WHOLE: max(scores.values())}
            given = [Rewarded(routed.id, a, "outcome", "", (s,), task) for a, s in rated.items()]
            engine.record([routed, *runs, *given])

    return work


def timing(setup: Setup) -> None:
    ten = typical(load_streams(setup))
    names = ten.table.arms
    limits = [Budget(5.0), Share(names[0], min=0.15), Share(names[-3:], max=0.25)]
    # Fifty arms: the table's own in turn, each of which fails on a random fifth of its tasks.
    copies = np.arange(50) % len(names)
    fifty = ten.scored(
        ten.rewards[:, copies] * (np.random.default_rng(0).random((len(ten.table), 50)) < 0.8),
        [ten.table.descriptions[arm] for arm in copies],
    )
    groups = [
        {
            f"One of {len(names)} arms": (ten, {}),
            "With a budget and two shares": (ten, {"constraints": limits}),
        },
        {
            "One of 50 arms": (fifty, {}),
            "Five draws, set's reward": (fifty, {"draws": 5}),
            "Five draws, members' scores": (fifty, {"draws": 5, "by_member": True}),
        },
    ]
    rows = []
    for group in groups:
        runs = [
            cpu_seconds(
                {name: routing(on.shuffled(seed), **how) for name, (on, how) in group.items()},
                TIMED_TASKS,
                turn=25,
            )
            for seed in few_seeds(setup)
        ]
        means = {name: np.mean([run[name] for run in runs]) for name in group}
        plain = next(iter(means.values()))
        rows += [[name, f"{1e6 * s:.0f} µs", f"{s / plain:.2f}"] for name, s in means.items()]
    setup.write("constraints-time", markdown_table(["Choose and learn", "CPU time", "Ratio"], rows))


def run(setup: Setup) -> None:
    holding(setup)
    timing(setup)


if __name__ == "__main__":
    main(run)
