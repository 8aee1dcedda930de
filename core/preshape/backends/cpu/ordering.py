"""Two orders of the boxes for NMS: by score, and by group, size and place.

Each is a list of 64-bit keys with the box's index in the low bits, which NumPy sorts with vector code.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import INDEX_MASK, PLACE_BITS
from preshape.backends.host import refuse_unusable
from preshape.plans.suppression import Suppression

_CROWD = 512


def by_score(boxes: NDArray[Any], scores: NDArray[Any], plan: Suppression) -> NDArray[np.int64]:
    """The keys of the boxes that score enough, not yet sorted. Refuses unusable boxes and scores."""
    keys = np.empty(len(scores), np.int64)
    count = kernel_for("ordering.score_keys", dtype=scores.dtype)(boxes, scores, plan.least_score, keys)
    if count < 0:
        refuse_unusable(boxes, scores)
    return keys[:count]


def sort_by_score(keys: NDArray[np.int64], scores: NDArray[Any]) -> NDArray[np.int64]:
    if scores.dtype == np.float32:
        keys.sort()
        return keys
    return keys[np.argsort(-scores[keys & INDEX_MASK], kind="stable")]


def by_place(
    boxes: NDArray[Any], groups: NDArray[np.int32], keys: NDArray[np.int64]
) -> tuple[NDArray[np.int64], int]:
    """Keys that bring together boxes of one group and of like size and place, and the mask of their index."""
    index_bits = (len(boxes) // 4).bit_length()
    place_bits = min(63 - index_bits - (int(groups.max()).bit_length() if len(groups) else 0), PLACE_BITS)
    kernel, scales = kernel_for("ordering.place_keys", dtype=boxes.dtype), np.empty(32)
    placed = keys & INDEX_MASK
    pending = [placed]
    while pending:
        part = pending.pop()
        kernel(boxes, groups, part, index_bits, place_bits, scales)
        part.sort()
        # Far outliers squeeze the rest into a few cells. Those are ordered again, within their own extent.
        if len(part) > 4 * _CROWD and part[0] >> index_bits != part[-1] >> index_bits:
            cells = part[::_CROWD] >> index_bits
            for cell in dict.fromkeys(cells[1:][cells[1:] == cells[:-1]].tolist()):
                start, stop = np.searchsorted(
                    part, [(cell << index_bits) - 1, (cell + 1 << index_bits) - 1], "right"
                )
                pending.append(part[start:stop])
    return placed, (1 << index_bits) - 1
