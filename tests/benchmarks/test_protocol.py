"""The harness is fair: contenders learn only what the protocol tells them, and when it does."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import drift, ours, protocol
from benchmarks.common import Setup, mean_and_margin
from benchmarks.peers import BarePolicy, Peer
from benchmarks.protocol import OURS, play, trace
from benchmarks.skyline import headline, skyline
from benchmarks.streams import ENCODER, Lineup, Stream
from benchmarks.variations import VARIATIONS
from langgraph_bandit.replay.table import Table


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path, tmp_path, tmp_path, seeds=2)


def specialists(tasks=240):
    """Three undescribed arms, each solving the tasks of its topic, at costs of 1, 2 and 3."""
    scores = np.eye(3)[np.random.default_rng(0).choice(3, tasks, p=[0.25, 0.25, 0.5])]
    costs = np.tile([1.0, 2.0, 3.0], (tasks, 1))
    texts = tuple(f"topic {topic}" for topic in scores.argmax(axis=1))
    table = Table("toy", ("a", "b", "c"), ("",) * 3, texts, scores, costs, costs * np.nan)
    features = np.pad(scores, ((0, 0), (0, ENCODER.size - 3))).astype(np.float32)
    return Stream(table, features, scores)


class Recorder:
    def __init__(self):
        self.lessons = []

    def offer(self, lineup):
        pass

    def choose(self, step):
        self.step = step
        return 1, step

    def learn(self, ticket, reward):
        self.lessons.append((ticket, self.step, reward))


def test_a_contender_gets_its_own_arms_reward_after_the_delay():
    stream = specialists(25)
    rewards = stream.rewards.copy()
    rewards[2] = np.nan
    recorder = Recorder()
    play(recorder, replace(stream, rewards=rewards))
    assert recorder.lessons == [(task, task + 20, rewards[task, 1]) for task in (0, 1, 3, 4)]


@pytest.mark.parametrize("name", [OURS, "LinUCB, alpha 0.3", "VW"])
def test_contenders_learn_from_the_rewards_and_are_scored_on_the_truth(setup, name):
    stream = specialists()
    assert trace(setup, name, stream).scores[-80:].mean() > 0.8
    lied_to = replace(stream, rewards=1 - stream.rewards)
    assert trace(setup, name, lied_to).scores[-80:].mean() < 0.2


def test_our_engine_is_not_told_of_missing_rewards():
    stream = specialists()
    silent = replace(stream, rewards=stream.rewards * np.nan)
    assert ours.replay(silent).tolist() == ours.replay(replace(stream, delay=1000)).tolist()


@pytest.mark.parametrize("name", [OURS, "Nearest description", "Beta Thompson"])
def test_only_offered_arms_run(setup, name):
    lineup = Lineup(np.array([True, True, False]), [1, 2, 1])
    ran = trace(setup, name, replace(specialists(120), lineups={60: lineup})).ran
    assert ran[:60, 2].any()
    assert not ran[60:, 2].any()


def test_a_cached_run_is_not_reused_when_the_stream_or_the_peer_changes(setup, monkeypatch):
    def fresh_and_cached(policy, stream):
        monkeypatch.setitem(protocol._RIVALS, "peer", Peer(lambda s: BarePolicy(policy, s)))
        cached = trace(setup, "peer", stream).ran.argmax(axis=1)
        return play(BarePolicy(policy, stream), stream).tolist(), cached.tolist()

    stream = specialists()
    late_change = np.vstack([stream.rewards[:150], 1 - stream.rewards[150:]])
    for policy, changed in [
        ("ucb1", stream),
        ("exp3ix", stream),
        ("ucb1", replace(stream, delay=5)),
        ("ucb1", replace(stream, rewards=late_change)),
    ]:
        fresh, cached = fresh_and_cached(policy, changed)
        assert cached == fresh


def test_the_skyline_reads_the_task_and_keeps_to_a_budget(setup):
    stream = specialists()
    assert skyline(setup, stream) == 1
    assert skyline(setup, replace(stream, budget=1.0)) == pytest.approx(stream.rewards[:, 0].mean())


def test_the_skyline_gains_nothing_from_luck(setup):
    rng = np.random.default_rng(0)
    stream = specialists(600)
    noise = rng.normal(size=stream.features.shape) / np.sqrt(ENCODER.text_size)
    assert skyline(setup, replace(stream, features=noise)) < 0.56


def test_the_headline_is_a_floored_geometric_mean_with_an_ordinary_interval():
    assert headline(np.array([[0.2, 0.2], [-0.1, 0.0]])) == "0.020 ± 0.000"
    one_table = np.array([[0.1, 0.25, 0.2, 0.13]])
    assert headline(one_table) == mean_and_margin(one_table[0])


@pytest.mark.parametrize("label", VARIATIONS)
def test_variations_keep_a_stream_consistent(label):
    stream = VARIATIONS[label](specialists(), np.random.default_rng(0)).shuffled(1)
    table = stream.table
    assert stream.rewards.shape == table.scores.shape == table.costs.shape
    assert table.scores.shape == (len(stream.features), len(table.descriptions))


def test_only_the_best_arm_turns_bad_and_only_for_a_while():
    stream = specialists(3000)
    changed = drift.turns_bad(stream).table.scores != stream.table.scores
    tasks, arms = np.nonzero(changed)
    assert set(arms) == {2}
    assert drift.CHANGE <= tasks.min() < tasks.max() < drift.RECOVERY
