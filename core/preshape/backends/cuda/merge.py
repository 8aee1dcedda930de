"""Greedy merging: rank the boxes, run NMS, find each box's owner, and grow every kept box in a thread.

Stable sorts do the ordering: five for the ranks, last key first, and one that lists each owner's claims.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import GpuArray, Operand, Queue, queued
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.ranking import rank
from preshape.backends.cuda.sizes import THREADS, ceiling
from preshape.backends.cuda.suppress import comparable, suppress
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.plans.merging import Merging

_HIGHEST_BITS = 0x7F7FFFFF
"""Of the largest float32. Counting down from there gives a falling score to each rank."""


class _Scene(NamedTuple):
    """Addresses and strides."""

    boxes: int
    box_stride: int
    corner_stride: int
    rounded: int
    """The float32 boxes that decide the claims."""
    order: int
    size: int


def merge(
    boxes: Operand, scores: Operand, groups: Operand | None, plan: Merging
) -> tuple[GpuArray, GpuArray, GpuArray]:
    count, over_smaller = boxes.shape[0], int(plan.claiming.over_smaller)
    blocks = ceiling(count, THREADS)
    with queued(boxes, scores, groups) as queue:
        boxes, scores = queue.resident(boxes), queue.resident(scores)
        labels = None if groups is None else comparable(queue.resident(groups))
        order = _ranked(queue, boxes, scores)
        rounded, standing = queue.empty((count, 4), np.float32), queue.empty((count,), np.float32)
        scene = _Scene._make([boxes.address, *boxes.strides, rounded.address, order.address, count])
        queue.launch(
            _round_kernel(), blocks, scene, scores.address, *scores.strides, standing.address,
            int(plan.claims_all),
        )  # fmt: skip
        kept = suppress(rounded, standing, labels, plan.claiming)

        owners, grown = queue.empty((count,), np.float64), queue.empty((kept.size, 4), np.float64)
        queue.launch(
            _owner_kernel(None if labels is None else kind_of(labels.dtype)), blocks, scene,
            *((0, 0) if labels is None else (labels.address, *labels.strides)),
            kept.address, kept.size, plan.claiming.threshold, over_smaller, owners.address,
        )  # fmt: skip
        members, merged_into = rank(queue, owners), queue.empty((count,), np.int32)
        queue.launch(
            _grow_kernel(), blocks, scene, members.address, owners.address, plan.threshold, over_smaller,
            grown.address, merged_into.address,
        )  # fmt: skip
    return grown, kept, merged_into


def _ranked(queue: Queue, boxes: GpuArray, scores: GpuArray) -> GpuArray:
    """The int32 indices in the order of `Merging`."""
    (count,), (box_stride, corner_stride) = scores.shape, boxes.strides
    columns = [(boxes.address + corner * corner_stride, box_stride, -1) for corner in (3, 2, 1, 0)]
    by_score = (scores.address, scores.strides[0], 1)
    keys = queue.empty((count,), np.float64)
    orders = [queue.empty((count,), np.int32) for _ in range(2)]
    moves = None
    # A last turn applies the last sort's moves.
    for turn, column in enumerate([*columns, by_score, by_score]):
        orders.reverse()
        queue.launch(
            _keys_kernel(), ceiling(count, THREADS), *column, moves.address if moves else 0,
            orders[1].address, orders[0].address, keys.address, count,
        )  # fmt: skip
        if turn <= len(columns):
            moves = rank(queue, keys)
    return orders[0]


@op.inlined
def _given_box(scene: _Scene, index: int) -> tuple[Any, ...]:
    address, stride = scene.boxes + index * scene.box_stride, scene.corner_stride
    return (
        op.load(address, np.float64),
        op.load(address + stride, np.float64),
        op.load(address + 2 * stride, np.float64),
        op.load(address + 3 * stride, np.float64),
    )


@op.inlined
def _rounded_box(scene: _Scene, index: int) -> tuple[Any, ...]:
    address = scene.rounded + 16 * index
    return (
        op.load(address, np.float32),
        op.load(address + 4, np.float32),
        op.load(address + 8, np.float32),
        op.load(address + 12, np.float32),
    )


@op.inlined
def _overlap(box: tuple[Any, ...], other: tuple[Any, ...], zero: Any, over_smaller: int) -> Any:
    across = max(min(box[2], other[2]) - max(box[0], other[0]), zero)
    shared = op.multiply(across, max(min(box[3], other[3]) - max(box[1], other[1]), zero))
    area = op.multiply(box[2] - box[0], box[3] - box[1])
    other_area = op.multiply(other[2] - other[0], other[3] - other[1])
    return op.ratio(shared, min(area, other_area) if over_smaller else (area + other_area) - shared)


@variants
def _keys_kernel() -> Callable[..., None]:
    """Apply a sort's moves to the order, or start one, and list a column in that order for the next sort."""

    def keys_kernel(
        column: int, stride: int, sign: int, moves: int, order: int, new_order: int, keys: int, count: int
    ) -> None:
        position = cuda.grid(1)
        while position < count:
            index = op.cast(position, np.int32)
            if moves:
                index = op.load(order + 4 * op.load(moves + 4 * position, np.int32), np.int32)
            key = op.cast(op.load(column + index * stride, np.float64), np.float32)
            op.store(new_order + 4 * position, index, np.int32)
            op.store(keys + 8 * position, op.cast(key if sign > 0 else -key, np.float64), np.float64)
            position += cuda.gridsize(1)

    return keys_kernel


