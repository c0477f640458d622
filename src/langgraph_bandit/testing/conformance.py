"""What the router expects of a policy, as checks that anyone can run on their own."""

import io
import itertools
from collections.abc import Callable

import numpy as np

from langgraph_bandit.policies import Policy
from langgraph_bandit.testing.toy_problem import BEST, MEANS, ToyProblem, require

Setting = str | Policy
_ARMS = len(MEANS)


def gives_valid_probabilities(policy: Setting, draws: int = 1) -> None:
    """From the first decision on, also with one arm, no text, or rewards that never vary."""
    for means in (MEANS, [0.5], [0.0, 0.0], [1.0, 1.0]):
        toy = ToyProblem(policy, draws, means)
        toy.probe()
        toy.play(60)
        toy.probe()


def shares_ties(policy: Setting, draws: int = 1) -> None:
    """Arms that nothing tells apart get equal chances, so their order does not matter."""
    chances = ToyProblem(policy, draws).probe()
    require(np.ptp(chances) < 0.01, f"identical arms got {chances[0]}")


def honours_eligibility(policy: Setting, draws: int = 1) -> None:
    """An ineligible arm gets nothing, even the favourite and whatever the others' penalties."""
    for toy in (ToyProblem(policy, draws), _played(policy, draws)):
        for eligible in np.array(list(itertools.product([False, True], repeat=_ARMS)))[1:]:
            toy.probe(eligible)
            toy.probe(eligible, penalties=1000.0 * eligible)


def honours_penalties(policy: Setting, draws: int = 1) -> None:
    """A large penalty takes the traffic off the best arm. Equal penalties change nothing."""
    toy = ToyProblem(policy, draws)
    toy.play(300)
    share = toy.probe(penalties=10.0 * (np.arange(_ARMS) == BEST))[:, BEST].mean()
    require(share < 0.1, f"an arm with a penalty of 10 still got {share:.0%}")
    unmoved = np.allclose(toy.probe(penalties=np.full(_ARMS, 2.0)), toy.probe(), atol=1e-4)
    require(unmoved, "the same penalty on every arm changed the distribution")


def spreads_a_burst(policy: Setting, draws: int = 1) -> None:
    """While little is known, 200 tasks with no reward yet do not all go to one arm."""
    toy = ToyProblem(policy, draws)
    toy.learn([toy.feedback([arm] * draws, 0.6 if arm == 0 else 0.5) for arm in range(_ARMS)])
    share = toy.play(200, longest_delay=10**9).max()
    require(share < 0.8, f"one arm got {share:.0%} of them: count `pending`, or randomise")


def learns_an_easy_problem(policy: Setting, draws: int = 1) -> None:
    """An arm that is far better than the others comes to get most of the traffic."""
    _require_learning(ToyProblem(policy, draws), longest_delay=0)


def learns_from_late_rewards(policy: Setting, draws: int = 1) -> None:
    """The same when rewards come up to 100 tasks late and out of order."""
    _require_learning(ToyProblem(policy, draws), longest_delay=100)


def honours_weights(policy: Setting, draws: int = 1) -> None:
    """Many rewards of little weight, from arms' earlier versions, yield to a few full ones."""
    if draws > 1:
        return  # The rewards of sets carry no weight.
    toy = ToyProblem(policy, draws)
    arms = list(range(_ARMS))
    toy.learn([toy.feedback([arm], float(arm == 0))._replace(weight=0.02) for arm in arms * 200])
    toy.learn([toy.feedback([arm], float(arm == BEST)) for arm in arms * 40])
    chances = toy.probe().mean(axis=0)
    require(chances[BEST] > chances[0], f"the light rewards prevailed: {chances}")


def ignores_batch_boundaries(policy: Setting, draws: int = 1) -> None:
    """Workers read the log in batches of any size, and must agree."""
    played = _played(policy, draws)
    singly, in_batches = ToyProblem(policy, draws), ToyProblem(policy, draws)
    for feedback in played.history:
        singly.learn([feedback])
    for start, end in itertools.pairwise([0, 0, 1, 8, 75, len(played.history)]):
        in_batches.learn(played.history[start:end])
    singly.step = played.step
    _require_alike(singly, in_batches, "learning in batches")


