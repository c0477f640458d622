"""What it costs in regret to judge only some tasks, and what choosing them by information saves."""

from itertools import product
from types import SimpleNamespace

import numpy as np

from benchmarks.common import Setup, main, markdown_table, mean_and_margin
from benchmarks.logged_traffic import Conditions, route
from benchmarks.protocol import few_seeds
from benchmarks.skyline import geometric_mean_regret, skyline
from benchmarks.streams import ENCODER, Stream, load_streams
from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies import LinUCB
from langgraph_bandit.replay.table import Table
from langgraph_bandit.settings import Quota

SHARES = (0.3, 0.1, 0.03)
TASKS, ARMS, FEATURES = 5000, 5, 9
NO_TEXT = SimpleNamespace(
    id="none",
    size=FEATURES,
    text_size=FEATURES,
    embed=lambda texts: np.zeros((len(texts), FEATURES)),
)


def run(setup: Setup) -> None:
    setup.write("judging-tables", _on_tables(setup))
    setup.write("judging-linear", _on_linear_problems(setup))


def _on_tables(setup: Setup) -> str:
    streams = load_streams(setup)
    skylines = np.array([skyline(setup, stream) for stream in streams])

    def regret(conditions: Conditions) -> str:
        earned = [
            [_earned(stream.shuffled(seed), conditions).mean() for seed in few_seeds(setup)]
            for stream in streams
        ]
        return f"{geometric_mean_regret(skylines - np.mean(earned, axis=1)):.3f}"

    everything = regret(Conditions())
    rows = [["100%", everything, everything]]
    for share in SHARES:
        settings = {"quotas": [Quota("judge", share)]}
        cells = (regret(Conditions(settings, blind_judging=blind)) for blind in (False, True))
        rows.append([f"{share:.0%}", *cells])
    return markdown_table(["Tasks judged", "By information", "At random"], rows)


def _on_linear_problems(setup: Setup) -> str:
    cases = list(product(("Isotropic", "Clustered"), (100, 500)))
    rows = {}
    for shape, judged in cases:
        problems = [_linear_problem(seed, shape) for seed in range(2 * setup.seeds)]
        for rule, conditions in _rules(judged / TASKS).items():
            regrets = [
                (problem.table.scores.max(axis=1) - _earned(problem, conditions, NO_TEXT)).sum()
                for problem in problems
            ]
            rows.setdefault(rule, [rule]).append(mean_and_margin(regrets, digits=0))
    return markdown_table(["Rule", *(f"{shape}, {m}" for shape, m in cases)], rows.values())


def _rules(share: float) -> dict[str, Conditions]:
    sampled = {"policy": LinUCB(alpha=0.5), "audit_rate": 0.05, "quotas": [Quota("judge", share)]}
    trials = {"policy": LinUCB(alpha=0), "audit_rate": 0, "quotas": [Quota("judge", 0)]}
    return {
        "At random": Conditions(sampled, blind_judging=True),
        "By information": Conditions(sampled),
        "Trials of every arm": Conditions({**trials, "trial_rate": share}),
    }


def _linear_problem(seed: int, shape: str) -> Stream:
    """Its scores are the arms' chances of success, and its rewards are drawn from them."""
    rng = np.random.default_rng([seed, 3])
    if shape == "Isotropic":
        features = rng.normal(0, 1 / 3, (TASKS, FEATURES))
    else:
        sizes = np.arange(1, FEATURES + 1) ** -1.5
        clusters = rng.choice(FEATURES, TASKS, p=sizes / sizes.sum())
        features = np.eye(FEATURES)[clusters] + rng.normal(0, 0.05, (TASKS, FEATURES))
    means = rng.normal(0.5, 0.05, ARMS) + features @ rng.normal(0, 0.15, (FEATURES, ARMS))
    arms, unknown = tuple(map(str, range(ARMS))), np.full(means.shape, np.nan)
    table = Table(shape, arms, ("",) * ARMS, ("",) * TASKS, means.clip(0, 1), unknown, unknown)
    rewards = (rng.random(means.shape) < means).astype(float)
    return Stream(table, features.astype(np.float32), rewards, seed=seed, delay=0)


def _earned(stream: Stream, conditions: Conditions, encoder=ENCODER) -> Floats:
    picks = [each.setup.index[each.draws[0]] for each in route(stream, conditions, encoder).routed]
    return stream.table.scores[np.arange(len(picks)), picks]


if __name__ == "__main__":
    main(run)
