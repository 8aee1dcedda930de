"""Selections in one sweep over the result: a table of source rows, and a selection within each row."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.byte_shuffle import shuffle_tables
from preshape.backends.cpu.kernel import Buffer, Input, Kernel, inlined
from preshape.backends.cpu.memory import at, copy, load, store
from preshape.backends.cpu.spread import spread
from preshape.backends.host import write_fill
from preshape.plans.tables import Selection

_WIDEST_MOVE = 16


def gather(
    array: NDArray[Any], selections: Sequence[Selection | None], fill: np.generic | None
) -> NDArray[Any]:
    if not any(selections):
        return array.copy()
    result = _launcher(tuple(selections), array.shape, array.itemsize)(array)
    if fill is not None:
        write_fill(result, selections, fill)
    return result


@functools.lru_cache(128)
def _launcher(
    selections: tuple[Selection | None, ...], shape: tuple[int, ...], itemsize: int
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    result_shape = tuple(each.size if each else n for each, n in zip(selections, shape, strict=True))
    if 0 in shape or 0 in result_shape:  # nothing to take: whatever the result holds is fill
        return lambda array: np.empty(result_shape, array.dtype)
    # Axes before the first selection are a batch, and those after the last one make up a "pixel" of bytes.
    chosen = [(axis, selection) for axis, selection in enumerate(selections) if selection]
    (first, _), (last, across) = chosen[0], chosen[-1]
    strides = [math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape))]
    rows = np.zeros(1, np.int64)
    for axis in range(first, last):
        indices = np.maximum(each.indices(), 0) if (each := selections[axis]) else np.arange(shape[axis])
        rows = np.add.outer(rows, indices * strides[axis]).ravel()
    pixel = strides[last]
    head, tail = (np.maximum(indices, 0) * pixel for indices in (across.head, across.tail))
    batch_stride, row_size, units = (
        shape[first] * strides[first],
        shape[last] * pixel,
        math.prod(result_shape[:last]),
    )
    only_head = across.size == len(head)
    kernel, tables = (only_head and shuffle_tables(head, pixel, row_size, units)) or (
        _kernel(pixel if pixel <= _WIDEST_MOVE else 0),
        (row_size, pixel, head, across.start * pixel, across.length * pixel, tail),
    )
    tables = (rows, batch_stride, *tables)

    def launch(array: NDArray[Any]) -> NDArray[Any]:
        result = np.empty(result_shape, array.dtype)
        source, target = array.ravel().view(np.uint8), result.ravel().view(np.uint8)
        spread(lambda start, stop: kernel(source, target, start, stop, *tables), units, 2 * len(target))
        return result

    return launch


@inlined
def _take(
    pixel: int, move: int, source: Input, row: int, row_size: int, offsets: Input, result: Buffer, to: int
) -> int:
    """Append the pixels at `offsets` in a row, each by one move of `move` bytes where that is safe."""
    done = 0
    # A move that is wider than its pixel must not pass the end of the source, nor of this part of the result.
    if pixel <= move and row + row_size + move - pixel <= len(source):
        while done + 8 < len(offsets):
            for step in range(8):
                store(result, to + step * pixel, load(source, row + at(offsets, done + step), move))
            done, to = done + 8, to + 8 * pixel
    while done < len(offsets):
        copy(result, to, source, row + at(offsets, done), pixel)
        done, to = done + 1, to + pixel
    return to


@functools.cache
def _kernel(fixed_pixel: int) -> Kernel:
    """A small pixel's size is compiled in; 0 stands for any size."""
    move = 1 << max(fixed_pixel - 1, 0).bit_length()

    def gather_rows(
        source: Input, result: Buffer, start: int, stop: int, rows: Input, batch_stride: int, row_size: int,
        any_pixel: int, head: Input, run_start: int, run_size: int, tail: Input,
    ) -> None:  # fmt: skip
        pixel = fixed_pixel or any_pixel
        result_row = (len(head) + len(tail)) * pixel + run_size
        base, position, previous = start // len(rows) * batch_stride, start % len(rows), -1
        for unit in range(start, stop):
            row, to = base + at(rows, position), unit * result_row
            if row == previous:
                copy(result, to, result, to - result_row, result_row)
            else:
                if run_size:  # first, as it brings the row into the cache for both edges
                    copy(result, to + len(head) * pixel, source, row + run_start, run_size)
                to = _take(pixel, move, source, row, row_size, head, result, to)
                _take(pixel, move, source, row, row_size, tail, result, to + run_size)
            position, previous = position + 1, row
            if position == len(rows):
                base, position = base + batch_stride, 0

    return Kernel(gather_rows, fixed_pixel)
