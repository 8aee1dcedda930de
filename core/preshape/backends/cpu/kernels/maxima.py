"""Each column's greatest value and its row, in one pass over a table whose columns mostly hold nothing."""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input
from preshape.backends.cpu.kernels.memory import at, load, put
from preshape.backends.cpu.kernels.vector import (
    above,
    at_most,
    greatest,
    greatest_lane,
    least,
    least_lane,
    lowest_bit,
    splat,
)
from preshape.backends.cpu.sizes import MAXIMA_LANES as _LANES

_ROWS = 8
"""Read side by side: more than the processor can fetch ahead would be slower."""


def column_maxima(
    table: Input, threshold: Any, low: Any, high: Any, best: Buffer, rows: Buffer, columns: Buffer
) -> int:
    """The count of columns above `threshold`, which go to the front; or -1 if a value is out of range."""
    width = len(best)
    height = len(table) // width
    for column in range(width):
        put(best, column, threshold)
    lowest, highest, total = splat(high, _LANES), splat(low, _LANES), splat(np.float32(0), _LANES)
    for top in range(0, height, _ROWS):
        for step in range(0, width, _LANES):
            left = min(step, width - _LANES)  # the last vector overlaps the one before it
            large = small = added = load(table, top * width + left, _LANES)
            for row in range(1, _ROWS):
                values = load(table, min(top + row, height - 1) * width + left, _LANES)
                large, small, added = greatest(large, values), least(small, values), added + values
            lowest, highest, total = least(lowest, small), greatest(highest, large), total + added
            better = above(large, load(best, left, _LANES))
            while better:
                column = left + lowest_bit(better)
                better &= better - 1
                for row in range(top, min(top + _ROWS, height)):
                    if at(table, row * width + column) > at(best, column):
                        put(best, column, at(table, row * width + column))
                        put(rows, column, row)
    has_nan = at_most(total, np.float32(np.inf)) != (1 << _LANES) - 1  # only a sum is sure to keep one
    if has_nan or least_lane(lowest) < low or greatest_lane(highest) > high:
        return -1
    count = 0
    for column in range(width):
        if at(best, column) > threshold:
            put(best, count, at(best, column))
            put(rows, count, at(rows, column))
            put(columns, count, column)
            count += 1
    return count
