"""Crops and patches, looked up and written straight into their batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.spread import spread
from preshape.plans.cutting import Cutting, Window

_WIDEST_UNROLLED = 32


def cut(
    crops: Sequence[tuple[NDArray[Any], Window, int]], shape: tuple[int, int], plan: Cutting
) -> NDArray[Any]:
    result, written = np.empty(shape, plan.table.dtype), 0
    source = dense = None
    for pixels, window, start in crops:
        if dense is None or pixels is not source:
            source, dense = pixels, np.ascontiguousarray(pixels)
        result[written:start] = 0
        written = start + (window.height * window.width // plan.patching.side**2 if plan.patching else 1)
        _write(dense, window, result[start:written], plan)
    result[written:] = 0
    return result


def _write(pixels: NDArray[Any], window: Window, rows: NDArray[Any], plan: Cutting) -> None:
    side, merge, repeat = plan.patching or (0, 1, 1)
    (top, left, height, width), channels = window, pixels.shape[2]
    fits = top + height <= pixels.shape[0] and left + width <= pixels.shape[1] and channels == len(plan.table)
    if not fits or rows.size != height * width * channels * repeat or (side and width % (side * merge)):
        raise ValueError(f"{window} of a picture of shape {pixels.shape} does not fit rows of {rows.shape}")
    # Values are only moved, so they are unsigned integers of their size.
    bits, pitch = np.dtype(f"u{rows.itemsize}"), pixels.shape[1] * channels
    constants = 3 * (channels == 3), side * (side <= _WIDEST_UNROLLED), repeat, plan.channels_first
    kernel = kernel_for("cut.cutting", *constants, dtype=bits)
    arrays = pixels.ravel(), rows.ravel().view(bits), plan.table.ravel().view(bits)
    cell = (side, side) if side else (height, width)
    numbers = top * pitch + left * channels, pitch, channels, *cell, width // cell[1], merge
    spread(lambda start, stop: kernel(*arrays, start, stop, *numbers), len(rows) * cell[0], rows.nbytes)
