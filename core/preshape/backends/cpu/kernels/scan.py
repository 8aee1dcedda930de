"""Greedy NMS of a thousand boxes or so, where sorting them and building a tree would take longer.

The boxes stay in the order given, in leaves as the tree has them. Each turn takes the best box that stands,
and tries it against every leaf.
"""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input, helper
from preshape.backends.cpu.kernels.memory import aligned, at, load, put, store
from preshape.backends.cpu.kernels.tree import box_in, leaf_overlaps, leaf_touches, put_box, sort_corners
from preshape.backends.cpu.kernels.vector import above, cleared, greatest, greatest_lane, lowest_bit, splat
from preshape.backends.cpu.sizes import FAN, FAN_BITS


def scanning(itemsize: int) -> Definition:
    real, whole = (np.float32, np.int32) if itemsize == 4 else (np.float64, np.int64)
    sign_bit, magnitude, gone = 8 * itemsize - 1, np.iinfo(whole).max, whole(np.iinfo(whole).min)

    def scan(
        boxes: Input, scores: Input, groups: Input, kept: Buffer, nodes: Buffer, scratch: Buffer, room: int,
        least_score: Any, threshold: Any, over_smaller: bool, sorts_corners: bool,
    ) -> int:  # fmt: skip
        """A key is an integer in the order of the scores, or `gone`. `best` has each leaf's greatest key."""
        nodes, keys = aligned(nodes), aligned(scratch)
        indices, classes, best, touched = room, 2 * room, 3 * room, 3 * room + room // FAN
        usable, count = True, 0
        for index in range(len(scores)):
            score = at(scores, index)
            usable &= score == score
            if score >= least_score:
                if count == room:
                    return -1
                bits: Any = real(score + real(0)).view(whole)  # adding 0 makes the two zeros one
                put(keys, count, bits ^ (bits >> sign_bit & magnitude))
                put(keys, indices + count, index)
                put(keys, classes + count, at(groups, index) if len(groups) else 0)
                put_box(nodes, count, boxes, index)
                count += 1
        for place in range(len(boxes)):
            usable &= abs(at(boxes, place)) < np.inf
        if not usable:
            return -1

        leaves = count + FAN - 1 >> FAN_BITS
        for slot in range(count, leaves * FAN):
            put(keys, slot, gone)
            put_box(nodes, slot, boxes, 0)
        for leaf in range(0, leaves, FAN):
            store(keys, best + leaf, splat(gone, FAN))
        for leaf in range(leaves):
            put(keys, best + leaf, greatest_lane(load(keys, leaf * FAN, FAN)))
            if sorts_corners:
                sort_corners(nodes, leaf)

        for number in range(len(kept)):
            tops = splat(gone, FAN)
            for leaf in range(0, leaves, FAN):
                tops = greatest(tops, load(keys, best + leaf, FAN))
            top = greatest_lane(tops)
            if top == gone:
                return number
            own = _first(keys, best, leaves, top)
            slot = own * FAN + lowest_bit(above(load(keys, own * FAN, FAN), top - 1))
            box, group = box_in(nodes, slot), at(keys, classes + slot)
            put(kept, number, at(keys, indices + slot))
            put(keys, slot, gone)

            # Listing the leaves first saves a branch for each, which could not be predicted.
            put(keys, touched, own)
            end = touched + 1
            for leaf in range(leaves):
                put(keys, end, leaf)
                end += leaf_touches(nodes, leaf, box) != 0
            for position in range(touched, end):
                leaf = at(keys, position)
                struck = above(leaf_overlaps(nodes, leaf, box, over_smaller), threshold)
                others = load(keys, classes + leaf * FAN, FAN)
                struck &= above(others, group - 1) & ~above(others, group)
                standing = cleared(load(keys, leaf * FAN, FAN) - gone, struck) + gone
                store(keys, leaf * FAN, standing)
                put(keys, best + leaf, greatest_lane(standing))
        return len(kept)

    return scan


@helper
def _first(keys: Buffer, best: int, leaves: int, top: Any) -> int:
    """The first leaf whose best key is `top`. Going through all, backwards, needs no branch."""
    first = 0
    for start in range(leaves - 1 & -FAN, -1, -FAN):
        lanes = above(load(keys, best + start, FAN), top - 1)
        first = start + lowest_bit(lanes | 1 << FAN) if lanes else first
    return first
