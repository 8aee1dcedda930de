"""The kernels of one round of NMS: select a tile, compare its boxes, settle it, and drop later boxes.

A box's *position* is its place in score order. Once all is settled, every kernel does nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import bounded, variants

WORD = 32
"""Boxes per word of bits."""
ONE_BLOCK_THREADS = 1024
_WINDOW = 1024
"""The words of standing boxes that a round looks through."""
_TILE_WORDS = 64
SETTLE_SHARED = 4 * (2 * _TILE_WORDS + 1)


class State(NamedTuple):
    """In int32."""

    kept: int
    candidates: int
    """The boxes that score enough."""
    cursor: int
    """The first position that no round has taken."""
    selected: int
    fresh: int
    """This round's boxes, and those of them that are kept."""
    bad_box: int
    bad_score: int
    """A fault is stored as its distance from the end, so that zero means none."""


def offset_of(field: str) -> int:
    return 4 * State._fields.index(field)


KEPT, CANDIDATES, CURSOR, SELECTED, FRESH = map(offset_of, State._fields[:5])


class Work(NamedTuple):
    """Addresses, and then three numbers. A group is an int64."""

    state: int
    dropped: int
    """A bit for each position."""
    summaries: int
    """For each box of the tile, a bit for each of its words in `mask` that is not zero."""
    boxes: int
    groups: int
    tile_boxes: int
    tile_groups: int
    tile_positions: int
    fresh_boxes: int
    fresh_groups: int
    mask: int
    """For each word of the tile and each later box, which boxes of that word would suppress it."""
    order: int
    result: int
    count: int  # type: ignore[assignment]
    tile: int
    limit: int


class Buckets(NamedTuple):
    members: int
    """Positions, bucket by bucket; 0 where boxes stay in score order and buckets have no bounds."""
    bounds: int
    size: int
    number: int
    slices: int
    slice_size: int
    """Several blocks may share a bucket, each with a slice of the fresh boxes."""


def select_shared(tile: int) -> int:
    return 4 * (_WINDOW + _WINDOW // WORD + tile)


@op.inlined
def _state(work: Work, field: int) -> Any:
    return op.load(work.state + field, np.int32)


@op.inlined
def _bit(number: int) -> Any:
    return op.reinterpret(1 << (number & WORD - 1), np.uint32)


@op.inlined
def _bits_below(count: int) -> Any:
    return (1 << min(max(count, 0), WORD)) - 1


@op.inlined
def _intersect(a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    return (max(a[0], b[0]) < min(a[2], b[2])) & (max(a[1], b[1]) < min(a[3], b[3]))


@op.inlined
def _overlap(a: tuple[Any, ...], b: tuple[Any, ...], over_smaller: int) -> Any:
    """Of boxes that intersect."""
    shared = op.multiply(min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1]))
    area, other = op.multiply(a[2] - a[0], a[3] - a[1]), op.multiply(b[2] - b[0], b[3] - b[1])
    return op.ratio(shared, min(area, other) if over_smaller else (area + other) - shared)


def _box_copier(real: Any) -> Callable[..., None]:
    box_size = 4 * np.dtype(real).itemsize

    @op.inlined
    def copy_box(source: tuple[int, int], number: int, target: tuple[int, int], place: int) -> None:
        """Each list is the address of its boxes and that of their groups."""
        a, b, c, d = op.load_four(source[0] + box_size * number, real)
        op.store_four(target[0] + box_size * place, a, b, c, d, real)
        op.store(target[1] + 8 * place, op.load(source[1] + 8 * number, np.int64), np.int64)

    return copy_box


