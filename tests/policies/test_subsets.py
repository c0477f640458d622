import numpy as np
import pytest

from langgraph_bandit import Arm, InvalidSettings, Router
from langgraph_bandit.engine.learner import Learner
from langgraph_bandit.policies.subsets import OMD

NAMES = ("a", "b", "c", "d")


def panel(store=":memory:", **settings):
    settings = {"encoder": "hashing", "seed": 0, "draws": 2, **settings}
    return Router("panel", [Arm(name) for name in NAMES], store=store, **settings)


def teach(router, tasks, scores_of, by_member=True, features_of=lambda number: None):
    """`scores_of(number)` gives each arm's score on a task. Returns the decisions."""
    decisions = []
    for number in range(tasks):
        decision = router.choose("", features=features_of(number))
        scores = dict(zip(NAMES, scores_of(number), strict=True))
        if by_member:
            for arm in decision.arms:
                router.reward(decision.id, scores[arm], source="judge", arm=arm)
        else:
            best = np.max([scores[arm] for arm in decision.arms], axis=0)
            router.reward(decision.id, float(np.mean(best)), source="judge")
        if number % 20 == 19:
            router.flush()
        decisions.append(decision)
    return decisions


def chances(router, **choose):
    router.flush()
    return router.choose("", **choose).probabilities


@pytest.mark.parametrize("by_member", [False, True])
def test_arms_that_complement_each_other_beat_the_best_all_rounder(by_member):
    scores = [[1.0, 0.0], [0.0, 1.0], [0.55, 0.55], [0.1, 0.1]]
    with panel(draws=4) as router:
        teach(router, 600, lambda _: scores, by_member)
        found = chances(router)
    assert min(found["a"], found["b"]) > 0.8 > 0.5 > found["c"]


def test_members_that_fail_together_are_no_hedge_for_each_other():
    # Taken as independent, the three clones would look like the best panel.
    hard = np.random.default_rng(0).random(1_500) < 0.4
    with panel(draws=3) as router:
        teach(router, 1_500, lambda n: [0.0, 0.0, 0.0, 0.9] if hard[n] else [1.0, 1.0, 1.0, 0.0])
        assert 0.7 < chances(router)["d"] < 0.95


@pytest.mark.parametrize(
    ("policy", "by_member"), [("auto", True), ("auto", False), ("omd", False)], ids=str
)
def test_each_context_gets_its_own_subset(policy, by_member):
    tenants = np.random.default_rng(0).integers(2, size=800)
    with panel(policy=policy) as router:
        teach(
            router,
            len(tenants),
            lambda number: np.eye(4)[tenants[number]].tolist(),
            by_member,
            lambda number: {"tenant": NAMES[tenants[number]]},
        )
        for name in "ab":
            assert chances(router, features={"tenant": name})[name] > 0.9


@pytest.mark.parametrize("policy", ["auto", "omd"])
def test_the_audit_is_the_policys_own_floor_and_not_a_second_one(policy):
    with panel(policy=policy) as router:
        teach(router, 400, lambda _: [1.0, 0.0, 0.0, 0.0])
        assert min(chances(router).values()) == pytest.approx(1 - (1 - 0.1 / 4) ** 2)


@pytest.mark.parametrize("policy", ["auto", "omd"])
def test_a_restart_changes_nothing(policy, tmp_path):
    with panel(tmp_path / "log.db", policy=policy) as router:
        teach(router, 125, lambda _: [[0.6, 0.2], [0.3, 0.7], [0.5, 0.5], [0.1, 0.1]])
        before = chances(router)
    with panel(tmp_path / "log.db", policy=policy) as router:
        assert chances(router) == pytest.approx(before)
    assert before["d"] < before["b"]


@pytest.mark.parametrize("policy", ["auto", "omd"])
def test_retracting_every_reward_leaves_nothing_learned(policy):
    with panel(policy=policy) as router:
        blank = chances(router)
        for decision in teach(router, 300, lambda _: [1.0, 0.0, 0.0, 0.0], by_member=False):
            router.reward(decision.id, None, source="judge")
        assert chances(router) == pytest.approx(blank)


def test_a_few_corrections_and_later_set_rewards_need_no_rebuild(monkeypatch):
    with panel() as router:
        decisions = teach(router, 300, lambda _: [0.9, 0.5, 0.2, 0.1])
        rebuilds = []
        monkeypatch.setattr(Learner, "weaken_old_versions", lambda *_: rebuilds.append(1))
        for decision in decisions[-10:]:
            router.reward(decision.id, 0.0, source="human", arm=decision.arm)
        for decision in decisions[:100]:
            router.reward(decision.id, 1.0, source="human")
        router.flush()
        assert not rebuilds
        for decision in decisions[:100]:
            router.reward(decision.id, 0.0, source="human")
        router.flush()
        assert rebuilds


def test_single_draws_in_the_log_teach_a_subset_router(tmp_path):
    with panel(tmp_path / "log.db", draws=1, audit_rate=1.0) as router:
        for _ in range(300):
            decision = router.choose("")
            router.reward(decision.id, decision.arm == "c", source="outcome")
    with panel(tmp_path / "log.db") as router:
        assert chances(router)["c"] > 0.9


@pytest.mark.parametrize("settings", [{"damping": 0}, {"horizon": -5}, {"damping": "fast"}])
def test_omd_refuses_bad_settings(settings):
    with pytest.raises(InvalidSettings, match="OMD's"):
        OMD(**settings)
