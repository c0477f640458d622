"""Every shipped policy passes the suite, and every check catches the fault that it is for."""

import numpy as np
import pytest

from langgraph_bandit.policies import POLICY_NAMES, UCB1, Prediction
from langgraph_bandit.testing import conformance


@pytest.mark.parametrize(
    ("name", "draws"), [*((name, 1) for name in POLICY_NAMES), ("auto", 2), ("omd", 2)]
)
def test_shipped_policies_conform(name, draws):
    conformance.check_policy(name, draws)


def ignoring(**fields):
    """UCB1 that sees these values in place of parts of the request."""

    class Ignoring(UCB1):
        def distribution(self, request):
            blanks = {k: np.full_like(getattr(request, k), v) for k, v in fields.items()}
            return super().distribution(request._replace(**blanks))

    return Ignoring()


class Unnormalised(UCB1):
    def distribution(self, request):
        return 2 * super().distribution(request)


class ChangesTheRequest(UCB1):
    def distribution(self, request):
        request.penalties[:] += 1
        return super().distribution(request)


class PredictsNaN(UCB1):
    def predict(self, features):
        return Prediction(self.sums * np.nan, self.counts)


class FirstOfTies(UCB1):
    def distribution(self, request):
        return np.eye(len(self.counts))[super().distribution(request).argmax()]


class Unweighted(UCB1):
    def add(self, feedback, weight):
        super().add(feedback, np.sign(weight))


class LearnsLosses(UCB1):
    def add(self, feedback, weight):
        super().add(feedback._replace(reward=1 - feedback.reward), weight)


class CreditsItsLatestChoice(UCB1):
    latest = 0

    def distribution(self, request):
        self.latest = int(np.random.default_rng(request.step).choice(4, p=self.mixed(request)))
        return np.eye(4)[self.latest]

    def mixed(self, request):
        return 0.8 * super().distribution(request) + 0.05

    def add(self, feedback, weight):
        super().add(feedback._replace(arm=self.latest), weight)


class DecaysEachBatch(UCB1):
    def learn(self, batch):
        self.counts *= 0.99
        self.sums *= 0.99
        super().learn(batch)


class CountsRequests(UCB1):
    def distribution(self, request):
        chances = super().distribution(request)
        self.counts += 0.01 * chances
        return chances


class SavesOnlyWhatShows(UCB1):
    """Its learning rate depends on a counter that `state` leaves out."""

    seen = 0

    def add(self, feedback, weight):
        self.seen += 1
        super().add(feedback, weight / self.seen**0.5)


class Pickles(UCB1):
    def state(self):
        return {**super().state(), "notes": np.array({"a": 1})}


class PretendsToUnlearn(UCB1):
    def unlearn(self, batch):
        pass


FAULTS = [
    (conformance.gives_valid_probabilities, Unnormalised(), "not a distribution"),
    (conformance.gives_valid_probabilities, ChangesTheRequest(), "changed the request"),
    (conformance.gives_valid_probabilities, PredictsNaN(), "not a finite mean"),
    (conformance.shares_ties, FirstOfTies(), "identical arms"),
    (conformance.honours_eligibility, ignoring(eligible=True), "eligible"),
    (conformance.honours_penalties, ignoring(penalties=0), "penalty of 10"),
    (conformance.honours_weights, Unweighted(), "light rewards"),
    (conformance.spreads_a_burst, ignoring(pending=0), "one arm got 100%"),
    (conformance.learns_an_easy_problem, LearnsLosses(), "best arm got only"),
    (conformance.learns_from_late_rewards, CreditsItsLatestChoice(), "best arm got only"),
    (conformance.ignores_batch_boundaries, DecaysEachBatch(), "in batches"),
    (conformance.rebuilds_from_the_log, CountsRequests(), "a rebuild"),
    (conformance.survives_a_reopen, SavesOnlyWhatShows(), "after further rewards"),
    (conformance.survives_a_reopen, Pickles(), "allow_pickle"),
    (conformance.unlearns_if_it_offers_to, PretendsToUnlearn(), "off by"),
]


@pytest.mark.parametrize(("check", "policy", "message"), FAULTS)
def test_each_fault_is_caught(check, policy, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        check(policy)


def test_every_check_has_a_fault_to_catch():
    assert {check for check, _, _ in FAULTS} == set(conformance.POLICY_CHECKS)


def test_the_late_check_catches_what_the_prompt_one_cannot():
    conformance.learns_an_easy_problem(CreditsItsLatestChoice())


def test_all_failures_are_listed_together():
    with pytest.raises(AssertionError, match=r"(?s)honours_penalties.*spreads_a_burst"):
        conformance.check_policy(ignoring(penalties=0, pending=0))
