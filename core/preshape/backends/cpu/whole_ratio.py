"""Area by a small whole ratio on unsigned integers. The sums are exact, so any order gives the same bits.

Rows are added first, in 16 bits where they fit, which leaves little for the sideways step to shuffle.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import Buffer, Input, Kernel
from preshape.backends.cpu.memory import at, load, store, store_first
from preshape.backends.cpu.spread import spread
from preshape.backends.cpu.vector import cast_like, leading_lanes
from preshape.plans.tables import Pass, Resampling

_MOST_ACROSS = _MOST_CHANNELS = 4
_MOST_SUMMED = 256  # so many bytes fit uint16, and so many uint16 are exact in float32
_LANES = 64
_OUTPUT_LANES = 32


def whole_ratio_launcher(
    plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """None unless the plan is one that this kernel can apply."""
    x, y = plan.x, plan.y
    height, width, channels = shape
    across, down = x.taps.index.shape[1], y.taps.index.shape[1]
    fits = across <= _MOST_ACROSS and across * down <= _MOST_SUMMED and channels <= _MOST_CHANNELS
    if not (fits and dtype.kind == "u" and x.scale == 1 and _adds_runs(x) and _adds_runs(y)):
        return None
    row_size, span = width * channels, x.size * across * channels
    corner = int(y.taps.index[0, 0]) * row_size + int(x.taps.index[0, 0]) * channels
    sizes = corner, height * row_size, row_size, y.size, span, down
    sum_type = np.uint16 if dtype.itemsize == 1 else np.int32
    kernel = _kernel(across, channels, dtype, y.result)

    def launch(images: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(images), y.size, x.size, channels), y.result)

        def run(start: int, stop: int) -> None:
            sums = np.empty(span + (_OUTPUT_LANES + channels) * across, sum_type)
            kernel(images.ravel(), result.ravel(), start, stop, sums, *sizes, y.scale)

        spread(run, len(images) * y.size, images.nbytes // 2 + result.nbytes)
        return result

    return launch


def _adds_runs(step: Pass) -> bool:
    index, weights, _ = step.taps
    plain = step.scheme == "sum" and weights.dtype == np.float32 and bool((weights == 1).all())
    return plain and bool((np.diff(index.ravel()) == 1).all())


@functools.cache
def _kernel(across: int, channels: int, *dtypes: np.dtype[Any]) -> Kernel:
    cell = across * channels
    # LLVM packs only vectors of a power of two well, so one may end in part of a pixel, which the next redoes.
    pixels, spare = divmod(_OUTPUT_LANES, channels)
    lanes = pixels * cell + spare

    def sum_cells(
        source: Input, result: Buffer, start: int, stop: int, sums: Buffer,
        corner: int, image_size: int, row_size: int, height: int, span: int, down: int, scale: Any,
    ) -> None:  # fmt: skip
        for unit in range(start, stop):
            top = unit // height * image_size + corner + unit % height * down * row_size
            x = 0
            while x < span and top + (down - 1) * row_size + x + _LANES <= len(source):
                total = cast_like(load(source, top + x, _LANES), sums)
                if down == 2:
                    total = total + cast_like(load(source, top + row_size + x, _LANES), sums)
                else:
                    for row in range(1, down):
                        total = total + cast_like(load(source, top + row * row_size + x, _LANES), sums)
                store_first(sums, x, total, len(sums) - x)
                x += _LANES
            for rest in range(x, span):  # the array's last bytes
                sums[rest] = 0
                for row in range(down):
                    sums[rest] += at(source, top + row * row_size + rest)

            x, to, end = 0, unit * (span // across), (unit + 1) * (span // across)
            while to < end:
                cells = load(sums, x, lanes)
                for column in range(1, across):
                    cells = cells + load(sums, x + column * channels, lanes)
                means = cast_like(leading_lanes(cells, channels, cell), scale) * scale
                store_first(result, to, cast_like(means, result), end - to)
                x, to = x + pixels * cell, to + pixels * channels

    return Kernel(sum_cells, across, channels)
