"""The default policy on made-up tasks: noisy copies of a few topics' vectors."""

import threading
from collections import deque

import numpy as np
import pytest

from langgraph_bandit.policies.auto import Auto
from langgraph_bandit.policies.auto.memory import CAPACITY
from langgraph_bandit.policies.base import Feedback, Problem, Request
from tests.support import predictions, teach, two_arms

EXTRAS = 8


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class World:
    """`rates[topic, arm]` is the chance of success. Arm i may be described by topic `about[i]`."""

    def __init__(self, rates, *, about=None, wording=(), examples=0, size=48, shared=0.0, seed=0):
        self.rates = np.array(rates, dtype=float, ndmin=2)
        topics, self.arms = self.rates.shape
        self.rng = np.random.default_rng(seed)
        self.size, self.shared = size, shared * unit(self.rng.normal(size=size))
        self.topics = unit(self.rng.normal(size=(topics + 1, size)))
        descriptions = np.zeros((self.arms, size))
        if about is not None:
            descriptions = unit(self.topics[about] + self.shared)
        self.problem = Problem(
            arms=tuple(f"arm {arm}" for arm in range(self.arms)),
            size=size + EXTRAS,
            text_size=size,
            descriptions=descriptions,
            examples=tuple(
                np.reshape([self.task(arm)[:size] for _ in range(examples)], (-1, size))
                for arm in range(self.arms)
            ),
            wording=wording,
        )
        self.policy = self.fresh_policy()
        self.step, self.pending, self.in_flight = 0, np.zeros(self.arms), deque()

    def fresh_policy(self):
        policy = Auto()
        policy.start(self.problem)
        return policy

    def task(self, topic):
        """Topic -1 is one that `play` never draws."""
        text = self.topics[topic] + 0.7 * unit(self.rng.normal(size=self.size)) + self.shared
        return np.pad(unit(text), (0, EXTRAS)).astype(np.float32)

    def chances(self, features, penalties=0.0):
        everyone, penalties = np.ones(self.arms, bool), np.zeros(self.arms) + penalties
        request = Request(features, everyone, penalties, self.pending, self.step, None)
        return self.policy.distribution(request)

    def feedback(self, topic, arm, reward=None, features=None):
        self.step += 1
        features = self.task(topic) if features is None else features
        reward = self.rng.random() < self.rates[topic, arm] if reward is None else reward
        return Feedback(f"task {self.step}", self.step - 1, features, arm, float(reward))

    def play(self, tasks, *, delay=10, penalties=0.0):
        """Route with a 2% audit. Gives the mean expected reward and each arm's share."""
        earned, shares = 0.0, np.zeros(self.arms)
        for topic in self.rng.integers(len(self.rates), size=tasks):
            features = self.task(topic)
            chances = 0.98 * self.chances(features, penalties) + 0.02 / self.arms
            arm = self.rng.choice(self.arms, p=chances)
            self.in_flight.append(self.feedback(topic, arm, features=features))
            self.pending[arm] += 1
            while len(self.in_flight) > delay:
                self.pending[self.in_flight[0].arm] -= 1
                self.policy.learn([self.in_flight.popleft()])
            earned += chances @ self.rates[topic]
            shares += chances
        return earned / tasks, shares / tasks

    def settle(self, tasks, **options):
        self.play(tasks, **options)
        return self.play(200, **options)

    def means(self, policy=None):
        """The predictions for each topic's own vector."""
        centres = np.pad(unit(self.topics[:-1] + self.shared), [(0, 0), (0, EXTRAS)])
        return np.array([(policy or self.policy).predict(centre).mean for centre in centres])


def specialists(count, own=1.0, other=0.0):
    return other + (own - other) * np.eye(count)


@pytest.mark.parametrize("hint", [{"about": [0, 1, 2, 3]}, {"examples": 3}])
def test_descriptions_or_examples_route_before_any_reward(hint):
    earned, _ = World(specialists(4), **hint).play(15, delay=100)
    assert earned > 0.9


@pytest.mark.parametrize("about", [None, [0, 1, 2, 3], [1, 2, 3, 0]])
def test_learns_specialists_with_no_true_or_misleading_descriptions(about):
    earned, _ = World(specialists(4), about=about).settle(400)
    assert earned > 0.93


@pytest.mark.parametrize(("size", "shared"), [(4, 0), (48, 3), (1024, 0)])
def test_learns_with_tiny_crowded_or_long_embeddings(size, shared):
    world = World(specialists(2), size=size, shared=shared)
    world.topics[:2] = np.eye(2, size)
    assert world.settle(150)[0] > 0.93


def test_learns_specialists_from_noisy_rewards():
    earned, _ = World(specialists(4, own=0.8, other=0.3)).settle(1000)
    assert earned > 0.74


