"""The contract between the engine and a policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from langgraph_bandit.arrays import Floats, Mask, State
from langgraph_bandit.settings import Constraint


@dataclass(frozen=True)
class Problem:
    """What a policy is started for. Every array over arms follows the order of `arms`.

    Attributes:
        arms: The arms' names.
        size: The length of a task's features.
        text_size: The first `text_size` features are the text's unit vector, or zeros if there
            is none. The rest are the user's extra features, mostly zeros.
        descriptions: For each arm, its description's unit vector, or zeros.
        examples: For each arm, its example tasks' unit vectors as rows. There may be none.
        draws: How many arms are drawn for a task.
        constraints: The router's. Their prices arrive as penalties, so few policies need them.
        wording: Each arm's description as written, where they are known.
    """

    arms: tuple[str, ...]
    size: int
    text_size: int
    descriptions: Floats
    examples: tuple[Floats, ...]
    draws: int = 1
    constraints: tuple[Constraint, ...] = ()
    wording: tuple[str, ...] = ()


class Prediction(NamedTuple):
    """Each arm's expected reward on one task, and the standard deviation of that estimate."""

    mean: Floats
    sd: Floats


class Request(NamedTuple):
    """One task to route. A policy must not change these arrays.

    Attributes:
        features: The task's features.
        eligible: The arms that may run. At least one is.
        penalties: What each arm costs in units of reward. Subtract it from the arm's score.
        pending: How many of each arm's recent decisions still have no reward.
        step: How many tasks were routed before this one.
        prediction: What the policy's own `predict` returned for these features.
    """

    features: Floats
    eligible: Mask
    penalties: Floats
    pending: Floats
    step: int
    prediction: Prediction | None


class Feedback(NamedTuple):
    """The reward of one past decision.

    Attributes:
        id: The decision's id.
        step: The decision's `Request.step`. Rewards arrive late and in any order.
        features: The task's features.
        arm: The position of the arm that answered.
        reward: From 0 to 1.
        propensity: The chance that this arm ran and was judged.
        weight: 1, or less for an earlier version of the arm, whose evidence is only a prior.
    """

    id: str
    step: int
    features: Floats
    arm: int
    reward: float
    propensity: float = 1.0
    weight: float = 1.0


class SubsetFeedback(NamedTuple):
    """The reward of one past decision that ran several arms.

    Attributes:
        id: The decision's id.
        step: The decision's `Request.step`.
        features: The task's features.
        draws: The positions of the drawn arms, with repeats.
        distribution: The distribution that each was drawn from.
        reward: The reward of the whole set, from 0 to 1.
        scores: If members were scored, a row of dimensions for each of `draws`; `reward` is then
            their sum-max. A reward for the set itself is a feedback of its own.
        judge_rate: The chance that the task was judged.
        penalties: The decision's `Request.penalties`.
        costs: Each arm's expected USD at the decision, NaN if unknown.
        prediction: Each arm's predicted reward at the decision, if one was logged.
    """

    id: str
    step: int
    features: Floats
    draws: tuple[int, ...]
    distribution: Floats
    reward: float
    scores: Floats | None = None
    judge_rate: float = 1.0
    penalties: Floats | None = None
    costs: Floats | None = None
    prediction: Floats | None = None


class Policy(ABC):
    """Turns rewards into a distribution over arms.

    A policy never draws and keeps no clock. Its state depends only on the sequence of feedback,
    not on how that was cut into batches, so all workers and a rebuild from the log agree.
    The engine works on a deep copy of the object that the user passed.
    """

    concurrent: ClassVar[bool] = False
    """Whether `predict` and `distribution` may be called while another thread is learning."""

    @abstractmethod
    def start(self, problem: Problem) -> None:
        """Begin with nothing learned. Called once, before any other method."""

    @abstractmethod
    def distribution(self, request: Request) -> Floats:
        """Each arm's probability: 0 where ineligible, summing to 1. Changes no state."""

    @abstractmethod
    def learn(self, batch: Sequence[Feedback]) -> None:
        """Take in rewards, in order."""

    @abstractmethod
    def state(self) -> State:
        """All that was learned, as arrays of numbers or strings."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take back what `state` gave, after `start` with the same problem."""

    def predict(self, features: Floats) -> Prediction | None:
        """Optional. Predictions are logged, explain decisions and narrow the report's intervals."""
        return None

    def unlearn(self, batch: Sequence[Feedback]) -> None:
        """Optional. Take back feedback that was learned earlier.

        Without it, or whenever it raises `NotImplementedError`, a corrected reward makes the
        router rebuild the policy from the log.
        """
        raise NotImplementedError


class SubsetPolicy(Policy):
    """A policy that can serve `draws=` above 1, where its distribution is that of one draw.

    The audit then counts towards the exploration that the policy plans: a distribution that
    gives every eligible arm its part of the audit is used as it is.
    """

    @abstractmethod
    def learn_subsets(self, batch: Sequence[SubsetFeedback]) -> None:
        """Take in the rewards of sets, in order."""

    def unlearn_subsets(self, batch: Sequence[SubsetFeedback]) -> None:
        """Optional, like `unlearn`."""
        raise NotImplementedError
