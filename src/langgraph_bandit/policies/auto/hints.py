"""What the arms' descriptions and examples suggest, before any reward."""

import re

import numpy as np

from langgraph_bandit.arrays import Floats
from langgraph_bandit.policies.auto.memory import Entry
from langgraph_bandit.policies.base import Problem

_MOST_EXAMPLES = 512

_STRONG = re.compile(
    r"\b(strong(er|est)?|large(r|st)?|big(ger|gest)?|powerful|capable|frontier|flagship|premium"
    r"|top|best|advanced|expensive|costly|state-of-the-art|high-end|smart(er|est)|senior"
    r"|hard(er|est)?|difficult|complex|demanding|challenging|tough(er|est)?)\b"
)
_WEAK = re.compile(
    r"\b(weak(er|est)?|small(er|est)?|tiny|mini|compact|light(weight|est)|cheap(er|est)?|low-cost"
    r"|inexpensive|budget|fast(er|est)?|efficient|old(er|est)?|legacy|junior"
    r"|eas(y|ier|iest)|simple(r|st)?|routine|basic|trivial)\b"
)
_DENIAL = re.compile(r"(\b(not|no|never|less|without|avoid|except|cannot|poor|bad)\b|n't)[^.,;:]*")


def billing(problem: Problem) -> Floats:
    """How strong each arm's description says it is, from -1 to 1, and 0 if it does not say."""
    texts = [_DENIAL.sub("", text.lower()) for text in problem.wording or [""] * len(problem.arms)]
    balance = [len(_STRONG.findall(text)) - len(_WEAK.findall(text)) for text in texts]
    ranks: Floats = np.tanh(np.array(balance) / 2)
    return ranks


def profiles(problem: Problem) -> Floats:
    """For each arm, the direction that sets its description and examples apart from the rest.

    A last row of zeros stands for nobody, who owns the tasks that no arm is good at.
    """
    summed = problem.descriptions.astype(np.float64)
    for arm, own in enumerate(problem.examples):
        summed[arm] += own.sum(axis=0)
    units = summed / np.linalg.norm(summed, axis=1, keepdims=True).clip(min=1e-9)
    apart = units - units.mean(axis=0)
    # Scaling undoes an encoder's habit of putting all texts close together. The floor keeps
    # descriptions that really are alike from being told apart.
    spread = np.sqrt(np.square(apart).sum() / max(len(apart) - 1, 1))
    return np.pad(apart / max(spread, 0.4), [(0, 1), (0, 0)])


def examples(problem: Problem) -> list[Entry]:
    """Example tasks as successes of their arms. Of very many, the rest count in `profiles` only."""
    each = _MOST_EXAMPLES // len(problem.arms)
    no_extras = (0, problem.size - problem.text_size)
    return [
        Entry(key=-1, step=-1, arm=arm, reward=1.0, weight=1.0, features=np.pad(text, no_extras))
        for arm, own in enumerate(problem.examples)
        for text in own[:each]
    ]
