"""Greedy NMS in rounds, whose kernels are in `rounds.py`.

A round takes a tile of the best boxes that are still standing, settles which of those stay, and drops every
later box that they suppress. Many boxes are first sorted into buckets of neighbours, so that a kept box skips
all the buckets that it does not touch. The counts stay on the GPU, and the host looks only now and then.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda import rounds
from preshape.backends.cuda.arrays import GpuArray, Operand, Queue, queued
from preshape.backends.cuda.cast import convert, kind_of
from preshape.backends.cuda.memory import Allocation
from preshape.backends.cuda.ranking import rank
from preshape.backends.cuda.rounds import WORD, Buckets, State, Work
from preshape.backends.cuda.sizes import THREADS, WIDE_SIZE, ceiling
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.errors import ArgumentError
from preshape.plans.suppression import Suppression, unusable_box, unusable_score

_FULL_GRID = 2048
_FIRST_ROUNDS = 4
_BAD_BOX, _BAD_SCORE = rounds.offset_of("bad_box"), rounds.offset_of("bad_score")


class Sizes(NamedTuple):
    tile: int = 2048
    """At most 64 words."""
    bucket: int = 256
    least_to_sort: int = 2**16
    """Fewer boxes are compared sooner than they are sorted into buckets."""


SIZES = Sizes()


class _Inputs(NamedTuple):
    boxes: int
    box_stride: int
    corner_stride: int
    scores: int
    score_stride: int
    groups: int
    group_stride: int
    sorts_corners: int


def suppress(
    boxes: Operand, scores: Operand, groups: Operand | None, plan: Suppression, sizes: Sizes | None = None
) -> GpuArray:
    count, real, sizes = boxes.shape[0], kind_of(boxes.dtype), sizes or SIZES
    with queued(boxes, scores, groups) as queue:
        boxes, scores = queue.resident(boxes), queue.resident(scores)
        labels = None if groups is None else comparable(queue.resident(groups))
        order, kept = rank(queue, scores), queue.empty((min(plan.limit, count),), np.int32)
        memory, work = _workspace(queue, order, kept, 4 * boxes.dtype.itemsize, sizes.tile)
        inputs = _Inputs._make(
            [
                *(boxes.address, *boxes.strides, scores.address, *scores.strides),
                *((0, 0) if labels is None else (labels.address, *labels.strides)),
                int(plan.sorts_corners),
            ]
        )
        arrange = _arrange_kernel(real, None if labels is None else kind_of(labels.dtype))
        queue.launch(arrange, ceiling(count, THREADS), inputs, work, plan.least_score)
        column = GpuArray(queue, memory, work.boxes, (count,), (4 * boxes.dtype.itemsize,), boxes.dtype)
        state = _run_rounds(queue, work, column, plan, sizes)
    if state.bad_box:
        raise unusable_box(count - state.bad_box)
    if state.bad_score:
        raise unusable_score(count - state.bad_score)
    return GpuArray(queue, kept.memory, kept.address, (state.kept,), kept.strides, kept.dtype)


def comparable(groups: GpuArray) -> GpuArray:
    """Only equality matters, so integers are read as unsigned."""
    if groups.dtype.kind not in "biuf":
        raise ArgumentError(f"classes on the GPU must hold real numbers, not {groups.dtype}")
    if groups.dtype.kind != "f":
        return dataclasses.replace(groups, dtype=np.dtype(f"u{groups.dtype.itemsize}"))
    widened = convert(groups, np.promote_types(groups.dtype, np.float32))
    assert isinstance(widened, GpuArray)
    return widened


def _workspace(
    queue: Queue, order: GpuArray, kept: GpuArray, box_size: int, tile: int
) -> tuple[Allocation, Work]:
    (count,) = order.shape
    tile = min(tile, ceiling(count, WORD) * WORD)
    zeroed = [4 * len(State._fields), 4 * ceiling(count, WORD)]
    lists = [
        8 * tile,
        count * box_size,
        8 * count,
        tile * box_size,
        8 * tile,
        4 * tile,
        tile * box_size,
        8 * tile,
    ]
    sizes = [size + -size % WIDE_SIZE for size in (*zeroed, *lists, tile**2 // 8)]
    memory = Allocation(queue.gpu, sum(sizes), queue.stream)
    queue.gpu.clear(memory.start, sum(sizes[: len(zeroed)]), queue.stream)
    places = itertools.accumulate(sizes[:-1], initial=memory.start)
    return memory, Work._make([*places, order.address, kept.address, count, tile, kept.size])


def _run_rounds(queue: Queue, work: Work, column: GpuArray, plan: Suppression, sizes: Sizes) -> State:
    """`column` is the boxes' first coordinate."""
    real, test = kind_of(column.dtype), (plan.threshold, int(plan.over_smaller))
    select, compare, settle = (
        rounds.select_kernel(real),
        rounds.compare_kernel(real),
        rounds.settle_kernel(real),
    )
    threads, pairs = min(work.tile, rounds.ONE_BLOCK_THREADS), work.tile**2 // WORD
    buckets, _held = _buckets(queue, work, column, sizes)
    found = np.empty(len(State._fields), np.int32)
    planned = min(ceiling(work.count, work.tile), _FIRST_ROUNDS)
    while True:
        for _ in range(planned):
            queue.launch(select, 1, work, threads=threads, shared=rounds.select_shared(work.tile))
            queue.launch(compare, ceiling(pairs, THREADS), work, *test)
            queue.launch(settle, 1, work, threads=threads, shared=rounds.SETTLE_SHARED)
            if work.count > work.tile:
                drop, tasks = rounds.drop_kernel(real), buckets.number * buckets.slices
                queue.launch(
                    drop, tasks, work, buckets, *test, threads=buckets.size, shared=4 + 4 * buckets.slice_size
                )
        queue.gpu.download(found, work.state, queue.stream)
        state = State._make(found.tolist())
        if state.cursor >= state.candidates or state.kept >= work.limit or state.bad_box or state.bad_score:
            return state
        # Rounds speed up as boxes are dropped, so the rest needs fewer than the pace so far suggests.
        planned = min(ceiling(state.candidates - state.cursor, 2 * work.tile), 4 * _FIRST_ROUNDS)


