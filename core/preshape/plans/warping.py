"""Tables that read an array at any scale and offset, between pixel centres."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.plans.tables import FILL, Real, Selection, Taps, make_taps

# A centre that lies exactly on an edge must not fall short of it by the rounding of a scale.
_SLACK = 1e-7


class Sampling(NamedTuple):
    """Where the outputs along one axis lie on an array."""

    size: int
    """Of the output."""
    start: int
    """The first output that lies on the picture."""
    centers: NDArray[np.float64]
    """For each output that does, in the array's pixels."""
    first: int
    last: int
    """The array's pixels that hold some of the picture. Past them the edge is repeated, as in torch."""

    def nearest(self) -> Selection:
        indices = np.full(self.size, FILL)
        picks = np.floor(self.centers + _SLACK).clip(self.first, self.last)
        indices[self.start : self.start + len(picks)] = picks
        return Selection.of(indices)

    def bilinear(self, real: Real) -> Taps:
        positions = (self.centers - 0.5).clip(self.first, self.last)
        before = np.floor(positions + _SLACK)
        fraction = positions - before
        # An output that lies on a pixel has one tap: a weight of 0 would spread a neighbour's NaN.
        is_between = fraction > _SLACK
        weights = np.stack([1 - fraction * is_between, fraction], 1).astype(real)
        return make_taps(self.last + 1, before[:, None] + (0, 1), weights, 1 + is_between)


def plan_sampling(
    length: int, side: int, size: int, scale: float, offset: float, picture: tuple[float, float]
) -> Sampling:
    """An array of `length` covers an input of `side`, which moves by `scale` and `offset` onto `size`.

    `picture` is where the input's picture starts and stops. The rest is border, and is never read.
    """
    low, high = max(picture[0], 0), min(picture[1], side)
    centers = (np.arange(size) + 0.5 - offset) / scale
    inside = (centers + _SLACK >= low) & (centers + _SLACK < high)
    ratio = length / side
    first, last = math.floor(low * ratio + _SLACK), math.ceil(high * ratio - _SLACK) - 1
    return Sampling(size, int(inside.argmax()), centers[inside] * ratio, first, max(first, last))
