"""Area by a small whole ratio: fixed shuffles pick the pixels of a cell, so nothing need be transposed.

Unsigned integers are added as integers, rows first. Their sums are exact in float32 too, so the bits are
the same.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from preshape.backends.cpu.halving import halving_kernel
from preshape.backends.cpu.kernel import Buffer, Input, Kernel
from preshape.backends.cpu.memory import CACHE_LINE, copy, load, prefetch, store_first
from preshape.backends.cpu.spread import spread
from preshape.backends.cpu.vector import Typed, Vector, cast_like, intrinsic, shuffled, splat
from preshape.plans.tables import QUARTER_ROUNDING_UP, Pass, Resampling

_MOST_RATIO, _MOST_CHANNELS = 8, 4
# For each source dtype: what it is added in, and how many outputs make a vector.
_SUMS: dict[str, tuple[Any, int]] = {
    "uint8": (np.uint16, 32),
    "uint16": (np.int32, 32),
    "float32": (np.float32, 16),
}


def whole_ratio_launcher(
    plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """None unless the plan is one that this kernel can apply."""
    x, y = plan.x, plan.y
    height, width, channels = shape
    across, down = x.taps.index.shape[1], y.taps.index.shape[1]
    small = max(across, down) <= _MOST_RATIO and channels <= _MOST_CHANNELS
    if not (small and dtype.name in _SUMS and x.scale == 1 and _adds_runs(x) and _adds_runs(y)):
        return None
    row_size = width * channels
    corner = int(y.taps.index[0, 0]) * row_size + int(x.taps.index[0, 0]) * channels
    sizes = corner, height * row_size, row_size, y.size, x.size * channels
    quarters = y.result == dtype and dtype.kind == "u" and y.scale in (0.25, QUARTER_ROUNDING_UP)
    tables: tuple[Any, ...]
    if across == down == 2 and quarters:
        kernel, tables, spill_size = halving_kernel(channels, dtype), (*sizes, int(y.scale == 0.25)), 0
    else:
        kernel, tables = _kernel(across, down, channels, dtype, y.result), (*sizes, y.scale)
        spill_size = _lanes(across, channels, _SUMS[dtype.name][1]) * down

    def launch(images: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(images), y.size, x.size, channels), y.result)

        def run(start: int, stop: int) -> None:
            spill = [np.zeros(spill_size, dtype)] if spill_size else []
            kernel(images.ravel(), result.ravel(), start, stop, *spill, *tables)

        spread(run, len(images) * y.size, images.nbytes // 2 + result.nbytes)
        return result

    return launch


def _adds_runs(step: Pass) -> bool:
    index, weights, _ = step.taps
    plain = step.scheme == "sum" and weights.dtype == np.float32 and bool((weights == 1).all())
    return plain and bool((np.diff(index.ravel()) == 1).all())


def _picks(across: int, channels: int, outputs: int, column: int) -> list[int]:
    """Where each output's value lies in a row, for one column of its cell."""
    return [(lane // channels * across + column) * channels + lane % channels for lane in range(outputs)]


def _lanes(across: int, channels: int, outputs: int) -> int:
    """LLVM handles only vectors of a power of two well."""
    return 1 << _picks(across, channels, outputs, across - 1)[-1].bit_length()


@intrinsic
def _cell_sums(_: Any, values: Vector, across: Any, channels: Any, outputs: Any) -> Typed:
    """The sum, from left to right, of each cell's values in a row."""
    sizes = across.literal_value, channels.literal_value, outputs.literal_value
    result = Vector(values.dtype, sizes[2])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add = builder.fadd if values.is_float else builder.add
        columns = (shuffled(builder, args[0], args[0], _picks(*sizes, column)) for column in range(sizes[0]))
        return functools.reduce(add, columns, ir.Constant(context.get_value_type(result), None))

    return result(values, across, channels, outputs), emit


@functools.cache
def _kernel(across: int, down: int, channels: int, *dtypes: np.dtype[Any]) -> Kernel:
    sum_type, outputs = _SUMS[dtypes[0].name]
    zero, cell = sum_type(0), across * channels
    # A vector may end inside a pixel, which the next redoes.
    pixels, lanes = outputs // channels, _lanes(across, channels, outputs)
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

    return Kernel(sum_cells, across, down, channels)
