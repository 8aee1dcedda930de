"""How a resampling's output is cut into the tiles that blocks work on."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import THREADS, WIDE_SIZE, ceiling
from preshape.plans.tables import Y_AXIS, Pass, Resampling

# Small enough that several blocks share a multiprocessor, so that some load while others compute.
_MOST_SHARED = 24 * 1024
_THREADS_ACROSS = (THREADS, THREADS // 2, THREADS // 4, THREADS // 8)
_HEIGHTS = (64, 48, 32, 24, 16, 12, 8, 4)
_DIRECT_HEIGHT = 8
_LEAST_OUTPUTS = 128


class Tile(NamedTuple):
    height: int
    width: int
    strip: int
    """The rows that one thread walks down."""
    pitch: int
    """The bytes between rows in shared memory."""
    shared: int
    """The bytes of shared memory; 0 where the tile reads the source directly."""


def patch(y_first: bool) -> tuple[int, int]:
    """The (height, width) of the outputs that a thread computes at once. They share the first pass's taps."""
    return (1, 4) if y_first else (4, 1)


@functools.lru_cache(128)
def choose_tile(plan: Resampling, channels: int, itemsize: int, row_stride: int | None) -> Tile:
    """The largest tile whose source fits in shared memory. `row_stride` is None if rows cannot be staged."""
    tall, wide = patch(plan.first.axis == Y_AXIS)
    widths = [min(max(n // channels, 1) * wide, plan.x.size) for n in _THREADS_ACROSS]
    heights = [min(n, plan.y.size) for n in _HEIGHTS]

    def tile(height: int, width: int, pitch: int = 0, shared: int = 0) -> Tile:
        strips = max(THREADS // (ceiling(width, wide) * channels), 1)
        return Tile(height, width, ceiling(height, strips * tall) * tall, pitch, shared)

    direct = tile(min(_DIRECT_HEIGHT, plan.y.size), widths[0])
    if row_stride is None:
        return direct
    fitting = []
    for (height, rows), (width, columns) in itertools.product(
        _widest_spans(plan.y, heights), _widest_spans(plan.x, widths)
    ):
        # Rows are copied in aligned pieces, which overhang at both ends and keep their alignment.
        pitch = columns * channels * itemsize + 2 * WIDE_SIZE
        pitch += (row_stride - pitch) % WIDE_SIZE
        is_worth_it = height * width * channels >= _LEAST_OUTPUTS or (height, width) == (
            heights[0],
            widths[0],
        )
        if rows * pitch <= _MOST_SHARED and is_worth_it:
            fitting.append(tile(height, width, pitch, rows * pitch))
    return max(fitting, key=lambda each: (each.height * each.width, each.width), default=direct)


def _widest_spans(step: Pass, lengths: list[int]) -> list[tuple[int, int]]:
    """Each length, with the most inputs that a tile of so many outputs reaches."""
    spans = []
    for length in dict.fromkeys(lengths):
        first = np.arange(0, step.size, length)
        last = np.minimum(first + length, step.size) - 1
        spans.append((length, int((step.taps.index[last, -1] - step.taps.index[first, 0]).max()) + 1))
    return spans
