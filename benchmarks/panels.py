"""Subsets on real tables: whether a second draw helps specialists, and panels of crowd workers."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from benchmarks.protocol import few_seeds
from benchmarks.streams import ENCODER, Stream, load_streams
from langgraph_bandit.arrays import Floats
from langgraph_bandit.engine import Options
from langgraph_bandit.events import WHOLE
from langgraph_bandit.replay.simulation import Combine, combined_score, encode_tasks, simulate
from langgraph_bandit.replay.table import Table, read_table

CROWD, CROWD_DRAWS, CROWD_TASKS = "crowd_duck", 3, 5_000


def specialists(stream: Stream, draws: int, by_member: bool) -> tuple[float, float]:
    """The mean of the best member's score, and of the number of arms that ran."""
    scores, names, latest = stream.table.scores, stream.table.arms, {}

    def observe(event):
        if hasattr(event, "draws"):
            latest[event.id] = scores[event.step, [names.index(arm) for arm in event.arms]].max()

    def one_reward(reward):
        best = latest.pop(reward.decision_id, None)
        return None if best is None else reward._replace(arm=WHOLE, score=(float(best),))

    trace = simulate(
        stream.table,
        stream.features,
        ENCODER,
        Options("panel", stream.table.router_arms(), draws=draws),
        seed=stream.seed,
        order=np.arange(len(scores)),
        feedback=None if by_member else one_reward,
        observe=observe,
    )
    return trace.scores.mean(), trace.ran.sum(axis=1).mean()


def best_fixed_subset(table: Table, combine: Combine) -> float:
    """In hindsight, among all sets of up to `CROWD_DRAWS` workers."""
    everyone = range(len(table.arms))
    sets = (s for size in range(CROWD_DRAWS) for s in combinations(everyone, size + 1))
    return max(combined_score(table.scores[:, s], np.True_, combine).mean() for s in sets)


def crowd(table: Table, features: Floats, combine: Combine, seed: int, **settings) -> Floats:
    """The mean score on tasks drawn with replacement: over the whole run, and its last fifth."""
    order = np.random.default_rng(seed).integers(len(table), size=CROWD_TASKS)
    options = Options("crowd", table.router_arms(), draws=CROWD_DRAWS, **settings)
    trace = simulate(table, features, ENCODER, options, seed=seed, order=order, combine=combine)
    return np.array([trace.scores.mean(), trace.scores[-CROWD_TASKS // 5 :].mean()])


def run_desks(setup: Setup) -> None:
    variants = {"One draw": (1, True), "Two, set's reward": (2, False), "Two, members": (2, True)}
    rows = []
    for stream in (one for one in load_streams(setup) if one.table.name.endswith("_desks")):
        row = [f"`{stream.table.name}`"]
        for variant in variants.values():
            runs = np.array([specialists(stream.shuffled(s), *variant) for s in few_seeds(setup)])
            row.append(f"{mean_and_margin(runs[:, 0])} ({runs[:, 1].mean():.2f})")
        rows.append(row)
    setup.write("panels-desks", markdown_table(["Mean score (arms run)", *variants], rows))


def run_crowd(setup: Setup) -> None:
    table = read_table(setup.tables / f"{CROWD}.parquet")
    # The text is only an image's id. With tasks that repeat, it would let a router memorise them.
    table = replace(table, texts=("",) * len(table))
    features = encode_tasks(table.texts, ENCODER)
    learners = {"Uniform draws": {"audit_rate": 1.0}, "`omd`": {"policy": "omd"}, "`auto`": {}}
    rules: dict[str, Combine] = {"Majority vote": "majority", "Any member right": "best"}
    rows = []
    for name, settings in learners.items():
        row = [name]
        for rule in rules.values():
            runs = [crowd(table, features, rule, seed, **settings) for seed in few_seeds(setup)]
            row += map(mean_and_margin, np.transpose(runs))
        rows.append(row)
    best = [f"{best_fixed_subset(table, rule):.3f}" for rule in rules.values() for _ in range(2)]
    header = [column for rule in rules for column in (rule, "Its last fifth")]
    table_rows = [*rows, ["Best fixed subset", *best]]
    setup.write("panels-crowd", markdown_table(["Mean score", *header], table_rows))


def run(setup: Setup) -> None:
    run_desks(setup)
    if (setup.tables / f"{CROWD}.parquet").exists():
        run_crowd(setup)


if __name__ == "__main__":
    main(run)