@variants
def select_kernel(real: Any) -> Callable[..., None]:
    """One block counts the standing boxes in each word of a window, and copies the first to the tile."""
    copy_box = _box_copier(real)

    @op.inlined
    def standing(work: Work, word: int, cursor: int, stop: int) -> Any:
        wanted = _bits_below(stop - word * WORD) & ~_bits_below(cursor - word * WORD)
        return op.reinterpret(
            wanted & ~op.cast(op.load(work.dropped + 4 * word, np.uint32), np.int64), np.uint32
        )

    @op.inlined
    def total(counts: int, start: int, stop: int) -> Any:
        found = 0
        while start < stop:
            found, start = found + op.load_shared(counts + 4 * start, np.int32), start + 1
        return found

    @bounded(ONE_BLOCK_THREADS, 1)
    def select_kernel(work: Work) -> None:
        thread, threads = op.cast(cuda.threadIdx.x, np.int64), cuda.blockDim.x
        counts = op.shared_start()
        sums, positions = counts + 4 * _WINDOW, counts + 4 * (_WINDOW + _WINDOW // WORD)
        cursor = _state(work, CURSOR)
        first = cursor >> 5
        stop = min(_state(work, CANDIDATES), (first + _WINDOW) * WORD)
        words = (stop + WORD - 1 >> 5) - first if cursor < stop and _state(work, KEPT) < work.limit else 0
        word = thread
        while word < words:
            op.store_shared(
                counts + 4 * word, op.count_bits(standing(work, first + word, cursor, stop)), np.int32
            )
            word += threads
        cuda.syncthreads()

        word = thread * WORD
        while word < words:
            op.store_shared(sums + (word >> 3), total(counts, word, min(word + WORD, words)), np.int32)
            word += threads * WORD
        cuda.syncthreads()

        word = thread
        while word < words:
            place = total(sums, 0, word >> 5) + total(counts, word & -WORD, word)
            bits = op.cast(standing(work, first + word, cursor, stop), np.int64)
            while bits and place < work.tile:
                position = (first + word) * WORD + op.count_bits(~bits & bits - 1)
                op.store_shared(positions + 4 * place, position, np.int32)
                bits, place = bits & bits - 1, place + 1
            word += threads
        cuda.syncthreads()

        selected, place = min(total(sums, 0, words + WORD - 1 >> 5), work.tile), thread
        while place < selected:
            position = op.load_shared(positions + 4 * place, np.int32)
            op.store(work.tile_positions + 4 * place, position, np.int32)
            op.store(work.summaries + 8 * place, 0, np.int64)
            copy_box((work.boxes, work.groups), position, (work.tile_boxes, work.tile_groups), place)
            place += threads
        if thread == 0:
            op.store(work.state + SELECTED, selected, np.int32)
            if selected == work.tile:
                op.store(
                    work.state + CURSOR, op.load_shared(positions + 4 * selected - 4, np.int32) + 1, np.int32
                )
            elif words:
                op.store(work.state + CURSOR, stop, np.int32)

    return select_kernel


@variants
def compare_kernel(real: Any) -> Callable[..., None]:
    """A thread takes one box of the tile, and one word of better ones."""
    box_size = 4 * np.dtype(real).itemsize

    def compare_kernel(work: Work, threshold: Any, over_smaller: int) -> None:
        selected = _state(work, SELECTED)
        words, task = selected + WORD - 1 >> 5, cuda.grid(1)
        while task < words * words * WORD:
            word = op.divide(op.narrow(task), op.narrow(words * WORD))
            own, first = task - word * words * WORD, word * WORD
            task += cuda.gridsize(1)
            if not first < own < selected:
                continue
            box = op.load_four(work.tile_boxes + box_size * own, real)
            group, bits = op.load(work.tile_groups + 8 * own, np.int64), 0
            bit, rivals = op.narrow(0), op.narrow(min(own - first, WORD))
            while bit < rivals:
                rival = op.load_four(work.tile_boxes + box_size * (first + bit), real)
                if (
                    _intersect(box, rival)
                    and op.load(work.tile_groups + 8 * (first + bit), np.int64) == group
                    and _overlap(box, rival, over_smaller) > threshold
                ):
                    bits |= 1 << bit
                bit = op.narrow(bit + 1)
            if bits:
                op.store(work.mask + 4 * (word * work.tile + own), bits, np.uint32)
                op.atomic_or(work.summaries + 8 * own + 4 * (word >> 5), _bit(word), np.uint32)

    return compare_kernel


@variants
def settle_kernel(real: Any) -> Callable[..., None]:
    """One block repeats "a box falls if a standing one suppresses it" until nothing changes.

    Each turn makes at least one more box right, so the end is the greedy answer. Real scenes take few.
    """
    copy_box = _box_copier(real)

    @op.inlined
    def is_suppressed(work: Work, own: int, fallen: int) -> Any:
        words, found = op.load(work.summaries + 8 * own, np.int64), False
        while words and not found:
            lowest = words & -words
            word = op.count_bits(op.reinterpret(lowest - 1, np.uint64))
            rivals = op.load(work.mask + 4 * (word * work.tile + own), np.uint32)
            found, words = rivals & op.load_shared(fallen + 4 * word, np.uint32) != rivals, words ^ lowest
        return found

    @op.inlined
    def standing_before(own: int, fallen: int) -> Any:
        word, count = 0, own
        while word * WORD < own:
            bits = op.cast(op.load_shared(fallen + 4 * word, np.uint32), np.int64)
            word, count = word + 1, count - op.count_bits(bits & _bits_below(own - word * WORD))
        return count

    @bounded(ONE_BLOCK_THREADS, 1)
    def settle_kernel(work: Work) -> None:
        thread, threads = op.cast(cuda.threadIdx.x, np.int64), cuda.blockDim.x
        selected, before, fallen = _state(work, SELECTED), _state(work, KEPT), op.shared_start()
        verdicts, last_change = fallen + 4 * _TILE_WORDS, fallen + 8 * _TILE_WORDS
        word = thread
        while word <= 2 * _TILE_WORDS:
            op.store_shared(fallen + 4 * word, 0, np.uint32)
            word += threads
        cuda.syncthreads()

        turn = 0
        while op.load_shared(last_change, np.int32) == turn:
            turn, own = turn + 1, thread
            while own < selected:
                if is_suppressed(work, own, fallen):
                    op.atomic_or_shared(verdicts + 4 * (own >> 5), _bit(own), np.uint32)
                own += threads
            cuda.syncthreads()
            word = thread
            while word * WORD < selected:
                verdict = op.load_shared(verdicts + 4 * word, np.uint32)
                if verdict != op.load_shared(fallen + 4 * word, np.uint32):
                    op.store_shared(last_change, turn, np.int32)
                op.store_shared(fallen + 4 * word, verdict, np.uint32)
                op.store_shared(verdicts + 4 * word, 0, np.uint32)
                word += threads
            cuda.syncthreads()

        own, room = thread, work.limit - before
        while own < selected:
            if not op.load_shared(fallen + 4 * (own >> 5), np.uint32) & _bit(own):
                place = standing_before(own, fallen)
                if place < room:
                    index = op.load(
                        work.order + 4 * op.load(work.tile_positions + 4 * own, np.int32), np.int32
                    )
                    op.store(work.result + 4 * (before + place), index, np.int32)
                    copy_box(
                        (work.tile_boxes, work.tile_groups), own, (work.fresh_boxes, work.fresh_groups), place
                    )
            own += threads
        if thread == 0:
            fresh = min(standing_before(selected, fallen), room)
            op.store(work.state + FRESH, fresh, np.int32)
            op.store(work.state + KEPT, before + fresh, np.int32)

    return settle_kernel


@variants
def drop_kernel(real: Any) -> Callable[..., None]:
    """A block lists the fresh boxes that touch its bucket, and compares its members with those alone."""
    box_size = 4 * np.dtype(real).itemsize

    @op.inlined
    def judge(work: Work, position: int, near: int, count: int, threshold: Any, over_smaller: int) -> None:
        box, stop = op.load_four(work.boxes + box_size * position, real), op.narrow(near + 4 * count)
        while near < stop:
            number = op.load_shared(near, np.int32)
            rival, near = (
                op.load_four(op.advance(work.fresh_boxes, number, box_size), real),
                op.narrow(near + 4),
            )
            if (
                _intersect(box, rival)
                and op.load(work.fresh_groups + 8 * number, np.int64)
                == op.load(work.groups + 8 * position, np.int64)
                and _overlap(box, rival, over_smaller) > threshold
            ):
                op.atomic_or(work.dropped + 4 * (position >> 5), _bit(position), np.uint32)
                near = stop

    def drop_kernel(work: Work, buckets: Buckets, threshold: Any, over_smaller: int) -> None:
        thread, threads = op.cast(cuda.threadIdx.x, np.int64), cuda.blockDim.x
        cursor, stop, fresh = _state(work, CURSOR), _state(work, CANDIDATES), _state(work, FRESH)
        counter, task = op.shared_start(), op.cast(cuda.blockIdx.x, np.int64)
        near = op.narrow(counter + 4)
        while task < buckets.number * buckets.slices and fresh and cursor < stop:
            bucket = op.divide(task, buckets.slices)
            start = (task - bucket * buckets.slices) * buckets.slice_size
            if thread == 0:
                op.store_shared(counter, 0, np.int32)
            cuda.syncthreads()

            number = start + thread
            while number < min(start + buckets.slice_size, fresh):
                if not buckets.members or _intersect(
                    op.load_four(buckets.bounds + box_size * bucket, real),
                    op.load_four(work.fresh_boxes + box_size * number, real),
                ):
                    op.store_shared(near + 4 * op.atomic_add_shared(counter, 1, np.int32), number, np.int32)
                number += threads
            cuda.syncthreads()

            count, member = op.load_shared(counter, np.int32), bucket * buckets.size + thread
            while count and member < min((bucket + 1) * buckets.size, work.count):
                position = op.load(buckets.members + 4 * member, np.int32) if buckets.members else member
                if cursor <= position < stop and not op.load(
                    work.dropped + 4 * (position >> 5), np.uint32
                ) & _bit(position):
                    judge(work, position, near, count, threshold, over_smaller)
                member += threads
            cuda.syncthreads()
            task += cuda.gridDim.x

    return drop_kernel


@variants
def bound_kernel(real: Any) -> Callable[..., None]:
    """A box that intersects a member of a bucket intersects these bounds, with no rounding to allow for."""
    box_size, infinity = 4 * np.dtype(real).itemsize, real(np.inf)

    def bound_kernel(work: Work, buckets: Buckets) -> None:
        bucket = cuda.grid(1)
        while bucket < buckets.number:
            left, top, right, bottom = infinity, infinity, -infinity, -infinity
            member = bucket * buckets.size
            while member < min((bucket + 1) * buckets.size, work.count):
                position = op.load(buckets.members + 4 * member, np.int32)
                a, b, c, d = op.load_four(work.boxes + box_size * position, real)
                left, top, right, bottom = min(left, a), min(top, b), max(right, c), max(bottom, d)
                member += 1
            op.store_four(buckets.bounds + box_size * bucket, left, top, right, bottom, real)
            bucket += cuda.gridsize(1)

    return bound_kernel
