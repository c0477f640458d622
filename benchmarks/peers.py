"""The routers that we are compared with. All get the same vectors, and none pays for an audit."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, Protocol

import numpy as np

from benchmarks.streams import Lineup, Stream, embed_descriptions
from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies import Feedback, LinUCB, Policy, Problem, Request, make_policy

# ParetoBandit ships its principal components pickled by an earlier scikit-learn.
warnings.filterwarnings("ignore", "Trying to unpickle estimator PCA")


class Contender(Protocol):
    def offer(self, lineup: Lineup) -> None: ...

    def choose(self, step: int) -> tuple[int, Any]:
        """An arm, and whatever `learn` needs to know of the decision."""

    def learn(self, ticket: Any, reward: float) -> None: ...


class NearestDescription:
    """What a router without rewards does."""

    def __init__(self, stream: Stream) -> None:
        self._cosines = stream.vectors @ embed_descriptions(stream.table.descriptions).T
        self._rng = np.random.default_rng([stream.seed, 2])

    def offer(self, lineup: Lineup) -> None:
        self._offered = lineup.offered

    def choose(self, step: int) -> tuple[int, None]:
        cosines = np.where(self._offered, self._cosines[step], -np.inf)
        return int(self._rng.choice(np.flatnonzero(cosines == cosines.max()))), None

    def learn(self, ticket: None, reward: float) -> None:
        pass


class BarePolicy:
    """A textbook policy or Vowpal Wabbit, with nothing of our engine around it."""

    def __init__(self, setting: str | Policy, stream: Stream) -> None:
        self._vectors = stream.vectors
        self._zeros: Floats = np.zeros(len(stream.table.arms))
        self._rng = np.random.default_rng([stream.seed, 2])
        size, descriptions = self._vectors.shape[1], embed_descriptions(stream.table.descriptions)
        self._policy = make_policy(setting)
        self._policy.start(Problem(stream.table.arms, size, size, descriptions, ()))

    def offer(self, lineup: Lineup) -> None:
        self._offered = lineup.offered

    def choose(self, step: int) -> tuple[int, Feedback]:
        vector = self._vectors[step]
        request = Request(vector, self._offered, self._zeros, self._zeros, step, None)
        chances = self._policy.distribution(request)
        arm = int(chances.cumsum().searchsorted(self._rng.random(), side="right"))
        return arm, Feedback("", step, vector, arm, 0.0, float(chances[arm]))

    def learn(self, ticket: Feedback, reward: float) -> None:
        self._policy.learn([ticket._replace(reward=reward)])


class NegativeCostVW(BarePolicy):
    """Vowpal Wabbit with the usual cost, minus the reward.

    The `vw` policy uses one minus the reward, under which an untried arm looks perfect.
    """

    def __init__(self, stream: Stream) -> None:
        super().__init__("vw", stream)

    def learn(self, ticket: Feedback, reward: float) -> None:
        super().learn(ticket, reward + 1)


class ParetoBandit:
    """ParetoBandit from a cold start, on its own 25 principal components of our vectors.

    It prices by the token, on a scale from 0.1 to 100 USD a million, while tables price by the
    task. So prices are scaled to give the dearest arm `top_price`. Only its pacer reads them.
    """

    def __init__(self, stream: Stream, top_price: float = 100) -> None:
        from pareto_bandit import BanditRouter, FeatureService
        from pareto_bandit.budget_pacer import BudgetPacer
        from pareto_bandit.config import DEFAULT_PCA_PATH

        self._table, vectors = stream.table, stream.vectors
        hints = np.nan_to_num(stream.table.costs.mean(axis=0), nan=1.0)
        prices = top_price * hints / hints.max()
        self._router = BanditRouter.create(
            {
                arm: {"input_cost_per_m": price, "output_cost_per_m": price}
                for arm, price in zip(stream.table.arms, prices.tolist(), strict=True)
            },
            priors="none",
            cost_penalty=0,
            bandit_seed=stream.seed,
            budget_pacer=stream.budget and BudgetPacer(stream.budget),
            feature_service=FeatureService(
                custom_encoder=lambda step: vectors[int(step)],
                embedding_dim=vectors.shape[1],
                pca_path=DEFAULT_PCA_PATH,
            ),
        )

    def offer(self, lineup: Lineup) -> None:
        for arm, offered in zip(self._table.arms, lineup.offered, strict=True):
            self._router.registry[arm]["scores"] = {"offered": float(offered)}

    def choose(self, step: int) -> tuple[int, str]:
        name, log = self._router.route(str(step), quality_floor={"offered": 1.0})
        arm = self._table.arms.index(name)
        # Its pacer reads the cost from here, where it has only put an estimate.
        log.cost_usd = float(self._table.costs[step, arm])
        return arm, log.request_id

    def learn(self, ticket: str, reward: float) -> None:
        self._router.process_feedback(ticket, reward)


class Peer(NamedTuple):
    build: Callable[[Stream], Contender]
    reads_descriptions: bool = False
    package: str = "numpy"

    @property
    def version(self) -> str:
        return version(self.package)


PEERS = {
    "Nearest description": Peer(NearestDescription, reads_descriptions=True),
    "Beta Thompson": Peer(lambda stream: BarePolicy("thompson", stream)),
    "LinUCB, alpha 1": Peer(lambda stream: BarePolicy(LinUCB(alpha=1), stream)),
    "LinUCB, alpha 0.3": Peer(lambda stream: BarePolicy(LinUCB(alpha=0.3), stream)),
    "ParetoBandit": Peer(ParetoBandit, package="paretobandit"),
    "VW": Peer(NegativeCostVW, package="vowpalwabbit"),
    "VW with descriptions": Peer(NegativeCostVW, True, "vowpalwabbit"),
    "Optimistic VW": Peer(lambda stream: BarePolicy("vw", stream), True, "vowpalwabbit"),
}
PACERS = {
    "ParetoBandit": PEERS["ParetoBandit"],
    "ParetoBandit, low prices": Peer(partial(ParetoBandit, top_price=2), package="paretobandit"),
}
