"""Picks the quickest kernel for a plan, and lays out the tables of the general ones."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.fixed_point import fixed_point_launcher
from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.launch import Launcher, launcher, rows_read
from preshape.backends.cpu.sizes import (
    BAND,
    BLOCK,
    BLOCK_BYTES,
    CACHE_LINE,
    FIXED,
    LERP,
    PICKED_ROWS,
    SHIFTING,
    SUM,
    row_pitch,
)
from preshape.backends.cpu.target import X86
from preshape.backends.cpu.whole_ratio import whole_ratio_launcher
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Resampling, box_taps

_TILE_BYTES = 10_000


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
        return [
            whole_ratio_launcher(plan, shape, dtype)
            or _picking_launcher(plan, shape, dtype)
            or _launcher(x, y, shape, dtype)
        ]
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
    rows, y_rows = rows_read(y.taps.index, height)
    ring_rows = BAND + int((y_rows[:, -1] - y_rows[:, 0]).max())
    pitch = _ring_pitch(x, channels)

    x_columns = x.taps.index.astype(np.int64) * channels
    bytes_per_output = BAND * channels * (dtype.itemsize * width / x.size + x.result.itemsize)
    tile = min(x.size, -(-int(_TILE_BYTES / bytes_per_output + 1) // 16) * 16)
    widest = int((x_columns[tile - 1 :, -1] - x_columns[: x.size - tile + 1, 0]).max()) + channels

    group = max(size for size in (1, 2, 3, 4) if channels % size == 0)
    kernel = kernel_for("resample.sweep", _scheme(x), _scheme(y), group, *_dtypes(x, y, dtype))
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
    read = len(rows) * width * channels * dtype.itemsize
    return launcher(kernel, Resampling(x, y), channels, buffers, tables, read)


def _picking_launcher(plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Launcher | None:
    """None unless every four outputs along x take their two taps from one block of bytes."""
    x, y = plan.x, plan.y
    height, width, channels = shape
    index, weights, _ = x.taps
    suits = dtype == np.uint8 and index.shape[1] == 2 and weights.itemsize == 4
    if not (X86 == "avx2" and suits and width * channels >= BLOCK):
        return None
    row_size = x.size * channels
    pixel, channel = np.divmod(np.minimum(np.arange(row_size + -row_size % 8), row_size - 1), channels)
    places = (index.astype(np.int64)[pixel] * channels + channel[:, None]).reshape(-1, 8)
    blocks = np.minimum(places.min(axis=1), width * channels - BLOCK)
    if (places := places - blocks[:, None]).max() >= BLOCK:
        return None
    # For each eight outputs, the first taps and then the second. A pick is one byte of an int32.
    picks, weights = (each.reshape(-1, 8, 2).transpose(0, 2, 1).ravel() for each in (places, weights[pixel]))
    picks = (picks | 0x80808000).astype("<u4").view(np.uint8)

    rows, y_rows = rows_read(y.taps.index, height)
    rows = rows.take(np.arange(len(rows) + -len(rows) % PICKED_ROWS), mode="clip")
    ring_rows = (int((y_rows[:, -1] - y_rows[:, 0]).max()) + 2 * PICKED_ROWS - 1) // PICKED_ROWS * PICKED_ROWS
    pitch = _ring_pitch(x, channels)
    tables = (
        *(rows * (width * channels), height * width * channels, row_size, ring_rows, pitch),
        *(blocks, picks, weights, _filter(x)[-1]),
        *(y_rows.ravel(), (y_rows % ring_rows * pitch).ravel(), *_filter(y)),
    )
    kernel = kernel_for("resample.picking_sweep", _scheme(x), _scheme(y), *_dtypes(x, y, dtype))
    ring = ring_rows * pitch + CACHE_LINE, x.result
    return launcher(kernel, plan, channels, [ring], tables, len(rows) * width * channels)


def _ring_pitch(x: Pass, channels: int) -> int:
    return row_pitch(x.size * channels * x.result.itemsize + 9 * BLOCK_BYTES) // x.result.itemsize


def _dtypes(x: Pass, y: Pass, source: np.dtype[Any]) -> tuple[np.dtype[Any], ...]:
    return source, x.taps.weights.dtype, x.result, y.result, x.scale.dtype, y.scale.dtype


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
