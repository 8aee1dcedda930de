"""Nearest, padding, frames and plain copies: one kernel that moves bytes.

The result is seen as rows of units, a unit being the widest piece that is whole and aligned in the source.
A thread finds the sources of one word's units once, and then walks down the rows of its tile.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.axes import Axis, locate, merged, skip_axes, tabulate
from preshape.backends.cuda.memory import Allocation, uploaded
from preshape.backends.cuda.sizes import THREADS, WIDE_SIZE, WORDS, ceiling
from preshape.backends.cuda.target import Gpu, cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import Kernel, variants
from preshape.plans.tables import Selection

_WORD = 4
"""Smaller units are written together."""
_TILE_ROWS = 32
_FILL_SIZE = 32
"""The fill is repeated to this many bytes, a multiple of every element and unit."""

_ByteAxes = tuple[tuple[int, int, Selection | None], ...]


class _GatherShape(NamedTuple):
    axes: int
    row_rank: int
    column_rank: int
    rows: int
    columns: int
    tiles_across: int
    tiles: int
    fill: int


def launch_gather(gpu: Gpu, stream: int, source: int, result: int, axes: _ByteAxes, fill: bytes) -> None:
    """`axes` are the result's sizes, the source's strides and the selections, down to an element's bytes."""
    kernel, layout, _ = _prepare(gpu, axes, source % WIDE_SIZE, fill)
    gpu.launch(kernel, (layout.tiles, THREADS, 8 * _TILE_ROWS), stream, (source, result, layout))


@functools.lru_cache(64)
def _prepare(
    gpu: Gpu, byte_axes: _ByteAxes, phase: int, fill: bytes
) -> tuple[Kernel, _GatherShape, Allocation]:
    """The layout points to the memory."""
    axes, unit = merged([Axis(*each) for each in byte_axes]), 1
    if axes[-1][1:] == (1, None):
        unit = math.gcd(WIDE_SIZE, phase, axes[-1].size, *(axis.stride for axis in axes[:-1]))
        axes = merged([*axes[:-1], Axis(axes[-1].size // unit, unit)])
    sizes, per_word = [axis.size for axis in axes], ceiling(_WORD, unit)
    split = max((n for n in range(len(axes)) if math.prod(sizes[n:]) >= THREADS * per_word), default=0)
    rows, columns = math.prod(sizes[:split]), math.prod(sizes[split:])
    across = ceiling(ceiling(columns + per_word - 1, per_word), THREADS)
    down = ceiling(rows, _TILE_ROWS * per_word) * min(per_word, rows)
    pattern = np.resize(np.frombuffer(fill, np.uint8), _FILL_SIZE).view(np.int64)
    table = uploaded(gpu, np.concatenate([pattern, tabulate(axes)]))
    counts = (split, len(axes) - split, rows, columns, across, across * down)
    return _kernel(unit, bool(fill)), _GatherShape(table.start + _FILL_SIZE, *counts, table.start), table


@variants
def _kernel(unit: int, fills: bool) -> Callable[..., None]:
    kind, per_word = WORDS[unit], ceiling(_WORD, unit)
    word_kind = WORDS[unit * per_word]

    @op.inlined
    def find(column: int, layout: _GatherShape) -> int:
        return locate(min(max(column, 0), layout.columns - 1), layout.axes, layout.column_rank)

    def read_source(row: int, address: int, column: int, fill: int) -> Any:
        return op.load(row + address, kind)

    def read_either(row: int, address: int, column: int, fill: int) -> Any:
        return op.load(fill + (column * unit & _FILL_SIZE - 1) if row + address < 0 else row + address, kind)

    read = op.inlined(read_either if fills else read_source)

    def read_one(row_at: int, addresses: tuple[int, ...], column: int, fill: int) -> Any:
        return read(op.load_shared(row_at, np.int64), addresses[0], column, fill)

    def read_packed(row_at: int, addresses: tuple[int, ...], column: int, fill: int) -> Any:
        row, word = op.load_shared(row_at, np.int64), 0
        for n in range(per_word):
            word |= op.cast(read(row, addresses[n], column + n, fill), np.int64) << 8 * unit * n
        return word

    read_word = op.inlined(read_one if per_word == 1 else read_packed)

    def gather_kernel(source: int, result: int, layout: _GatherShape) -> None:
        row_axes, step = skip_axes(layout.axes, layout.column_rank), per_word * layout.columns * unit
        offsets, tile = op.shared_start(), op.cast(cuda.blockIdx.x, np.int64)
        while tile < layout.tiles:
            # A tile takes rows `per_word` apart, because those have their words at the same columns.
            band = op.divide(tile, layout.tiles_across)
            top = (band & -per_word) * _TILE_ROWS + (band & per_word - 1)
            lines = min(op.divide(max(layout.rows - top, 0) + per_word - 1, per_word), _TILE_ROWS)
            line = op.cast(cuda.threadIdx.x, np.int64)
            while line < lines:
                op.store_shared(
                    offsets + 8 * line, locate(top + line * per_word, row_axes, layout.row_rank), np.int64
                )
                line += cuda.blockDim.x
            cuda.syncthreads()

            left = (tile - band * layout.tiles_across) * THREADS * per_word
            left -= top * layout.columns & per_word - 1
            column = left + cuda.threadIdx.x * per_word
            while column < min(left + THREADS * per_word, layout.columns):
                target = result + (top * layout.columns + column) * unit
                a = b = c = d = source + find(column, layout)
                if per_word > 1:
                    b = source + find(column + 1, layout)
                if per_word > 2:
                    c, d = source + find(column + 2, layout), source + find(column + 3, layout)
                sources, row_at, stop = (a, b, c, d), offsets, op.narrow(offsets + 8 * lines)
                # Four words are read before the first is written.
                while row_at + 32 <= stop and 0 <= column <= layout.columns - per_word:
                    w0 = read_word(row_at, sources, column, layout.fill)
                    w1 = read_word(row_at + 8, sources, column, layout.fill)
                    w2 = read_word(row_at + 16, sources, column, layout.fill)
                    w3 = read_word(row_at + 24, sources, column, layout.fill)
                    op.store(target, w0, word_kind)
                    op.store(target + step, w1, word_kind)
                    op.store(target + 2 * step, w2, word_kind)
                    op.store(target + 3 * step, w3, word_kind)
                    target, row_at = target + 4 * step, op.narrow(row_at + 32)
                # The last rows, and words shared with the row before or after, go a unit at a time.
                while row_at < stop:
                    for n in range(per_word):
                        if 0 <= column + n < layout.columns:
                            value = read(
                                op.load_shared(row_at, np.int64), sources[n], column + n, layout.fill
                            )
                            op.store(target + n * unit, value, kind)
                    target, row_at = target + step, op.narrow(row_at + 8)
                column += cuda.blockDim.x * per_word
            cuda.syncthreads()
            tile += cuda.gridDim.x

    return gather_kernel
