"""Greedy NMS in tiles of boxes, taken in score order.

For each tile, one launch compares its boxes with those kept so far and with each other, in parallel; a second
sweeps through it and appends the survivors. The counts stay on the GPU, so the host waits only once.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import THREADS, GpuArray, Operand, ceiling, queued
from preshape.backends.cuda.cast import convert, kind_of
from preshape.backends.cuda.ranking import rank
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.errors import ArgumentError
from preshape.plans.suppression import Suppression, unusable_box, unusable_score

TILE = 2048
_WORD = 32
"""Boxes per word of the mask."""
_SWEEP_THREADS = 512
_COMPARE_BLOCKS = 2048
_KEPT, _CANDIDATES, _BAD_BOX, _BAD_SCORE = range(0, 16, 4)
"""Offsets in the state. A fault is stored as its distance from the end, so that zero means none."""


class _Inputs(NamedTuple):
    boxes: int
    box_stride: int
    corner_stride: int
    scores: int
    score_stride: int
    groups: int
    group_stride: int
    boxes_given: int
    sorts_corners: int


class _Work(NamedTuple):
    """Addresses, and the limit. The first four lists are in score order."""

    order: int
    boxes: int
    groups: int
    is_dropped: int
    kept_order: int
    kept_boxes: int
    kept_groups: int
    mask: int
    """For each word of the tile and each later box, which boxes of that word would suppress it."""
    state: int
    limit: int


def suppress(boxes: Operand, scores: Operand, groups: Operand | None, plan: Suppression) -> GpuArray:
    count, real = boxes.shape[0], kind_of(boxes.dtype)
    tile, limit = min(TILE, ceiling(count, _WORD) * _WORD), min(plan.limit, count)
    with queued(boxes, scores, groups) as queue:
        boxes, scores = queue.resident(boxes), queue.resident(scores)
        labels = None if groups is None else _comparable(queue.resident(groups))
        label = None if labels is None else kind_of(labels.dtype)
        order, kept, state = rank(queue, scores), queue.empty((limit,), np.int32), queue.zeros((4,), np.int32)
        box_size, label_size = 4 * boxes.dtype.itemsize, 0 if labels is None else labels.dtype.itemsize
        sizes = [
            count * box_size,
            count * label_size,
            count,
            limit * box_size,
            limit * label_size,
            tile**2 // 8,
        ]
        lists = [queue.empty((size,), np.uint8) for size in sizes]
        places = [each.address for each in (order, *lists[:3], kept, *lists[3:], state)]
        work = _Work._make([*places, limit])
        inputs = _Inputs._make(
            [
                *(boxes.address, *boxes.strides, scores.address, *scores.strides),
                *((0, 0) if labels is None else (labels.address, *labels.strides)),
                *(count, int(plan.sorts_corners)),
            ]
        )
        queue.launch(_arrange_kernel(real, label), ceiling(count, THREADS), inputs, work, plan.least_score)
        compare, sweep = _compare_kernel(real, label), _sweep_kernel(real, label)
        for start in range(0, count if limit else 0, tile):
            blocks = min(ceiling((start + tile) // _WORD * tile, THREADS), _COMPARE_BLOCKS)
            queue.launch(compare, blocks, work, start, tile, plan.threshold, int(plan.over_smaller))
            queue.launch(sweep, 1, work, start, tile, threads=_SWEEP_THREADS, shared=8 * tile)
        total, _, bad_box, bad_score = state.copy_to_host().tolist()
    if bad_box:
        raise unusable_box(count - bad_box)
    if bad_score:
        raise unusable_score(count - bad_score)
    return dataclasses.replace(kept, shape=(total,))


def _comparable(groups: GpuArray) -> GpuArray:
    """Only equality matters, so integers are read as unsigned."""
    if groups.dtype.kind not in "biuf":
        raise ArgumentError(f"classes on the GPU must hold real numbers, not {groups.dtype}")
    if groups.dtype.kind != "f":
        return dataclasses.replace(groups, dtype=np.dtype(f"u{groups.dtype.itemsize}"))
    widened = convert(groups, np.promote_types(groups.dtype, np.float32))
    assert isinstance(widened, GpuArray)
    return widened


def _accessors(real: Any, label: Any) -> tuple[Callable[..., Any], ...]:
    """Read a box, write a box, read a group, write a group. Without groups, all boxes are in group 0."""
    size, grouped, label = np.dtype(real).itemsize, label is not None, label or np.uint32
    label_size = np.dtype(label).itemsize

    def read_box(address: int, stride: int = size) -> tuple[Any, ...]:
        return (
            op.load(address, real),
            op.load(address + stride, real),
            op.load(address + 2 * stride, real),
            op.load(address + 3 * stride, real),
        )

    def write_box(boxes: int, position: int, box: tuple[Any, ...]) -> None:
        op.store(boxes + 4 * size * position, box[0], real)
        op.store(boxes + 4 * size * position + size, box[1], real)
        op.store(boxes + 4 * size * position + 2 * size, box[2], real)
        op.store(boxes + 4 * size * position + 3 * size, box[3], real)

    def read_group(groups: int, position: int, stride: int = label_size) -> Any:
        return op.load(groups + stride * position, label) if grouped else op.cast(0, label)

    def write_group(groups: int, position: int, group: Any) -> None:
        if grouped:
            op.store(groups + label_size * position, group, label)

    return tuple(op.inlined(each) for each in (read_box, write_box, read_group, write_group))


@variants
def _arrange_kernel(real: Any, label: Any) -> Callable[..., None]:
    """Check the boxes and scores, put them in score order, and count those that score enough."""
    read_box, write_box, read_group, write_group = _accessors(real, label)
    infinity = real(np.inf)

    def arrange_kernel(inputs: _Inputs, work: _Work, least_score: Any) -> None:
        position, count = cuda.grid(1), inputs.boxes_given
        while position < count:
            index = op.load(work.order + 4 * position, np.int32)
            a, b, c, d = read_box(inputs.boxes + index * inputs.box_stride, inputs.corner_stride)
            if not (abs(a) < infinity and abs(b) < infinity and abs(c) < infinity and abs(d) < infinity):
                op.raise_to(work.state + _BAD_BOX, count - index)
            score = op.load(inputs.scores + index * inputs.score_stride, real)
            if score != score:
                op.raise_to(work.state + _BAD_SCORE, count - index)
            if score >= least_score:
                op.raise_to(work.state + _CANDIDATES, position + 1)
            box = (min(a, c), min(b, d), max(a, c), max(b, d)) if inputs.sorts_corners else (a, b, c, d)
            write_box(work.boxes, position, box)
            write_group(work.groups, position, read_group(inputs.groups, index, inputs.group_stride))
            op.store(work.is_dropped + position, 0, np.uint8)
            position += cuda.gridsize(1)

    return arrange_kernel


@op.inlined
def _progress(work: _Work, start: int, tile: int) -> tuple[int, int]:
    """The boxes kept so far, and those of this tile that remain to be judged."""
    kept = op.load(work.state + _KEPT, np.int32)
    remaining = min(op.load(work.state + _CANDIDATES, np.int32) - start, tile)
    return kept, max(remaining, 0) if kept < work.limit else 0


@variants
def _compare_kernel(real: Any, label: Any) -> Callable[..., None]:
    """A thread takes one box of the tile and one word of rivals: kept boxes, or better ones of the tile."""
    read_box, _, read_group, _ = _accessors(real, label)
    box_size = 4 * np.dtype(real).itemsize

    @op.inlined
    def suppresses(rival: tuple[Any, ...], box: tuple[Any, ...], threshold: Any, over_smaller: int) -> Any:
        left, right = max(rival[0], box[0]), min(rival[2], box[2])
        top, bottom = max(rival[1], box[1]), min(rival[3], box[3])
        if not (left < right) & (top < bottom):
            return False
        shared = op.multiply(right - left, bottom - top)
        area = op.multiply(box[2] - box[0], box[3] - box[1])
        other = op.multiply(rival[2] - rival[0], rival[3] - rival[1])
        whole = min(area, other) if over_smaller else (area + other) - shared
        return op.ratio(shared, whole) > threshold

    def compare_kernel(work: _Work, start: int, tile: int, threshold: Any, over_smaller: int) -> None:
        kept, remaining = _progress(work, start, tile)
        words = op.divide(remaining + _WORD - 1, _WORD)
        task = cuda.grid(1)
        while task < (words + op.divide(kept + _WORD - 1, _WORD)) * words * _WORD:
            word = op.divide(task, words * _WORD)
            own = task - word * words * _WORD
            task += cuda.gridsize(1)
            if own >= remaining or own < word * _WORD < words * _WORD:
                continue
            if word < words:
                boxes, groups, first, stop = work.boxes, work.groups, start + word * _WORD, start + own
            else:
                boxes, groups, first, stop = work.kept_boxes, work.kept_groups, (word - words) * _WORD, kept
            box, group = read_box(work.boxes + box_size * (start + own)), read_group(work.groups, start + own)
            bits, bit, rivals = 0, op.narrow(0), op.narrow(min(stop - first, _WORD))
            while bit < rivals:
                other = read_group(groups, first + bit)
                together = other == group or (other != other and group != group)  # NaN is one class
                if together and suppresses(
                    read_box(boxes + box_size * (first + bit)), box, threshold, over_smaller
                ):
                    bits |= 1 << bit
                bit = op.narrow(bit + 1)
            if word < words:
                op.store(work.mask + 4 * (word * tile + own), bits, np.uint32)
            elif bits:
                op.store(work.is_dropped + start + own, 1, np.uint8)

    return compare_kernel


@variants
def _sweep_kernel(real: Any, label: Any) -> Callable[..., None]:
    """One block settles the tile a word at a time.

    Shared memory holds, for each box, the better boxes of its own word that would suppress it, and its own
    bit once it is dropped. The survivors' positions follow.
    """
    read_box, write_box, read_group, write_group = _accessors(real, label)
    box_size = 4 * np.dtype(real).itemsize

    def sweep_kernel(work: _Work, start: int, tile: int) -> None:
        before, remaining = _progress(work, start, tile)
        judged = op.shared_start()
        found_at = judged + 4 * tile
        thread, threads = op.cast(cuda.threadIdx.x, np.int64), cuda.blockDim.x
        words, own = op.divide(remaining + _WORD - 1, _WORD), thread
        while own < words * _WORD:
            rivals = 1 << (own & _WORD - 1)
            if own < remaining and not op.load(work.is_dropped + start + own, np.uint8):
                rivals = op.load(work.mask + 4 * (op.divide(own, _WORD) * tile + own), np.uint32)
            op.store_shared(judged + 4 * own, rivals, np.uint32)
            own += threads
        cuda.syncthreads()

        found = 0
        for word in range(words):
            first, survivors = word * _WORD, op.cast(0, np.uint32)
            for bit in range(_WORD):  # every thread works this out, which saves a barrier
                wanted = op.cast(survivors | 1 << bit, np.uint32)
                if not op.load_shared(judged + 4 * (first + bit), np.uint32) & wanted:
                    survivors = wanted
            own = first + thread
            while own < remaining:
                mine = 1 << (own & _WORD - 1)
                if own >= first + _WORD:
                    if op.load(work.mask + 4 * (word * tile + own), np.uint32) & survivors:
                        op.store_shared(judged + 4 * own, mine, np.uint32)
                elif survivors & mine:
                    op.store_shared(
                        found_at + 4 * (found + op.count_bits(survivors & mine - 1)), own, np.int32
                    )
                own += threads
            found += op.count_bits(survivors)
            cuda.syncthreads()

        found, own = min(found, work.limit - before), thread
        while own < found:
            position = start + op.load_shared(found_at + 4 * own, np.int32)
            op.store(
                work.kept_order + 4 * (before + own), op.load(work.order + 4 * position, np.int32), np.int32
            )
            write_box(work.kept_boxes, before + own, read_box(work.boxes + box_size * position))
            write_group(work.kept_groups, before + own, read_group(work.groups, position))
            own += threads
        if thread == 0:
            op.store(work.state + _KEPT, before + found, np.int32)

    return sweep_kernel
