"""Fits the weights that tell follow-ups from changes of topic, and writes them into the package.

Run `python -m benchmarks.fit_follow_ups TABLES` after a change to `features/wording.py` or to
`data/conversations_fit.txt`. It reads nothing that `benchmarks.conversations` measures on.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from scipy import optimize, sparse, special

from benchmarks.turns import (
    DESK_TABLES,
    REPLY_INTENTS,
    TEST_ROWS,
    Turn,
    after_another_desk,
    after_any,
    utterances,
    written,
)
from langgraph_bandit.arrays import Floats
from langgraph_bandit.features import Featurizer, follow_up
from langgraph_bandit.features.wording import signs

LEAD_INS = (
    *("ok thanks. ", "great, ", "also, ", "thanks! now ", "and ", "no, ", "actually ", "yes. "),
    *("got it. one more thing: ", "perfect, that worked. ", "different question: ", "ok "),
)
PENALTY = 1 / 2000
RAREST_SIGN = 3
# A larger scale is a weaker penalty on those weights.
VECTOR_SCALE, COSINE_SCALE = 3.0, 5.0


class Kind(NamedTuple):
    turns: Sequence[Turn]
    stays: bool
    share: float
    """Its weight in the loss, however many turns it has."""


def kinds(tables: Path) -> list[Kind]:
    rng = np.random.default_rng(0)
    generic, on_topic, openings = written("fit")
    desks = [utterances(tables / f"{name}.parquet", TEST_ROWS) for name in DESK_TABLES]
    pool = [utterance for desk in desks for utterance in desk]
    changes = [after_another_desk([u for u in desk if u.is_request], desk, rng) for desk in desks]
    written_changes = after_another_desk(openings, openings, rng)
    plain = [turn for turns in (*changes, written_changes) for turn in turns[:300]]
    led_in = [Turn(t.opening, lead + t.text) for t, lead in zip(plain, cycle(LEAD_INS))]
    replies = [utterance.text for utterance in pool if utterance.group in REPLY_INTENTS]
    return [
        Kind(after_any(generic, pool, rng), True, 0.37),
        Kind(on_topic, True, 0.14),
        Kind(after_any(replies, pool, rng), True, 0.06),
        *(Kind(turns, False, 0.17) for turns in changes),
        Kind([turn for turns in changes for turn in turns if turn.is_short], False, 0.08),
        Kind(written_changes, False, 0.12),
        Kind(led_in, False, 0.1),
    ]


def logistic_regression(design: sparse.csr_array, stays: Floats, shares: Floats) -> Floats:
    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights
        value = shares @ (np.logaddexp(0, odds) - stays * odds) + PENALTY / 2 * weights @ weights
        return value, design.T @ (shares * (special.expit(odds) - stays)) + PENALTY * weights

    return optimize.minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x


def fit(tables: Path) -> None:
    groups = kinds(tables)
    turns = [turn for kind in groups for turn in kind.turns]
    sizes = [len(kind.turns) for kind in groups]
    stays = np.repeat([float(kind.stays) for kind in groups], sizes)
    shares = np.repeat([kind.share / len(kind.turns) for kind in groups], sizes)

    read = [signs(turn.text) for turn in turns]
    counts = Counter(name for found in read for name in found)
    names = sorted(name for name, count in counts.items() if count >= RAREST_SIGN)
    wording = sparse.csr_array([[float(found.get(name, 0)) for name in names] for found in read])

    featurizer = Featurizer()
    encode = cache(lambda text: featurizer.features(text)[: featurizer.text_size])
    vectors = np.array([encode(turn.text) for turn in turns])
    cosines = np.array([encode(turn.text) @ encode(turn.opening) for turn in turns])

    def rule(*meaning: Floats) -> dict[str, Any]:
        weights = logistic_regression(sparse.hstack([wording, *meaning]).tocsr(), stays, shares)
        of_signs, of_cosine, of_vector = np.split(weights, [len(names), len(names) + 1])
        return {
            "signs": {n: w for n, w in zip(names, of_signs.round(2).tolist(), strict=True) if w},
            "vector": (of_vector * VECTOR_SCALE).round(2).tolist(),
            "cosine": round(float(of_cosine.sum() * COSINE_SCALE), 2),
            "usual_cosine": round(float(np.average(cosines, weights=shares)), 2),
        }

    rules = {
        follow_up.ANY_ENCODER: rule(),
        featurizer.id: rule(cosines[:, None] * COSINE_SCALE, vectors * VECTOR_SCALE),
    }
    target = Path(follow_up.__file__).with_name(follow_up.WEIGHTS_FILE)
    target.write_text(json.dumps(rules) + "\n", encoding="utf-8")
    print(f"Fitted to {len(turns):,} turns; wrote {target}")


if __name__ == "__main__":
    typer.run(fit)
