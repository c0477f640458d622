"""Why a router's own statistics mislead, and what the report says instead.

The weak agent gets the tasks that look easy, so it seems almost as good as the strong one.
A little audit traffic lets the report estimate what each would score on all tasks.
"""

import argparse

import numpy as np

from langgraph_bandit import Arm, Policy, Router

# The chance of success at difficulty 0, and how much it falls by difficulty 1.
SKILL = {"weak": (0.97, 0.594), "strong": (0.99, 0.082)}
TRUE_VALUE = {name: start - fall / 2 for name, (start, fall) in SKILL.items()}


class EasyToWeak(Policy):
    """A fixed rule on the one extra feature: how hard the task looks."""

    def start(self, problem):
        self._looks = problem.text_size

    def distribution(self, request):
        easy = request.features[self._looks] < 0.3
        return np.array([easy, not easy], dtype=float)

    def learn(self, batch):
        pass

    def state(self):
        return {}

    def restore(self, state):
        pass


def report_after(tasks, audit_rate, seed=0):
    rng = np.random.default_rng([seed, 1])
    with Router(
        "selection-bias",
        [Arm(name) for name in SKILL],
        policy=EasyToWeak(),
        audit_rate=audit_rate,
        encoder="hashing",
        store=":memory:",
        seed=seed,
    ) as router:
        for difficulty in rng.random(tasks):
            looks = np.clip(difficulty + rng.normal(0, 0.13), 0.01, 0.99)
            decision = router.choose(features=[looks])
            start, fall = SKILL[decision.arm]
            router.reward(decision.id, rng.random() < start - fall * difficulty, source="outcome")
        return router.report()


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--tasks", type=int, default=8000)
    options.add_argument("--audit-rate", type=float, default=0.1)
    args = options.parse_args()
    for audit_rate in (0, args.audit_rate):
        print(f"With audit_rate={audit_rate}:\n\n{report_after(args.tasks, audit_rate)}\n")
    print("The truth:", ", ".join(f"{name} {value:.3f}" for name, value in TRUE_VALUE.items()))


if __name__ == "__main__":
    main()
