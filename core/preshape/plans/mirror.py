"""What lies outside an axis: its mirror image, or a constant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.tables import FILL, Selection

MODES = ("reflect", "symmetric")
TABLE_BYTES_PER_POSITION = 40
"""The memory that `extended` needs, at its peak, for each position outside the axis."""


def widest_mirror(n: int, mode: str) -> int:
    """TensorFlow's limit: one mirror image, of which reflect leaves out the edge."""
    return max(n - (mode == "reflect"), 0)


def mirror_indices(positions: NDArray[Any], n: int, mode: str) -> NDArray[np.int64]:
    """The element seen at each position, to any depth: reflect is `cb[abc]ba`, symmetric `ba[abc]cb`."""
    period = max(2 * n - 2, 1) if mode == "reflect" else 2 * n
    phase = positions % period
    return np.asarray(np.where(phase < n, phase, period - phase - (mode == "symmetric")))


def extended(n: int, start: int, stop: int, edge: str) -> Selection:
    """The positions `start .. stop - 1` of an axis of length `n`. `edge` is "constant" or a mode."""

    def outside(positions: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.full_like(positions, FILL) if edge == "constant" else mirror_indices(positions, n, edge)

    first, last = (min(max(position, 0), n) for position in (start, stop))
    head, tail = np.arange(start, min(stop, 0)), np.arange(max(start, n), stop)
    return Selection(outside(head), first, last - first, outside(tail))
