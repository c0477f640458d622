"""Tells a follow-up, which stays with the conversation's agent, from a change of topic."""

from langgraph_bandit.arrays import Floats
from langgraph_bandit.features.featurizer import Featurizer, bounded


class FollowUps:
    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer

    def stays(
        self,
        text: str | None,
        features: Floats,
        previous_features: Floats | None,
        prediction: Floats | None,
        previous_arm: int,
    ) -> bool:
        """Whether this turn is too short to route, or close to the thread's topic."""
        if len(bounded(text).split()) <= 4:
            return True
        size = self._featurizer.text_size
        return previous_features is not None and features[:size] @ previous_features[:size] > 0.4