def test_a_generalist_gets_only_what_no_specialist_does_better():
    rates = np.c_[specialists(4, own=0.95, other=0.1)[:, :3], np.full(4, 0.65)]
    world = World(rates, about=[0, 1, 2, -1])
    world.play(1000)
    assert world.means().argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_tasks_that_no_arm_can_do_leave_the_others_alone():
    world = World(specialists(8)[:, :2], about=[0, 1])
    world.play(800)
    assert world.means() == pytest.approx(world.rates, abs=0.2)


def test_finds_the_tasks_that_a_cheap_arm_can_do():
    world = World([[1, 1], [0, 1]])
    world.task = [world.task(0), world.task(1)].__getitem__
    earned, shares = world.settle(150, delay=0, penalties=np.array([0, 0.2]))
    assert earned > 0.95
    assert shares[0] > 0.4


@pytest.mark.parametrize("size", [1, 2, 80, 81, 96])
def test_identical_tasks_are_learned_at_any_size(size):
    world = World([0.2, 0.9], size=size)
    world.task = [world.task(0)].__getitem__
    assert world.settle(150)[1][1] > 0.85


def test_learns_fifty_specialists():
    earned, _ = World(specialists(50), about=list(range(50))).settle(300)
    assert earned > 0.9


def test_ignores_the_text_where_it_does_not_matter():
    world = World(np.tile([0.5, 0.8, 0.55, 0.3], (6, 1)), about=[0, 1, 2, 3])
    assert world.settle(600)[1][1] > 0.9


@pytest.mark.parametrize("with_text", [False, True])
def test_learns_from_extra_features(with_text):
    world = World(specialists(3, own=0.9, other=0.3))
    text = world.task
    world.task = lambda tenant: with_text * text(-1) + np.eye(48 + EXTRAS)[48 + tenant]
    assert world.settle(400)[0] > 0.85


@pytest.mark.parametrize(
    ("wording", "favourite"),
    [
        (("Small, cheap model.", "Strong model for hard questions."), 1),
        (("A model.", "Not for hard or complex questions, but fast."), 0),
    ],
)
def test_an_arm_described_as_stronger_is_tried_first(wording, favourite):
    world = World([0.5, 0.5], wording=wording)
    assert world.chances(world.task(0))[favourite] > 0.8


def test_rewards_overrule_a_boastful_description():
    world = World([0.5, 0.8], wording=("Strong frontier model.", "Small, cheap model."))
    assert world.settle(400)[1][1] > 0.9


def test_a_burst_is_spread_even_when_one_arm_is_described_as_stronger():
    world = World([0.5, 0.5], wording=("Strong frontier model.", "Small, cheap model."))
    assert world.play(200, delay=200)[1][1] > 0.1


def test_finds_the_best_arm_after_penalties():
    world = World([0.9, 0.75, 0.4])
    assert world.settle(600, penalties=np.array([0.4, 0.05, 0]))[1][1] > 0.9


def test_an_unlucky_start_is_not_final():
    world = World([0.6, 0.85])
    world.policy.learn([world.feedback(0, 1, reward=0) for _ in range(6)])
    assert world.settle(1500)[1][1] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_leaves_an_arm_that_turns_bad_and_returns_when_it_recovers(seed):
    world = World([0.85, 0.65, 0.5], seed=seed)
    assert world.settle(1000)[1][0] > 0.9
    world.rates[0, 0] = 0.25
    assert world.settle(100)[1][0] < 0.2
    world.play(300)
    world.rates[0, 0] = 0.85
    assert world.settle(600)[1][0] > 0.7


def test_a_broken_specialist_loses_its_tasks_to_a_generalist():
    world = World(np.c_[specialists(2, own=0.95, other=0.05), [0.6, 0.6]], about=[0, 1, -1])
    assert world.settle(800)[1][0] > 0.4
    world.rates[0, 0] = 0.05
    _, shares = world.settle(200)
    assert shares[0] < 0.1
    assert shares[1] > 0.4


def test_follows_specialists_that_swap_their_topics():
    world = World(specialists(3), about=[0, 1, 2])
    world.play(800)
    world.rates = world.rates[[1, 0, 2]]
    assert world.settle(600)[0] > 0.85


def test_a_batch_of_complaints_about_old_tasks_is_no_change():
    world = World([0.7])
    history = [world.feedback(0, 0) for _ in range(700)]
    failures = [item for item in history if not item.reward]
    late = {item.id: item for item in failures[::4]}
    world.policy.learn([*(item for item in history if item.id not in late), *late.values()])
    assert world.means()[0, 0] == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize("rates", [specialists(3, 0.85, 0.2), np.tile([0.3, 0.5, 0.8], (3, 1))])