@variants
def _round_kernel() -> Callable[..., None]:
    """Write the boxes and scores for NMS. What is unusable stays so, for NMS to refuse."""
    infinity = np.float32(np.inf)

    def round_kernel(scene: _Scene, scores: int, stride: int, standing: int, claims_all: int) -> None:
        position = cuda.grid(1)
        while position < scene.size:
            index = op.load(scene.order + 4 * position, np.int32)
            for corner in range(4):
                address = scene.boxes + index * scene.box_stride + corner * scene.corner_stride
                value = op.cast(op.load(address, np.float64), np.float32)
                if claims_all and abs(value) < infinity:
                    value = op.cast(corner >> 1, np.float32)
                op.store(scene.rounded + 16 * index + 4 * corner, value, np.float32)
            score = op.load(scores + index * stride, np.float64)
            op.store(standing + 4 * index, _HIGHEST_BITS - position if score == score else -1, np.int32)
            position += cuda.gridsize(1)

    return round_kernel


@variants
def _owner_kernel(label: Any) -> Callable[..., None]:
    """For each rank, minus the number of the first kept box that is that box, or that suppresses it."""
    grouped, label, zero = label is not None, label or np.uint32, np.float32(0)

    @op.inlined
    def group_of(groups: int, stride: int, index: int) -> Any:
        return op.load(groups + stride * index, label) if grouped else op.cast(0, label)

    def owner_kernel(
        scene: _Scene, groups: int, stride: int, kept: int, total: int, threshold: Any, over_smaller: int,
        owners: int,
    ) -> None:  # fmt: skip
        position = cuda.grid(1)
        while position < scene.size:
            index, number = op.load(scene.order + 4 * position, np.int32), 0
            box, group = _rounded_box(scene, index), group_of(groups, stride, index)
            while number < total - 1:
                rival = op.load(kept + 4 * number, np.int32)
                other, near = group_of(groups, stride, rival), _rounded_box(scene, rival)
                together = other == group or (other != other and group != group)  # NaN is one class
                meets = (near[0] < box[2]) & (box[0] < near[2]) & (near[1] < box[3]) & (box[1] < near[3])
                if rival == index or (
                    together and meets and _overlap(near, box, zero, over_smaller) > threshold
                ):
                    break
                number += 1
            op.store(owners + 8 * position, op.cast(-number, np.float64), np.float64)
            position += cuda.gridsize(1)

    return owner_kernel


@variants
def _grow_kernel() -> Callable[..., None]:
    """`members` lists the ranks by owner. The thread at the start of each run takes the whole run."""
    zero = np.float64(0)

    @op.inlined
    def owner_at(members: int, owners: int, position: int) -> Any:
        return op.load(owners + 8 * op.load(members + 4 * position, np.int32), np.float64)

    @op.inlined
    def index_at(scene: _Scene, members: int, position: int) -> Any:
        return op.load(scene.order + 4 * op.load(members + 4 * position, np.int32), np.int32)

    def grow_kernel(
        scene: _Scene,
        members: int,
        owners: int,
        threshold: Any,
        over_smaller: int,
        grown: int,
        merged_into: int,
    ) -> None:
        position = cuda.grid(1)
        while position < scene.size:
            owner = owner_at(members, owners, position)
            if position == 0 or owner_at(members, owners, position - 1) != owner:
                best, member = index_at(scene, members, position), position + 1
                box = _given_box(scene, best)
                op.store(merged_into + 4 * best, best, np.int32)
                while member < scene.size and owner_at(members, owners, member) == owner:
                    index = index_at(scene, members, member)
                    other = _given_box(scene, index)
                    joins = _overlap(box, other, zero, over_smaller) >= threshold
                    op.store(merged_into + 4 * index, best if joins else -1, np.int32)
                    if joins:
                        box = (
                            other[0] if other[0] < box[0] else box[0],
                            other[1] if other[1] < box[1] else box[1],
                            other[2] if other[2] > box[2] else box[2],
                            other[3] if other[3] > box[3] else box[3],
                        )
                    member += 1
                row = grown + 32 * op.cast(-owner, np.int32)
                op.store(row, box[0], np.float64)
                op.store(row + 8, box[1], np.float64)
                op.store(row + 16, box[2], np.float64)
                op.store(row + 24, box[3], np.float64)
            position += cuda.gridsize(1)

    return grow_kernel
