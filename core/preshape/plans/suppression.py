"""Each framework's NMS, reduced to thresholds in the boxes' own precision."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, option

SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
"""TensorFlow flushes anything smaller to zero. Soft NMS decays scores that far in a pile, and ties them."""


class Suppression(NamedTuple):
    """Best score first and the lower index first among equals, keep each box that no kept box suppresses.

    With intersection I and areas A and B, the overlap is `I / ((A + B) - I)`, or `I / min(A, B)`. Every
    operation is rounded to the boxes' dtype, with no fused multiply-add. Boxes that do not intersect, empty
    ones included, never suppress each other.
    """

    threshold: np.floating[Any]
    """A greater overlap suppresses."""
    least_score: np.floating[Any]
    """Boxes that score less are dropped first."""
    limit: int
    """The most boxes to keep."""
    over_smaller: bool
    sorts_corners: bool
    """Without it a flipped box intersects nothing."""


class Maxima(NamedTuple):
    """The columns of a table of scores that pass a threshold, with the greatest of each and its first row."""

    columns: NDArray[np.int64]
    values: NDArray[np.float32]
    rows: NDArray[np.int64]


@functools.lru_cache(64)
def plan_suppression(
    threshold: float, score_threshold: float | None, limit: int, metric: str, like: str, precision: str
) -> Suppression:
    real = np.dtype(precision).type
    cut = real(threshold)
    # torchvision compares with a float64 threshold, which is the same as rounding that down.
    if like == "torch" and float(cut) > threshold:
        cut = np.nextafter(cut, real(0))
    with np.errstate(over="ignore"):
        floor = real(-math.inf if score_threshold is None else score_threshold)
        # TensorFlow's test is strict even at its default of minus infinity; torchvision has no test.
        least = floor if like == "torch" and score_threshold is None else np.nextafter(floor, real(math.inf))
    return Suppression(cut, least, 0 if floor == math.inf else limit, metric == "ios", like == "tf")


def unusable_box(index: int) -> ArgumentError:
    return ArgumentError(
        f"the box at index {index} has a coordinate that is not finite in this {option('precision')}"
    )


def unusable_score(index: int) -> ArgumentError:
    return ArgumentError(f"the score at index {index} is NaN")
