"""Greedy and soft NMS as sweeps in score order, each box meeting only its neighbours in the tree."""

import math
from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.memory import at, load, prefetch, store
from preshape.backends.cpu.kernels.ordering import score_key
from preshape.backends.cpu.kernels.tree import (
    box_in,
    lanes_within,
    leaf_overlaps,
    leaves_in_reach,
    prefetch_around,
)
from preshape.backends.cpu.kernels.vector import above, cleared, lowest_bit
from preshape.backends.cpu.sizes import FAN, FAN_BITS, INDEX_MASK
from preshape.plans.suppression import SMALLEST_NORMAL

_AHEAD = 8
_CACHED_BOXES = 30_000


def sweep(
    nodes: Buffer, levels: Input, slots: Buffer, groups: Input, spans: Buffer, queue: Buffer,
    stamps: Buffer, keys: Input, threshold: Any, over_smaller: bool, kept: Buffer,
) -> int:  # fmt: skip
    """Each kept box strikes out those it overlaps. A stamp is 1 while its box, or one in its leaf, stands."""
    for slot in range(len(stamps)):
        stamps[slot] = 1
    count = 0
    for rank in range(len(keys)):
        if len(keys) > _CACHED_BOXES and rank + 3 * _AHEAD < len(keys):  # each fetch needs the one before it
            prefetch(slots, at(keys, rank + 3 * _AHEAD) & INDEX_MASK)
            prefetch(stamps, at(slots, at(keys, rank + 2 * _AHEAD) & INDEX_MASK))
            slot = at(slots, at(keys, rank + _AHEAD) & INDEX_MASK)
            if at(stamps, slot):
                prefetch_around(nodes, levels, slot)
        index = at(keys, rank) & INDEX_MASK
        slot = at(slots, index)
        if not at(stamps, slot):
            continue
        if count == len(kept):
            break
        kept[count], stamps[slot] = index, 0
        count += 1
        group = at(groups, index) if len(groups) else 0
        box, first, last = box_in(nodes, slot), at(spans, 2 * group), at(spans, 2 * group + 1)
        start, stop = leaves_in_reach(
            nodes, levels, queue, stamps, 0, box, first, last, threshold, over_smaller
        )
        for position in range(start, stop):
            leaf = at(queue, position)
            struck = above(leaf_overlaps(nodes, leaf, box, over_smaller), threshold)
            standing = cleared(load(stamps, leaf * FAN, FAN), struck & lanes_within(leaf, first, last))
            store(stamps, leaf * FAN, standing)
            if len(levels) > 2:
                stamps[np.uint64(at(levels, 1) * FAN + leaf)] = above(standing, 0) != 0
    return count


def soft_sweep(
    nodes: Buffer, levels: Input, slots: Buffer, groups: Input, spans: Buffer, queue: Buffer,
    stamps: Buffer, met: Buffer, rivals: Buffer, overlaps: Buffer,
    waiting: Buffer, scores: Buffer, least_score: Any, decay: Any, kept: Buffer,
) -> int:  # fmt: skip
    """The best waiting box meets the selections that are new to it, newest first, and stays if unchanged.

    A stamp is the number of the latest selection at or below its slot. `waiting`, being sorted, is a heap.
    """
    count, size = 0, len(waiting)
    while size and count < len(kept):
        index = at(waiting, 0) & INDEX_MASK
        slot, since = at(slots, index), at(met, index)
        group = at(groups, index) if len(groups) else 0
        box, first, last = box_in(nodes, slot), at(spans, 2 * group), at(spans, 2 * group + 1)
        start, stop = leaves_in_reach(
            nodes, levels, queue, stamps, since, box, first, last, np.float32(0), False
        )
        found = 0
        for position in range(start, stop):
            leaf = at(queue, position)
            values = leaf_overlaps(nodes, leaf, box, False)
            lanes = (
                above(values, 0)
                & above(load(stamps, leaf * FAN, FAN), since)
                & lanes_within(leaf, first, last)
            )
            store(overlaps, leaf * FAN, values)
            while lanes:
                other = leaf * FAN + lowest_bit(lanes)
                rivals[found] = -at(stamps, other) << 32 | other
                found, lanes = found + 1, lanes & lanes - 1
        for position in range(found // 2 - 1, -1, -1):
            _sink(rivals, found, position, at(rivals, position))

        score = at(scores, index)
        while found and score >= least_score:
            overlap = at(overlaps, at(rivals, 0) & INDEX_MASK)
            score *= np.float32(math.exp(np.float64((decay * overlap) * overlap)))
            if abs(score) < SMALLEST_NORMAL:
                score *= np.float32(0)
            found -= 1
            _sink(rivals, found, 0, at(rivals, found))

        if score == at(scores, index):
            kept[count] = index
            count += 1
            for level in range(len(levels) - 1):
                stamps[at(levels, level) * FAN + (slot >> FAN_BITS * level)] = count
        elif score >= least_score:
            scores[index], met[index] = score, count
            _sink(waiting, size, 0, score_key(score, index))
            continue
        size -= 1
        _sink(waiting, size, 0, at(waiting, size))
    return count


@helper
def _sink(heap: Buffer, size: int, position: int, key: int) -> None:
    """Put `key` at `position` of a min-heap, and let it sink to its place."""
    while 2 * position + 1 < size:
        child = 2 * position + 1
        child += at(heap, min(child + 1, size - 1)) < at(heap, child)
        if key <= at(heap, child):
            break
        heap[position] = at(heap, child)
        position = child
    heap[position] = key
