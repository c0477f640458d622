import json
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from langgraph_bandit import DecisionLog, InvalidInput, UnknownDecision
from langgraph_bandit.cli import app
from tests.support import eventually, predictions, teach, two_arms


def standing(router):
    return DecisionLog(router).decisions()[0].reward


def test_the_best_source_counts_averaged_over_its_names(store_url):
    with two_arms(store_url) as router:
        decision = router.choose("task")
        for value, source, name, expected in [
            (0.2, "judge", "strict", 0.2),
            (0.6, "judge", "kind", 0.4),
            (1.0, "tests", None, 1.0),
            (0.5, "outcome", None, 1.0),
            (False, "human", None, 0.0),
            (0.9, "human", None, 0.9),
            (None, "human", None, 1.0),
            (None, "tests", None, 0.5),
        ]:
            router.reward(decision.id, value, source=source, name=name)
            assert standing(router) == pytest.approx(expected)


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb1", "linucb", "exp3ix", "vw"])
def test_repeats_change_nothing_and_corrections_replace(policy):
    def odds(*rounds):
        router = two_arms(policy=policy, seed=0)
        decisions = [router.choose(f"task {number}") for number in range(30)]
        for best in rounds:
            for decision in decisions:
                router.reward(decision.id, decision.arm == best)
            router.flush()
        probe = router.choose("task")
        return {arm: predictions(router)[arm] or p for arm, p in probe.probabilities.items()}

    once = odds("good")
    assert once["good"] > once["bad"]
    assert odds("good", "good") == once
    assert odds("bad", "good") == pytest.approx(once, abs=0.05)


def test_a_retraction_leaves_nothing_learned():
    router = two_arms()
    blank = predictions(router)
    for decision in teach(router, 10):
        router.reward(decision.id, None, source="outcome")
    router.flush()
    assert predictions(router) == pytest.approx(blank)


@pytest.mark.parametrize(
    "value", [1.01, -0.1, 100, float("nan"), float("inf"), "1", [], [0.5, 0.5], {"score": 1}]
)
def test_a_bad_value_is_refused_and_changes_nothing(value):
    router = two_arms()
    decision = router.choose("task")
    router.reward(decision.id, np.float32(0.5))
    with pytest.raises(InvalidInput):
        router.reward(decision.id, value)
    assert standing(router) == 0.5


def test_a_reward_needs_a_known_decision_source_and_arm(store_url):
    with two_arms(store_url) as router, DecisionLog(store_url) as log:
        decision = router.choose("task", eligible=["good"], thread_id="chat")
        for giver in (router, log):
            for unknown in ("nope", "chat", "\0", "'; DROP TABLE bandit_rewards; --"):
                with pytest.raises(UnknownDecision, match="no decision"):
                    giver.reward(unknown, 1.0)
            with pytest.raises(InvalidInput, match=r"decision\.id"):
                giver.reward(decision, 1.0)
            with pytest.raises(InvalidInput, match="source"):
                giver.reward(decision.id, 1.0, source="silence")
            with pytest.raises(InvalidInput, match="'bad' did not run"):
                giver.reward(decision.id, 1.0, arm="bad")
        assert standing(router) is None


def test_a_reward_from_another_process_is_learned(store_url):
    with two_arms(store_url) as router:
        decision = router.choose("task")
        command = ["reward", decision.id, "true", "--store", store_url, "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "langgraph_bandit", *command], capture_output=True, check=True
        )
        assert json.loads(done.stdout)["reward"] == 1.0
        eventually(lambda: predictions(router)[decision.arm] > 0.6)


def test_a_reward_long_after_its_decision_left_memory_is_learned():
    router = two_arms()
    first = router.choose("task")
    for _ in range(4500):
        router.choose("task")
    router.flush()
    router.reward(first.id, 1.0)
    router.flush()
    assert predictions(router)[first.arm] == pytest.approx(2 / 3)


def test_the_command_scores_a_junit_report(tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text('<testsuite><testcase name="a"/><testcase name="b"/></testsuite>')
    with two_arms(None) as router:
        decision = router.choose("task")
        router.reward(decision.id, 0.0, source="outcome")
        assert (
            CliRunner().invoke(app, ["reward", decision.id, "--junit", str(report)]).exit_code == 0
        )
        assert standing(router) == 1.0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["7"], "from 0 to 1"), (["great"], "'great'"), ([], "either a value or --junit")],
)
def test_the_command_names_what_is_wrong(arguments, cause):
    with two_arms(None) as router:
        result = CliRunner().invoke(app, ["reward", router.choose("task").id, *arguments])
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("silence", "reward"), [("unknown", None), ("random", None), ("success", 1)]
)
def test_silence_counts_only_as_told_and_later_rewards_still_count(silence, reward, store_url):
    with two_arms(store_url, silence=silence, reward_window=timedelta(seconds=0.05)) as router:
        quiet = router.choose("task")
        time.sleep(0.06)
        router.flush()
        assert DecisionLog(router).decisions()[0].reward == reward
        router.reward(quiet.id, 0.0)
        router.flush()
        assert standing(router) == 0.0


def test_thumbs_down_alone_teach_if_silence_is_success():
    router = two_arms(silence="success", reward_window=timedelta(seconds=0.05), audit_rate=1.0)
    for _ in range(40):
        decision = router.choose("task")
        if decision.arm == "bad":
            router.reward(decision.id, False)
    time.sleep(0.06)
    router.flush()
    learned = predictions(router)
    assert learned["good"] > 0.8 > 0.2 > learned["bad"]


def test_a_failed_run_is_never_a_silent_success():
    router = two_arms(silence="success", reward_window=timedelta(seconds=1))
    router.finish(router.choose("task").id, error=OSError())
    router.choose("task")
    eventually(lambda: DecisionLog(router).decisions()[1].reward == 1.0)
    assert standing(router) is None


def test_the_log_and_the_command_do_not_load_langchain():
    script = "import sys, langgraph_bandit.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "langgraph_bandit.log" in loaded
    assert "langchain_core" not in loaded
