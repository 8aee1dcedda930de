"""Greedy merging by its definition: each kept box against the rest of its group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import convert, refuse_unusable
from preshape.backends.numpy.suppress import overlaps_with, split_by_group
from preshape.plans.merging import Merging


def merge(
    boxes: NDArray[np.float64], scores: NDArray[np.float64], groups: NDArray[np.int32] | None, plan: Merging
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]:
    rounded, ranked = rank_boxes(boxes, scores, plan)
    corners, claiming = np.ascontiguousarray(rounded.T), plan.claiming
    grown, merged_into = boxes.copy(), np.full(len(boxes), -1, np.int32)
    for rest in [ranked] if groups is None else split_by_group(ranked, groups):
        while len(rest) > 1:
            best, rest = rest[0], rest[1:]
            merged_into[best] = best
            claimed = overlaps_with(corners[:, best], corners.take(rest, 1), claiming) > claiming.threshold
            box = grown[best]
            for index, other in zip(rest[claimed], boxes[rest[claimed]], strict=True):
                if overlaps_with(box, other[:, None], claiming)[0] >= plan.threshold:
                    merged_into[index] = best
                    np.copyto(box[:2], other[:2], where=other[:2] < box[:2])
                    np.copyto(box[2:], other[2:], where=other[2:] > box[2:])
            rest = rest[~claimed]
        merged_into[rest] = rest
    kept = ranked[merged_into[ranked] == ranked]
    return grown[kept], kept.astype(np.int32), merged_into


def rank_boxes(
    boxes: NDArray[np.float64], scores: NDArray[np.float64], plan: Merging
) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """The boxes that decide the claims, and their indices from first to last. Refuses unusable ones."""
    rounded, values = convert(boxes, np.dtype(np.float32)), convert(scores, np.dtype(np.float32))
    refuse_unusable(rounded, values)
    # One quick sort by score and x1 settles nearly all; `lexsort` is ten times slower.
    keys = (_sortable(-values) << 32) + _sortable(rounded[:, 0])
    ranked = np.argsort(keys)
    if (repeats := np.diff(keys[ranked]) == 0).any():
        tied = np.append(repeats, False) | np.append(False, repeats)
        some = ranked[tied]
        ranked[tied] = some[np.lexsort((some, *rounded[some].T[:0:-1], keys[some]))]
    if plan.claims_all:
        rounded[:] = 0, 0, 1, 1
    return rounded, ranked


def _sortable(values: NDArray[np.float32]) -> NDArray[Any]:
    """Integers of 32 bits, held in 64, in the order of the floats. Adding 0 makes the two zeros one."""
    bits = (values + np.float32(0)).view(np.int32)
    return np.asarray(bits ^ (bits >> 31 & 0x7FFFFFFF), np.int64)
