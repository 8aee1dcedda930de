"""Picks the quickest kernel for a plan, and lays out the tables of the general one."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.fixed_point import fixed_point_launcher
from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import BAND, BLOCK_BYTES, CACHE_LINE, FIXED, LERP, SHIFTING, SUM, row_pitch
from preshape.backends.cpu.spread import spread
from preshape.backends.cpu.whole_ratio import whole_ratio_launcher
from preshape.machine import require_memory
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Resampling, box_taps

_TILE_BYTES = 10_000

Launcher = Callable[[NDArray[Any]], NDArray[Any]]


def resample(images: NDArray[Any], plan: Resampling) -> NDArray[Any]:
    if not (images.flags.c_contiguous and images.flags.aligned):
        images = images.copy()
    for launch in _launchers(plan, images.shape[1:], images.dtype):
        images = launch(images)
    return images


@functools.lru_cache(128)
def _launchers(plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[Launcher]:
    x, y = plan.x, plan.y
    if launch := fixed_point_launcher(plan, shape, dtype):
        return [launch]
    if plan.first is x:
        return [whole_ratio_launcher(plan, shape, dtype) or _launcher(x, y, shape, dtype)]
    _, width, channels = shape
    return [
        _launcher(_identity(y, X_AXIS, width, dtype), y, shape, dtype),
        _launcher(x, _identity(x, Y_AXIS, y.size, x.result), (y.size, width, channels), y.result),
    ]


def _identity(like: Pass, axis: int, size: int, result: np.dtype[Any]) -> Pass:
    taps = box_taps(size, 1, like.taps.weights.dtype.type(1))
    return dataclasses.replace(
        like, axis=axis, taps=taps, result=result, scale=like.scale.dtype.type(1), bias=0, shift=0
    )


def _launcher(x: Pass, y: Pass, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Launcher:
    height, width, channels = shape
    # Only the rows that some output reads are filtered; `y_rows` counts in that shorter list.
    is_read = np.zeros(height, bool)
    is_read[y.taps.index] = True
    rows, y_rows = np.flatnonzero(is_read), (np.cumsum(is_read) - 1)[y.taps.index]
    ring_rows = BAND + int((y_rows[:, -1] - y_rows[:, 0]).max())
    pitch = row_pitch(x.size * channels * x.result.itemsize + 8 * BLOCK_BYTES) // x.result.itemsize

    x_columns = x.taps.index.astype(np.int64) * channels
    bytes_per_output = BAND * channels * (dtype.itemsize * width / x.size + x.result.itemsize)
    tile = min(x.size, -(-int(_TILE_BYTES / bytes_per_output + 1) // 16) * 16)
    widest = int((x_columns[tile - 1 :, -1] - x_columns[: x.size - tile + 1, 0]).max()) + channels

    group = max(size for size in (1, 2, 3, 4) if channels % size == 0)
    dtypes = (dtype, x.taps.weights.dtype, x.result, y.result, x.scale.dtype, y.scale.dtype)
    kernel = kernel_for("resample.sweep", _scheme(x), _scheme(y), group, *dtypes)
    tables = (
        *(rows * (width * channels), height * width * channels, channels, tile, ring_rows, pitch),
        *((x_columns * BAND).ravel(), *_filter(x)),
        *(y_rows.ravel(), (y_rows % ring_rows * pitch).ravel(), *_filter(y)),
    )
    buffers = (
        ((widest + BLOCK_BYTES) * BAND + CACHE_LINE, dtype),
        ((tile * channels + BLOCK_BYTES) * BAND + CACHE_LINE, x.result),
        (ring_rows * pitch + CACHE_LINE, x.result),
        *[(BAND, np.dtype(np.int64))] * 2,
    )
    require_memory(sum(size * each.itemsize for size, each in buffers), "filtering so many rows into one")

    def launch(images: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(images), y.size, x.size, channels), y.result)

        def run(start: int, stop: int) -> None:
            scratch = [np.empty(*each) for each in buffers]
            kernel(images.ravel(), result.ravel(), start, stop, *scratch, *tables)

        spread(run, len(images) * y.size, images.nbytes * len(rows) // height + result.nbytes)
        return result

    return launch


def _scheme(step: Pass) -> int:
    return SHIFTING if step.term_shift else {"sum": SUM, "lerp": LERP, "fixed": FIXED}[step.scheme]


def _filter(step: Pass) -> tuple[Any, ...]:
    _, weights, count = step.taps
    return (
        weights.ravel(),
        count,
        weights.shape[1],
        (step.scale, weights.dtype.type(step.bias), step.shift, step.term_shift),
    )
