"""How a resampling's output is cut into the tiles that blocks work on."""

import itertools
from typing import NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import THREADS, WIDE_SIZE
from preshape.plans.tables import Pass, Resampling

OUTPUTS = 4
"""A thread computes this many neighbours along the second pass, which share the taps of the first."""

# Small enough that several blocks share a multiprocessor, so that some load while others compute.
_MOST_SHARED = 24 * 1024
_ROW_ELEMENTS = (384, 256, 192, 128, 96, 64, 32)
_ROWS = (64, 32, 16, 8, 4)
_LEAST_WORK = 16 * OUTPUTS


class Tile(NamedTuple):
    height: int
    width: int
    pitch: int = 0
    """The bytes between rows in shared memory; 0 where the tile reads the source directly."""
    shared: int = 0


def choose_tile(plan: Resampling, channels: int, itemsize: int, row_stride: int | None) -> Tile:
    """The largest tile whose source fits in shared memory. `row_stride` is None if rows cannot be staged."""
    height, width = plan.y.size, plan.x.size
    direct = Tile(min(4 * OUTPUTS, height), min(max(THREADS // channels, 1), width))
    if row_stride is None:
        return direct
    heights = {min(n, height) for n in _ROWS}
    widths = {min(max(n // channels, 1), width) for n in _ROW_ELEMENTS}
    fitting = []
    for (rows, rows_read), (columns, columns_read) in itertools.product(
        [(n, _widest_span(plan.y, n)) for n in heights], [(n, _widest_span(plan.x, n)) for n in widths]
    ):
        # Rows are copied in aligned pieces, which overhang at both ends and keep their alignment.
        pitch = columns_read * channels * itemsize + 2 * WIDE_SIZE
        pitch += (row_stride - pitch) % WIDE_SIZE
        enough = rows * columns * channels >= min(_LEAST_WORK, height * width * channels)
        if rows_read * pitch <= _MOST_SHARED and enough:
            fitting.append(Tile(rows, columns, pitch, rows_read * pitch))
    return max(fitting, key=lambda tile: (tile.height * tile.width, tile.width), default=direct)


def _widest_span(step: Pass, outputs: int) -> int:
    first = np.arange(0, step.size, outputs)
    last = np.minimum(first + outputs, step.size) - 1
    return int((step.taps.index[last, -1] - step.taps.index[first, 0]).max()) + 1