def test_predictions_are_calibrated_and_know_their_error(rates):
    world = World(rates)
    unsure = world.policy.predict(world.task(0)).sd
    world.policy.learn([world.feedback(step % 3, step // 3 % 3) for step in range(1500)])
    found = [world.policy.predict(world.task(step % 3)) for step in range(150)]
    errors = np.array([one.mean - rates[step % 3] for step, one in enumerate(found)])
    sds = np.array([one.sd for one in found])
    assert np.abs(errors).mean() < 0.07
    assert np.mean(np.abs(errors) < 3 * sds) > 0.85
    assert sds.mean() < unsure.mean() / 2


@pytest.mark.parametrize("probe", ["new topic", "opposite", "no text"])
@pytest.mark.parametrize("identical", [False, True])
def test_an_unfamiliar_task_falls_back_to_the_arms_records(probe, identical):
    world = World([1.0, 0.0])
    seen = world.task(0)
    rewards = [world.feedback(0, n % 2, features=seen if identical else None) for n in range(30)]
    world.policy.learn(rewards)
    features = {"new topic": world.task(-1), "opposite": -seen, "no text": 0 * seen}[probe]
    good, bad = world.policy.predict(features).mean
    assert good > 0.75
    assert bad < 0.25


def test_a_description_still_wins_a_topic_that_has_not_come_up():
    world = World(specialists(2), about=[0, 1])
    world.policy.learn([world.feedback(0, 0) for _ in range(40)])
    assert world.chances(world.task(1))[1] > 0.8


def test_a_router_responds_to_its_first_rewards():
    with two_arms(policy="auto", seed=0) as router:
        teach(router, tasks=10)
        found = predictions(router, "nothing like the rest")
    assert found["good"] > found["bad"] + 0.3


@pytest.mark.parametrize("count", [6, 600])
def test_corrected_rewards_replace_the_wrong_ones(count):
    world = World(specialists(3))
    right = [world.feedback(step % 3, step // 3 % 3) for step in range(count)]
    wrong = [item._replace(reward=1 - item.reward) for item in right]
    world.policy.learn(wrong)
    for old, new in zip(wrong, right, strict=True):
        world.policy.unlearn([old])
        world.policy.learn([new])
    clean = world.fresh_policy()
    clean.learn(right)
    assert world.means() == pytest.approx(world.means(clean), abs=0.1)


def test_taking_back_a_run_of_failures_undoes_the_change_they_showed():
    world = World([0.9, 0.6])
    world.policy.learn([world.feedback(0, step % 2) for step in range(1000)])
    probe = world.task(0)
    before = world.policy.predict(probe)
    failures = [world.feedback(0, 0, reward=0) for _ in range(64)]
    world.policy.learn(failures)
    assert world.means()[0, 0] < 0.3
    world.policy.unlearn(failures)
    after = world.policy.predict(probe)
    assert after.mean == pytest.approx(before.mean, abs=0.06)
    assert after.sd[0] < 2 * before.sd[0]


@pytest.fixture(scope="module")
def long_run():
    """Two memories' worth of rewards. Arm 2 had only the first hundred."""
    world = World([0.8, 0.5, 0.1], size=8)
    arms = [2] * 100 + [0, 1] * CAPACITY
    history = [world.feedback(0, arm) for arm in arms]
    world.policy.learn(history)
    return world, history


def reopened(world):
    policy = world.fresh_policy()
    policy.restore(world.policy.state())
    return policy


def test_memory_is_bounded_and_keeps_a_seldom_used_arm(long_run):
    world, _ = long_run
    assert max(len(array) for array in world.policy.state().values() if array.ndim) <= CAPACITY
    assert world.means()[0] == pytest.approx([0.8, 0.5, 0.1], abs=0.12)


def test_correcting_a_forgotten_reward_changes_nothing(long_run):
    world, history = long_run
    policy = reopened(world)
    for old in history[100:600]:
        policy.unlearn([old])
        policy.learn([old._replace(reward=0.0)])
    assert np.array_equal(world.means(policy), world.means())


def test_state_is_exact_across_reopening_and_batch_sizes(long_run):
    world, history = long_run
    resumed = world.fresh_policy()
    for start in range(0, len(history), 1777):
        state, resumed = resumed.state(), world.fresh_policy()
        resumed.restore(state)
        for item in history[start : start + 1777]:
            resumed.learn([item])
    np.testing.assert_equal(resumed.state(), world.policy.state())


def test_routes_while_another_thread_learns():
    world = World(specialists(3))
    history = [world.feedback(step % 3, step // 3 % 3) for step in range(900)]

    def learn_and_correct():
        world.policy.learn(history)
        world.policy.unlearn(history[:200])

    learner = threading.Thread(target=learn_and_correct)
    learner.start()
    while learner.is_alive():
        assert world.chances(history[0].features).sum() == pytest.approx(1)
    assert world.means().argmax(axis=1).tolist() == [0, 1, 2]