def _buckets(queue: Queue, work: Work, column: GpuArray, sizes: Sizes) -> tuple[Buckets, object]:
    """Boxes are cut into slabs by x, and slabs into buckets by y. Also gives the memory to hold."""
    number = ceiling(work.count, sizes.bucket)
    slices = min(max(_FULL_GRID // number, 1), work.tile // WORD)
    buckets = Buckets(0, 0, sizes.bucket, number, slices, ceiling(work.tile, slices))
    if work.count < sizes.least_to_sort:
        return buckets, None
    next_column = dataclasses.replace(column, address=column.address + column.dtype.itemsize)
    members = rank(queue, next_column, rank(queue, column), math.isqrt(work.count * sizes.bucket) // 2)
    bounds = queue.empty((number, 4), column.dtype)
    buckets = buckets._replace(members=members.address, bounds=bounds.address)
    queue.launch(
        rounds.bound_kernel(kind_of(column.dtype)), ceiling(number, WORD), work, buckets, threads=WORD
    )
    return buckets, (members, bounds)


@variants
def _arrange_kernel(real: Any, label: Any) -> Callable[..., None]:
    """Check the boxes and scores, put them in score order, and count those that score enough."""
    infinity, box_size = real(np.inf), 4 * np.dtype(real).itemsize

    def no_group(address: int) -> Any:
        return 0

    def whole_group(address: int) -> Any:
        return op.reinterpret(op.load(address, label), np.int64)

    def real_group(address: int) -> Any:
        """NaN is one class, and so are both zeros."""
        value = op.load(address, label)
        return -1 if value != value else op.reinterpret(abs(value) if value == zero else value, np.int64)

    zero = label and label(0)
    is_real = label is not None and issubclass(label, np.floating)
    read_group = op.inlined(no_group if label is None else real_group if is_real else whole_group)

    @op.inlined
    def score_at(inputs: _Inputs, work: Work, position: int) -> Any:
        return op.load(
            inputs.scores + op.load(work.order + 4 * position, np.int32) * inputs.score_stride, real
        )

    def arrange_kernel(inputs: _Inputs, work: Work, least_score: Any) -> None:
        position, count = cuda.grid(1), work.count
        while position < count:
            index = op.load(work.order + 4 * position, np.int32)
            box, step = inputs.boxes + index * inputs.box_stride, inputs.corner_stride
            a, b = op.load(box, real), op.load(box + step, real)
            c, d = op.load(box + 2 * step, real), op.load(box + 3 * step, real)
            if not (abs(a) < infinity and abs(b) < infinity and abs(c) < infinity and abs(d) < infinity):
                op.raise_to(work.state + _BAD_BOX, count - index)
            score = score_at(inputs, work, position)
            if score != score:
                op.raise_to(work.state + _BAD_SCORE, count - index)
            if score >= least_score and (
                position + 1 == count or score_at(inputs, work, position + 1) < least_score
            ):
                op.raise_to(work.state + rounds.CANDIDATES, position + 1)
            if inputs.sorts_corners:
                a, b, c, d = min(a, c), min(b, d), max(a, c), max(b, d)
            op.store_four(work.boxes + box_size * position, a, b, c, d, real)
            op.store(
                work.groups + 8 * position, read_group(inputs.groups + index * inputs.group_stride), np.int64
            )
            position += cuda.gridsize(1)

    return arrange_kernel
