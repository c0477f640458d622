"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
State: TypeAlias = dict[str, NDArray[Any]]
"""Learned state as plain arrays, which are saved without pickling."""
