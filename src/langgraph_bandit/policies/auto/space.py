"""Reduces a task's features to the few directions along which the tasks seen so far differ.

This drops much of an encoder's noise, and makes the models' cost and priors independent of the
encoder's size and scale.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from langgraph_bandit.arrays import Floats

_DIRECTIONS = 80
_FAMILY_DIRECTIONS = 16
_SAMPLE = 768
_EXTRAS_SCALE = 0.6
_PAD = 1e-5


class Tasks(NamedTuple):
    """One task or rows of them, as the models see them.

    Attributes:
        point: A vector of nearly unit length, for telling which tasks are alike.
        family: The extra features, then the text's leading coordinates.
        closeness: How much nearer the text is to each arm's profile than to the others',
            and last to nobody's.
    """

    point: Floats
    family: Floats
    closeness: Floats


class Space(NamedTuple):
    """An affine map from features to coordinates: the extras', the text's, then closeness.

    Attributes:
        extras: How many coordinates are extra features. None are, until a task has had some.
        owners: How many are closeness.
    """

    matrix: Floats
    centre: Floats
    text_size: int
    extras: int
    owners: int

    def locate(self, features: Floats) -> Tasks:
        features = features.astype(np.float32, copy=False)
        centred = features - self.centre
        # A task without text sits at the centre, not opposite to the average task. One
        # coordinate is enough to rule that out for a dense encoder.
        first = features[..., 0]
        if np.count_nonzero(first) < first.size:
            text = np.s_[..., : self.text_size]
            centred[text] *= features[text].any(axis=-1, keepdims=True)
        mapped = centred.dot(self.matrix)
        place = mapped[..., : -self.owners]
        length = ((np.vecdot(place, place) + 0.01) ** 0.5)[..., None]
        # A task far from all seen ones is drawn in, since slopes do not hold out there.
        family = place[..., : self.extras + _FAMILY_DIRECTIONS] / np.maximum(length, 1)
        return Tasks(place / length, family, mapped[..., -self.owners :])


def fit_space(features: Floats, profiles: Floats) -> Space:
    """The space of an even sample of `features`, with closeness to each row of `profiles`."""
    owners, text_size = profiles.shape
    sample = features[:: -1 - len(features) // _SAMPLE].astype(np.float32)
    texts = sample[sample[:, :text_size].any(axis=1), :text_size]
    centre = np.concatenate([_centre(texts), _centre(sample[:, text_size:])])
    texts -= centre[:text_size]
    # Encoders differ in how far apart they put texts. One imagined task keeps the ratio finite.
    scale = min(np.sqrt((len(texts) + 1) / (np.vdot(texts, texts) + 1)), 3)
    for_text = scale * np.column_stack([_directions(texts), profiles.T])

    extras = len(centre) - text_size if features[:, text_size:].any() else 0
    matrix = np.zeros((len(centre), extras + for_text.shape[1]), np.float32)
    matrix[:text_size, extras:] = for_text
    np.fill_diagonal(matrix[text_size:, :extras], _EXTRAS_SCALE)
    return Space(matrix, centre, text_size, extras, owners)


def _centre(rows: Floats) -> Floats:
    """The mean, held back while there are few rows so that the first task is not mapped to 0."""
    centre: Floats = rows.sum(axis=0) / np.float32(len(rows) + 4)
    return centre


def _directions(rows: Floats) -> Floats:
    """The leading principal directions as columns, by a randomised sketch if there are many."""
    size = rows.shape[1]
    basis: Floats = np.eye(size, dtype=np.float32) if size <= _DIRECTIONS else _probes(size)
    if size > _DIRECTIONS:
        sketch = rows.T @ (rows @ (rows.T @ (rows @ basis)))
        # The probes fill the directions that too few rows leave open.
        basis = _orthonormal(sketch / (np.linalg.norm(sketch) + 1e-9) + _PAD * basis)
    inside = rows @ basis
    directions: Floats = basis @ np.linalg.eigh(inside.T @ inside).eigenvectors[:, ::-1]
    return directions


def _orthonormal(columns: Floats) -> Floats:
    """By Cholesky, which is several times faster than `qr` at this size."""
    precise = columns.astype(np.float64)
    factor = np.linalg.cholesky(precise.T @ precise)
    return (precise @ np.linalg.inv(factor).T).astype(np.float32)


@lru_cache(maxsize=8)
def _probes(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((size, _DIRECTIONS), dtype=np.float32)
