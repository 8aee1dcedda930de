"""Greedy merging as one sweep in rank order, each kept box meeting only its neighbours in the tree."""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.memory import at, load, store
from preshape.backends.cpu.kernels.tree import box_in, lanes_within, leaf_overlaps, leaves_in_reach
from preshape.backends.cpu.kernels.vector import above, cleared, lowest_bit
from preshape.backends.cpu.sizes import FAN


def sweep(
    nodes: Buffer, levels: Input, slots: Buffer, groups: Input, spans: Buffer, queue: Buffer,
    stamps: Buffer, owners: Buffer, ranked: Input, boxes: Input,
    claim_above: Any, grow_from: Any, over_smaller: bool, grown: Buffer, kept: Buffer, merged_into: Buffer,
) -> int:  # fmt: skip
    """A free box claims its neighbours; a claimed one joins its owner when its own turn comes.

    A stamp is 1 while its box, or one in its leaf, is free. `owners` holds a row of `grown` for each slot.
    """
    count = 0
    for rank in range(len(ranked)):
        index = at(ranked, rank)
        slot = at(slots, index)
        if not at(stamps, slot):
            owner = at(owners, slot)
            joins = _grow(grown, owner, _row(boxes, index), grow_from, over_smaller)
            merged_into[np.uint32(index)] = at(kept, owner) if joins else -1
            continue
        kept[count], merged_into[index], stamps[slot] = index, index, 0
        for corner in range(4):
            grown[4 * count + corner] = at(boxes, 4 * index + corner)
        group = at(groups, index) if len(groups) else 0
        box, first, last = box_in(nodes, slot), at(spans, 2 * group), at(spans, 2 * group + 1)
        start, stop = leaves_in_reach(
            nodes, levels, queue, stamps, 0, box, first, last, claim_above, over_smaller
        )
        for position in range(start, stop):
            leaf = at(queue, position)
            free = load(stamps, leaf * FAN, FAN)
            claimed = above(leaf_overlaps(nodes, leaf, box, over_smaller), claim_above)
            claimed &= above(free, 0) & lanes_within(leaf, first, last)
            free = cleared(free, claimed)
            store(stamps, leaf * FAN, free)
            if len(levels) > 2:
                stamps[np.uint64(at(levels, 1) * FAN + leaf)] = above(free, 0) != 0
            while claimed:
                owners[np.uint64(leaf * FAN + lowest_bit(claimed))] = count
                claimed &= claimed - 1
        count += 1
    return count


@helper
def _row(boxes: Buffer, row: int) -> tuple[Any, Any, Any, Any]:
    return at(boxes, 4 * row), at(boxes, 4 * row + 1), at(boxes, 4 * row + 2), at(boxes, 4 * row + 3)


@helper
def _grow(grown: Buffer, row: int, other: Any, threshold: Any, over_smaller: bool) -> bool:
    (left, top, right, bottom), (x1, y1, x2, y2) = _row(grown, row), other
    shared = max(min(right, x2) - max(left, x1), 0.0) * max(min(bottom, y2) - max(top, y1), 0.0)
    area, other_area = (right - left) * (bottom - top), (x2 - x1) * (y2 - y1)
    if shared / (min(area, other_area) if over_smaller else (area + other_area) - shared) >= threshold:
        to: Any = np.uint32(row) * 4
        grown[to], grown[to + 1] = x1 if x1 < left else left, y1 if y1 < top else top
        grown[to + 2], grown[to + 3] = x2 if x2 > right else right, y2 if y2 > bottom else bottom
        return True
    return False
