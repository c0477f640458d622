"""The subset learners on the synthetic coverage problem: regret, bounds and convergence."""

from collections import defaultdict
from itertools import product

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from benchmarks.coverage import (
    NAMES,
    TIGHTNESS,
    Instance,
    PerDrawAutoSubsets,
    play_product,
    play_surrogate,
)
from langgraph_bandit.policies.subsets import OMD
from langgraph_bandit.settings import Constraint, Share

# The paper's 0.05 is for rewards that sum three dimensions; ours are their mean.
PAPER_DAMPING, TUNED_DAMPING = 0.05 / 3, 0.05
PAPER, TUNED, BY_SET, BY_MEMBER = "OMD, paper", "OMD, tuned", "Set's reward", "Members' scores"
LENGTHS = (1_000, 3_000, 10_000, 30_000)


def surrogate_run(learner: str, instance: Instance, constraints: list[Constraint]):
    damping = {PAPER: PAPER_DAMPING, TUNED: TUNED_DAMPING}.get(learner)
    policy = OMD(damping, horizon=instance.tasks) if damping else PerDrawAutoSubsets()
    return play_surrogate(instance, constraints, policy, learner == BY_MEMBER)


def two_sided(instance: Instance) -> list[Constraint]:
    """Tight, with every expert kept in work and the four worst given a good deal of it."""
    return [
        *instance.constraints("tight"),
        *(Share(name, min=0.02, max=0.5) for name in NAMES),
        Share(instance.ranking[:3], min=0.6),
        Share(instance.ranking[3], min=0.3),
    ]


def compare(setup: Setup) -> None:
    """The slower columns use the first quarter of the instances."""
    count = 2 * setup.seeds
    few = max(2, count // 4)
    regrets, rewards, met = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed, switching in product(range(count), (False, True)):
        instance = Instance(seed, switching=switching)
        for tightness in TIGHTNESS:
            cell = f"{'Switching' if switching else 'Stationary'}, {tightness}"
            constraints = instance.constraints(tightness)
            optimum = instance.optimum(constraints)
            feasible = {"default": True, "OMD": True}
            for learner in (PAPER, TUNED, BY_SET, BY_MEMBER)[seed >= few :]:
                run = surrogate_run(learner, instance, constraints)
                reward = instance.reward(run.distributions)
                regrets[cell, learner].append(1000 * (optimum - reward))
                rewards[cell, learner].append(reward)
                family = "OMD" if learner in (PAPER, TUNED) else "default"
                feasible[family] &= instance.violation(constraints, run.ran) == 0
            for learner in (BY_SET, BY_MEMBER) if seed < few else ():
                run = play_product(instance, constraints, "auto", learner == BY_MEMBER)
                rewards[cell, learner, "true"].append(instance.reward(run.distributions))
                feasible["default"] &= instance.violation(constraints, run.ran) == 0
            met[cell].append(feasible)

    rows = [
        [
            cell,
            *(mean_and_margin(regrets[cell, one], 1) for one in (PAPER, TUNED, BY_SET, BY_MEMBER)),
            *(
                f"{np.mean(regrets[cell, one]) / np.mean(regrets[cell, TUNED]):.2f}"
                for one in (BY_SET, BY_MEMBER)
            ),
            *(f"{sum(one[who] for one in met[cell])} of {count}" for who in ("default", "OMD")),
        ]
        for cell in sorted(met, key=lambda cell: cell.startswith("Switching"))
    ]
    header = [PAPER, TUNED, BY_SET, BY_MEMBER, "Set / tuned", "Members / tuned"]
    header += ["All bounds met: default", "OMD"]
    setup.write("subsets", markdown_table(["Regret x 1000", *header], rows))
    columns = [(TUNED,), (BY_SET,), (BY_SET, "true"), (BY_MEMBER,), (BY_MEMBER, "true")]
    rows = [
        [cell, *(f"{np.mean(rewards[cell, *column][:few]):.3f}" for column in columns)]
        for cell, *_ in rows
    ]
    header = [f"{one[0]}, {'true' if one[1:] else 'surrogate'} rows" for one in columns]
    setup.write("subsets-true-rows", markdown_table(["Mean reward", *header], rows))


def bounds(setup: Setup) -> None:
    results = defaultdict(list)
    for seed in range(2 * setup.seeds):
        instance = Instance(seed, switching=bool(seed % 2))
        constraints = two_sided(instance)
        weights, limits = instance.rows(constraints)
        for learner in (BY_SET, BY_MEMBER):
            run = play_product(instance, constraints, "auto", learner == BY_MEMBER)
            usage = weights @ run.ran.mean(axis=0)
            reward = instance.reward(run.distributions)
            results[learner].append([(usage <= limits).all(), reward, *np.abs(usage[[1, -2, -1]])])
    rows = [
        [learner, f"{sum(run[0] for run in runs)} of {len(runs)}"]
        + [f"{mean:.3f}" for mean in np.mean(runs, axis=0)[1:]]
        for learner, runs in results.items()
    ]
    header = ["All bounds met", "Reward", "Best ten (2)", "Worst three (0.6)", "Fourth worst (0.3)"]
    setup.write("subsets-bounds", markdown_table(["Feedback", *header], rows))


def convergence(setup: Setup) -> None:
    regrets = defaultdict(list)
    for tasks, seed in product(LENGTHS, range(max(2, setup.seeds // 2))):
        instance = Instance(seed, tasks)
        constraints = instance.constraints("tight")
        optimum = instance.optimum(constraints)
        for learner in (PAPER, TUNED, BY_SET, BY_MEMBER):
            run = surrogate_run(learner, instance, constraints)
            regrets[learner].append(1000 * (optimum - instance.reward(run.distributions)))
    rows = []
    for learner, found in regrets.items():
        means = np.reshape(found, (len(LENGTHS), -1)).mean(axis=1)
        slope = np.polyfit(np.log(LENGTHS), np.log(means), 1)[0]
        rows.append([learner, *(f"{mean:.1f}" for mean in means), f"{slope:.2f}"])
    header = ["Regret x 1000", *(f"{tasks:,} tasks" for tasks in LENGTHS), "Log-log slope"]
    setup.write("subsets-convergence", markdown_table(header, rows))


def run(setup: Setup) -> None:
    compare(setup)
    bounds(setup)
    convergence(setup)


if __name__ == "__main__":
    main(run)
