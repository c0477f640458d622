"""Tells a follow-up, which stays with the conversation's agent, from a change of topic.

The rule is a logistic regression over the turn's wording. With the default encoder it also reads
the turn's vector and its cosine to the thread's topic, whose scales differ for other encoders.
`python -m benchmarks.fit_follow_ups` fits the weights.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.features.featurizer import Featurizer, bounded
from langgraph_bandit.features.wording import signs

WEIGHTS_FILE = "follow_up_weights.json"
ANY_ENCODER = "any"


@dataclass(frozen=True)
class _Rule:
    signs: dict[str, float]
    vector: Floats
    cosine: float
    usual_cosine: float
    """Stands in when the thread's topic is unknown."""


@cache
def _rules() -> dict[str, _Rule]:
    fitted = json.loads(files("langgraph_bandit.features").joinpath(WEIGHTS_FILE).read_bytes())
    return {
        encoder: _Rule(**{**rule, "vector": np.array(rule["vector"], dtype=np.float32)})
        for encoder, rule in fitted.items()
    }


class FollowUps:
    """Keeps no state and calls no encoder, so every worker gives the same answer."""

    def __init__(self, featurizer: Featurizer) -> None:
        rules = _rules()
        self._rule = rules.get(featurizer.id, rules[ANY_ENCODER])

    def stays(self, text: str | None, features: Floats, topic: Floats | None) -> bool:
        """Whether a turn depends on the conversation so far, as one without text does.

        Args:
            text: The new turn.
            features: Its features.
            topic: The features of the thread's last turn that was routed afresh, if known.
        """
        text = bounded(text)
        if not text:
            return True
        rule = self._rule
        odds = sum(rule.signs.get(sign, 0.0) * value for sign, value in signs(text).items())
        if size := len(rule.vector):
            vector = features[:size]
            cosine = rule.usual_cosine
            if topic is not None and topic[:size].any():
                cosine = float(vector @ topic[:size])
            odds += float(vector @ rule.vector + rule.cosine * cosine)
        return odds > 0
