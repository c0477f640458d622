"""The log is the truth: whatever a worker holds can be had again from it."""

import contextlib
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_bandit import Arm, Budget, DecisionLog
from langgraph_bandit.policies import Policy, Thompson
from langgraph_bandit.runtime import tutor
from tests.support import eventually, predictions, teach, two_arms


def sql(store, statement):
    with contextlib.closing(sqlite3.connect(store)) as conn, conn:
        return conn.execute(statement).fetchall()


@pytest.mark.parametrize("policy", ["auto", "ucb1", "discounted_ucb", "linucb", "exp3ix", "vw"])
@pytest.mark.parametrize("snapshot", ["kept", "deleted", "damaged"])
def test_a_reopened_router_carries_on(policy, snapshot, tmp_path):
    store = tmp_path / "log.sqlite"
    with two_arms(store, policy=policy) as router:
        teach(router, 110)
        probe = router.choose("a probe")
    sql(store, f"DELETE FROM bandit_decisions WHERE id = '{probe.id}'")
    assert sql(store, "SELECT count(*) FROM bandit_snapshots") == [(1,)]
    if snapshot == "deleted":
        sql(store, "DELETE FROM bandit_snapshots")
    elif snapshot == "damaged":
        sql(store, "UPDATE bandit_snapshots SET arrays = substr(arrays, 1, length(arrays) / 2)")
    with two_arms(store, policy=policy) as router:
        assert router.choose("a probe").probabilities == pytest.approx(probe.probabilities)


def test_a_long_log_is_learned_in_the_background(tmp_path, monkeypatch):
    store = tmp_path / "log.sqlite"
    with two_arms(store, policy="ucb1") as router:
        teach(router, 100)
    with two_arms(store) as router:
        whole = predictions(router)
    sql(store, "DELETE FROM bandit_snapshots")
    monkeypatch.setattr(tutor, "START_UP_EVENTS", 20)
    with two_arms(store) as router:
        eventually(lambda: predictions(router) == whole)


@pytest.mark.parametrize("change", [{"policy": "linucb"}, {"policy": "auto"}, {"encoder": None}])
def test_another_policy_or_encoder_keeps_what_was_learned(change, store_url):
    with two_arms(store_url, policy="linucb", audit_rate=0.5) as router:
        teach(router)
    with two_arms(store_url, **{"policy": "auto", **change}) as router:
        assert router.choose("task 1").probabilities["good"] > 0.9


def test_a_new_version_weakens_old_evidence_to_a_prior(store_url):
    with two_arms(store_url, arms=[Arm("good", version=1), Arm("bad")]) as router:
        teach(router, 200)
    with two_arms(store_url, arms=[Arm("good", version=2), Arm("bad")]) as router:
        assert predictions(router)["good"] > 0.9
        teach(router, 30, best=None, eligible=["good"])
        assert predictions(router)["good"] < 0.45


def test_old_and_new_arm_lists_serve_side_by_side(store_url):
    with (
        two_arms(store_url, arms=[Arm("gone"), Arm("good")]) as old,
        two_arms(store_url, arms=[Arm("good"), Arm("added")]) as new,
    ):
        for _ in range(40):
            for chooser, rewarder in ((old, new), (new, old)):
                decision = chooser.choose("task")
                rewarder.reward(decision.id, decision.arm == "good")
                old.flush()
                new.flush()
        seen_by_old, seen_by_new = predictions(old), predictions(new)
    assert seen_by_old["good"] == seen_by_new["good"] > 0.95
    assert max(seen_by_old["gone"], seen_by_new["added"]) <= 0.5


def test_two_routers_in_one_store_keep_apart(store_url):
    with two_arms(store_url, name="one") as one, two_arms(store_url, name="two") as two:
        teach(one, 20)
        two.flush()
        assert predictions(two) == {"good": 0.5, "bad": 0.5}
        assert DecisionLog(store_url).routers() == ["one", "two"]


def test_a_budget_keeps_its_prices_over_a_restart(store_url):
    arms = [Arm("good", cost=1.0), Arm("bad", cost=0.1)]
    with two_arms(store_url, arms=arms, constraints=[Budget(0.3)], seed=0) as router:
        last = teach(router, 150)[-1]
        before = router.explain(last.id)["good"].price
    with two_arms(store_url, arms=arms, constraints=[Budget(0.3)]) as router:
        assert router.explain(router.choose("task").id)["good"].price == pytest.approx(before, 0.3)


class CannotUnlearn(Thompson):
    unlearn = Policy.unlearn


WORKER = st.integers(0, 1)
STEPS = st.one_of(
    st.tuples(st.just("choose"), WORKER),
    st.tuples(st.just("flush"), WORKER),
    st.tuples(st.just("close"), WORKER),
    st.tuples(st.just("forget"), st.integers(0, 50)),
    *[
        st.tuples(
            st.just("reward"),
            WORKER,
            st.integers(0, 50),
            st.sampled_from([0.0, 0.25, 1.0, None]),
            st.sampled_from(["human", "judge"]),
        )
    ]
    * 4,
)


@pytest.mark.parametrize("policy", ["auto", "thompson", "cannot unlearn"])
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(STEPS, min_size=15, max_size=60))
def test_any_interleaving_ends_where_a_rebuild_does(policy, steps, tmp_path_factory):
    policy = CannotUnlearn() if policy == "cannot unlearn" else policy
    store = tmp_path_factory.mktemp("steps") / "log.sqlite"
    workers = [two_arms(store, policy=policy) for _ in range(2)]
    said = {workers[0].choose(f"task {number}").id: {} for number in range(4)}
    with DecisionLog(store) as log:
        for action, which, *details in steps:
            ids = list(said)
            if action == "choose":
                said[workers[which].choose(f"task {len(said)}").id] = {}
                workers[which].flush()
            elif action == "reward":
                pick, value, source = details
                workers[which].reward(ids[pick % len(ids)], value, source=source)
                said[ids[pick % len(ids)]][source] = value
            elif action == "forget" and len(ids) > 1:
                log.forget(decision_id=ids[which % len(ids)])
                del said[ids[which % len(ids)]]
            elif action != "forget":
                getattr(workers[which], action)()
        logged = {d.id: d.reward for d in log.decisions() if d.kind != "forgotten"}
    assert logged == {
        decision_id: values.get("judge") if values.get("human") is None else values["human"]
        for decision_id, values in said.items()
    }
    learned = []
    for worker in [*workers, two_arms(store, policy=policy)]:
        with worker:
            worker.flush()
            learned.append(predictions(worker))
        sql(store, "DELETE FROM bandit_snapshots")
    assert learned[0] == learned[1] == learned[2]
