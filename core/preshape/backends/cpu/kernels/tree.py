"""A packed tree over the boxes, 16 to a node, that finds all that a box might overlap by enough.

Each node bounds the overlap with any box below it, using the very operations of the overlap itself. Rounding
is monotonic, so the bound holds in floating point too, and the answer is exactly that of comparing all pairs.

Level 0 holds the boxes in the order of `by_place`. Slot `s` of each higher level sums up node `s` of the one
below. A node is a run of 16 values for each field.
"""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.memory import at, load, prefetch, put, store
from preshape.backends.cpu.kernels.vector import (
    above,
    at_most,
    greatest,
    greatest_lane,
    least,
    least_lane,
    lowest_bit,
)
from preshape.backends.cpu.sizes import BRANCH_SIZE, FAN, FAN_BITS, LEAF_SIZE

_LEFT, _TOP, _RIGHT, _BOTTOM, _WIDEST, _TALLEST, _LEAST_AREA = range(0, BRANCH_SIZE, FAN)
_AHEAD = 24


def fill_nodes(
    boxes: Input, placed: Input, mask: int, sorts_corners: bool,
    nodes: Buffer, levels: Input, slots: Buffer, groups: Input, spans: Buffer,
) -> None:  # fmt: skip
    """Spare slots repeat the last real one, so they change no bound; searches never enter them."""
    leaves, previous = at(levels, 1), -1
    for slot in range(leaves * FAN):
        index = at(placed, min(slot, len(placed) - 1)) & mask
        put_box(nodes, slot, boxes, index)
        ahead = at(placed, min(slot + _AHEAD, len(placed) - 1)) & mask
        prefetch(boxes, 4 * ahead)
        prefetch(slots, ahead)
        if slot < len(placed):
            slots[np.uint32(index)] = slot
            group: Any = np.uint32(at(groups, index) if len(groups) else 0)
            if group != previous:
                spans[2 * group], previous = slot, group
            spans[2 * group + 1] = slot

    for leaf in range(leaves if sorts_corners else 0):
        sort_corners(nodes, leaf)

    for level in range(1, len(levels) - 1):
        first, count = at(levels, level - 1), at(levels, level) - at(levels, level - 1)
        for slot in range((at(levels, level + 1) - at(levels, level)) * FAN):
            child = _start(first + min(slot, count - 1), leaves)
            left, top, right, bottom = _corners(nodes, child)
            if level == 1:
                widest, tallest = greatest(right - left, 0), greatest(bottom - top, 0)
                area = greatest(widest * tallest, 0)
            else:
                widest, tallest, area = _sizes(nodes, child)
            to = _start(at(levels, level) + (slot >> FAN_BITS), leaves) + (slot & FAN - 1)
            nodes[to + _LEFT], nodes[to + _TOP] = least_lane(left), least_lane(top)
            nodes[to + _RIGHT], nodes[to + _BOTTOM] = greatest_lane(right), greatest_lane(bottom)
            nodes[to + _WIDEST], nodes[to + _TALLEST] = greatest_lane(widest), greatest_lane(tallest)
            nodes[to + _LEAST_AREA] = least_lane(area)


@helper
def put_box(nodes: Buffer, slot: int, boxes: Input, index: int) -> None:
    to = (slot >> FAN_BITS) * LEAF_SIZE + (slot & FAN - 1)
    for corner in range(4):
        put(nodes, to + corner * FAN, at(boxes, 4 * index + corner))


@helper
def sort_corners(nodes: Buffer, leaf: int) -> None:
    left, top, right, bottom = _corners(nodes, leaf * LEAF_SIZE)
    if not above(left, right) | above(top, bottom):
        return
    store(nodes, leaf * LEAF_SIZE + _LEFT, least(left, right))
    store(nodes, leaf * LEAF_SIZE + _TOP, least(top, bottom))
    store(nodes, leaf * LEAF_SIZE + _RIGHT, greatest(left, right))
    store(nodes, leaf * LEAF_SIZE + _BOTTOM, greatest(top, bottom))


@helper
def _start(node: int, leaves: int) -> int:
    return node * LEAF_SIZE + max(node - leaves, 0) * (BRANCH_SIZE - LEAF_SIZE)


@helper
def _corners(nodes: Buffer, start: int) -> tuple[Any, Any, Any, Any]:
    left, top = load(nodes, start + _LEFT, FAN), load(nodes, start + _TOP, FAN)
    return left, top, load(nodes, start + _RIGHT, FAN), load(nodes, start + _BOTTOM, FAN)


