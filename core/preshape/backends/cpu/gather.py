"""Selections in one sweep over the result: a table of source rows, and a selection within each row."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.byte_shuffle import shuffle_tables
from preshape.backends.cpu.kernel import kernel_for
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
        kernel_for("gather.gathering", pixel if pixel <= _WIDEST_MOVE else 0),
        (row_size, pixel, head, across.start * pixel, across.length * pixel, tail),
    )
    tables = (rows, batch_stride, *tables)

    def launch(array: NDArray[Any]) -> NDArray[Any]:
        result = np.empty(result_shape, array.dtype)
        source, target = array.ravel().view(np.uint8), result.ravel().view(np.uint8)
        spread(lambda start, stop: kernel(source, target, start, stop, *tables), units, 2 * len(target))
        return result

    return launch
