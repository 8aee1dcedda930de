"""Area by a small whole ratio: fixed shuffles pick the pixels of a cell, so nothing need be transposed.

Unsigned integers are added as integers, rows first. Their sums are exact in float32 too, so the bits are
the same.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input
from preshape.backends.cpu.kernels.memory import copy, load, prefetch, store_first
from preshape.backends.cpu.kernels.vector import Typed, Vector, cast_like, intrinsic, shuffled, splat
from preshape.backends.cpu.sizes import (
    CACHE_LINE,
    CELL_SUMS,
    cell_lanes,
    cell_picks,
)


@intrinsic
def _cell_sums(_: Any, values: Vector, across: Any, channels: Any, outputs: Any) -> Typed:
    """The sum, from left to right, of each cell's values in a row."""
    sizes = across.literal_value, channels.literal_value, outputs.literal_value
    result = Vector(values.dtype, sizes[2])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add = builder.fadd if values.is_float else builder.add
        columns = (
            shuffled(builder, args[0], args[0], cell_picks(*sizes, column)) for column in range(sizes[0])
        )
        return functools.reduce(add, columns, ir.Constant(context.get_value_type(result), None))

    return result(values, across, channels, outputs), emit


def summing(across: int, down: int, channels: int, *dtypes: np.dtype[Any]) -> Definition:
    sum_type, outputs = CELL_SUMS[dtypes[0].name]
    zero, cell = sum_type(0), across * channels
    # A vector may end inside a pixel, which the next redoes.
    pixels, lanes = outputs // channels, cell_lanes(across, channels, outputs)
    is_exact, line_size = dtypes[0].kind == "u", CACHE_LINE // dtypes[0].itemsize

    def sum_cells(
        source: Input, result: Buffer, start: int, stop: int, spill: Buffer,
        corner: int, image_size: int, row_size: int, height: int, result_row: int, scale: Any,
    ) -> None:  # fmt: skip
        for unit in range(start, stop):
            x = unit // height * image_size + corner + unit % height * down * row_size
            to, end = unit * result_row, (unit + 1) * result_row
            while to < end:
                block, top, stride = source, x, row_size
                if x + (down - 1) * row_size + lanes > len(source):  # the array's last bytes
                    for row in range(down):
                        first = x + row * row_size
                        copy(spill, row * lanes, source, first, min(lanes, len(source) - first))
                    block, top, stride = spill, 0, lanes
                total, columns = splat(zero, outputs), splat(zero, lanes)
                for row in range(down):
                    values = cast_like(load(block, top + row * stride, lanes), zero)
                    if is_exact:
                        columns = columns + values
                    else:
                        total = total + _cell_sums(values, across, channels, outputs)
                    for place in range(0, pixels * cell, line_size):
                        prefetch(source, x + (down + row) * row_size + place)
                if is_exact:
                    total = _cell_sums(columns, across, channels, outputs)
                means = cast_like(cast_like(total, scale) * scale, result)
                store_first(result, to, means, end - to)
                x, to = x + pixels * cell, to + pixels * channels

    return sum_cells