@helper
def _sizes(nodes: Buffer, start: int) -> tuple[Any, Any, Any]:
    return (
        load(nodes, start + _WIDEST, FAN),
        load(nodes, start + _TALLEST, FAN),
        load(nodes, start + _LEAST_AREA, FAN),
    )


@helper
def box_in(nodes: Buffer, slot: int) -> tuple[Any, Any, Any, Any]:
    start = (slot >> FAN_BITS) * LEAF_SIZE + (slot & FAN - 1)
    return (
        at(nodes, start + _LEFT),
        at(nodes, start + _TOP),
        at(nodes, start + _RIGHT),
        at(nodes, start + _BOTTOM),
    )


@helper
def _shared_sides(corners: Any, box: Any) -> tuple[Any, Any]:
    across = least(corners[2], box[2]) - greatest(corners[0], box[0])
    down = least(corners[3], box[3]) - greatest(corners[1], box[1])
    return greatest(across, 0), greatest(down, 0)


@helper
def _overlap(shared: Any, areas: Any, box: Any, over_smaller: bool) -> Any:
    area = (box[2] - box[0]) * (box[3] - box[1])
    return shared / (least(areas, area) if over_smaller else (areas + area) - shared)


@helper
def leaf_overlaps(nodes: Buffer, leaf: int, box: Any, over_smaller: bool) -> Any:
    corners = _corners(nodes, leaf * LEAF_SIZE)
    across, down = _shared_sides(corners, box)
    return _overlap(across * down, (corners[2] - corners[0]) * (corners[3] - corners[1]), box, over_smaller)


@helper
def leaf_touches(nodes: Buffer, leaf: int, box: Any) -> Any:
    """The bits of the boxes that meet `box`. No other overlaps it."""
    left, top, right, bottom = _corners(nodes, leaf * LEAF_SIZE)
    return above(right, box[0]) & above(bottom, box[1]) & at_most(left, box[2]) & at_most(top, box[3])


@helper
def prefetch_around(nodes: Buffer, levels: Input, slot: int) -> None:
    """Start to fetch what a search from this slot will read: its leaf, those beside it, and their branch."""
    leaf, leaves = slot >> FAN_BITS, at(levels, 1)
    for place in range((leaf - 1) * LEAF_SIZE, (leaf + 2) * LEAF_SIZE, FAN):
        prefetch(nodes, place)
    for place in range(0, BRANCH_SIZE, FAN):
        prefetch(nodes, _start(leaves + (leaf >> FAN_BITS), leaves) + place)


@helper
def lanes_within(node: int, first: int, last: int) -> int:
    """The bits of a node's lanes that lie among the slots `first .. last` of its level."""
    return (2 << min(last - node * FAN, FAN - 1)) - (1 << max(first - node * FAN, 0))


@helper
def leaves_in_reach(
    nodes: Buffer, levels: Input, queue: Buffer, stamps: Buffer, since: int,
    box: Any, first: int, last: int, threshold: Any, over_smaller: bool,
) -> tuple[int, int]:  # fmt: skip
    """The range of `queue` that lists the leaves where a box might overlap `box` by more than `threshold`.

    Only the slots `first .. last` count, and only branches whose stamp, one for each slot, is above `since`.
    """
    level = 0
    while first >> FAN_BITS * (level + 1) != last >> FAN_BITS * (level + 1):
        level += 1
    queue[0] = first >> FAN_BITS * (level + 1)
    start, stop = 0, 1
    while level > 0:
        end = stop
        for position in range(start, stop):
            node = at(queue, position)
            number = at(levels, level) + node
            place = _start(number, at(levels, 1))
            across, down = _shared_sides(_corners(nodes, place), box)
            widest, tallest, area = _sizes(nodes, place)
            shared = least(across, widest) * least(down, tallest)
            lanes = above(shared, 0) & ~at_most(_overlap(shared, area, box, over_smaller), threshold)
            lanes &= above(load(stamps, number * FAN, FAN), since)
            lanes &= lanes_within(node, first >> FAN_BITS * level, last >> FAN_BITS * level)
            while lanes:
                queue[np.uint64(end)] = node * FAN + lowest_bit(lanes)
                end, lanes = end + 1, lanes & lanes - 1
        start, stop, level = stop, end, level - 1
    return start, stop
