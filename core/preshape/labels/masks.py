"""Move and unite masks as runs, never as pixels, so that the work follows the object and not the picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.detections.formats import rounded
from preshape.io.detections.shapes import Mask
from preshape.machine import require_memory
from preshape.plans.geometry import Size

_MEMORY_PER_STRIP = 80


def area_of(mask: Mask) -> int:
    return int((mask.stops - mask.starts).sum())


def strips_of(mask: Mask) -> NDArray[np.float64]:
    """(N, 4): the mask as boxes that are one pixel wide."""
    height = mask.size[0]
    starts, stops = mask.starts[mask.stops > mask.starts], mask.stops[mask.stops > mask.starts]
    runs, x = _ranges(starts // height, (stops - 1) // height + 1)
    top, bottom = np.maximum(starts[runs] - x * height, 0), np.minimum(stops[runs] - x * height, height)
    return np.stack([x, top, x + 1, bottom], axis=1, dtype=np.float64)


def mask_of(strips: NDArray[np.float64], size: Size) -> Mask:
    """The pixels whose centres these boxes hold: for a mask's moved strips, nearest-neighbour resizing."""
    left, top, right, bottom = np.ceil(rounded(strips.clip(0, size[::-1] * 2) - 0.5)).astype(np.int64).T
    owners, x = _ranges(left, right)
    return _in_order(size, x * size[0] + top[owners], x * size[0] + bottom[owners])


def unite_masks(group: Sequence[Mask]) -> Mask:
    """They must be of one size."""
    starts, stops = zip(*((mask.starts, mask.stops) for mask in group), strict=True)
    return _in_order(group[0].size, np.concatenate(starts), np.concatenate(stops))


def _ranges(starts: NDArray[Any], stops: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Every number of every range, and before them the position of the range that each is from."""
    lengths = stops - starts
    require_memory(int(lengths.sum()) * _MEMORY_PER_STRIP, "moving a mask")
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) - (lengths.cumsum() - stops)[owners]


def _in_order(size: Size, starts: NDArray[Any], stops: NDArray[Any]) -> Mask:
    """Sorts the runs, drops the empty ones, and joins those that touch."""
    starts, stops = np.sort(starts[stops > starts]), np.sort(stops[stops > starts])
    is_gap = np.ones(len(starts) + 1, bool)
    is_gap[1:-1] = starts[1:] > stops[:-1]
    return Mask(size, starts[is_gap[:-1]], stops[is_gap[1:]])