def rebuilds_from_the_log(policy: Setting, draws: int = 1) -> None:
    """The rewards alone make the state: routing a task leaves no trace in it."""
    live, rebuilt = _played(policy, draws), ToyProblem(policy, draws)
    rebuilt.learn(live.history)
    _require_alike(live, rebuilt, "a rebuild from the same rewards")


def survives_a_reopen(policy: Setting, draws: int = 1) -> None:
    """The state goes through a file without pickling, and nothing is lost."""
    for live in (ToyProblem(policy, draws), _played(policy, draws)):
        file = io.BytesIO()
        np.savez(file, **live.policy.state())  # type: ignore[arg-type]
        file.seek(0)
        reopened = ToyProblem(policy, draws)
        with np.load(file, allow_pickle=False) as saved:
            reopened.policy.restore(dict(saved))
        _require_alike(live, reopened, "`state` and `restore`")


def unlearns_if_it_offers_to(policy: Setting, draws: int = 1) -> None:
    """After wrong rewards are taken back, it acts nearly as if it had never seen them."""
    misled = _played(policy, draws)
    clean = ToyProblem(policy, draws)
    wrong = [misled.feedback([arm] * draws, float(arm != BEST)) for arm in [0, BEST] * 100]
    later = [misled.feedback([arm] * draws, MEANS[arm]) for arm in [*range(_ARMS)] * 5]
    misled.learn([*wrong, *later])
    try:
        misled.unlearn(wrong)
    except NotImplementedError:
        return
    clean.learn([*misled.history, *later])
    clean.step = misled.step
    gap = np.abs(misled.behaviour() - clean.behaviour()).mean()
    require(gap < 0.03, f"its probabilities and predictions are off by {gap:.2f} on average")


POLICY_CHECKS: tuple[Callable[[Setting, int], None], ...] = (
    gives_valid_probabilities,
    shares_ties,
    honours_eligibility,
    honours_penalties,
    honours_weights,
    spreads_a_burst,
    learns_an_easy_problem,
    learns_from_late_rewards,
    ignores_batch_boundaries,
    rebuilds_from_the_log,
    survives_a_reopen,
    unlearns_if_it_offers_to,
)
"""Each is called as `check(policy, draws)`, and raises if the policy fails it."""


def check_policy(policy: Setting, draws: int = 1) -> None:
    """Run every check on copies of a policy, and raise an AssertionError that lists the failures.

    Args:
        policy: What you would pass as `policy=`.
        draws: Above 1, a `SubsetPolicy` is checked on sets of that many draws.
    """
    failures: dict[str, Exception] = {}
    for check in POLICY_CHECKS:
        try:
            check(policy, draws)
        except Exception as error:
            failures[check.__name__] = error
    if failures:
        lines = [f"- {name}: {type(error).__name__}: {error}" for name, error in failures.items()]
        raise AssertionError("\n".join([f"{policy!r} fails:", *lines])) from ExceptionGroup(
            "The failed checks", list(failures.values())
        )


def _played(policy: Setting, draws: int) -> ToyProblem:
    toy = ToyProblem(policy, draws)
    toy.play(150, longest_delay=20)
    return toy


def _require_learning(toy: ToyProblem, longest_delay: int) -> None:
    toy.play(600, longest_delay)
    share = toy.play(200, longest_delay)[BEST]
    require(share > 0.6, f"the best arm got only {share:.0%} after 600 tasks")


def _require_alike(original: ToyProblem, other: ToyProblem, cause: str) -> None:
    """They act alike now, and also after more rewards, which shows up hidden differences."""
    for when in ("at once", "after further rewards"):
        other.step = original.step
        alike = np.allclose(original.behaviour(), other.behaviour(), atol=1e-4)
        require(alike, f"{cause} gave other probabilities or predictions {when}")
        original.history.clear()
        original.play(60, longest_delay=5)
        for feedback in original.history:
            other.learn([feedback])
