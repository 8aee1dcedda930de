"""Both passes of a resize in one sweep down the picture.

Filtering along y is easy to vectorise: whole rows are weighted and added. So the x pass is turned into the
same thing. A band of 16 rows is transposed, a tile at a time so that it stays in the first-level cache,
filtered, and transposed back into a ring of rows, from which the y pass reads. Every lane does the scalar
arithmetic in the scalar order, whatever the dtype or the number of channels.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.fixed_point.launch import fixed_point_launcher
from preshape.backends.cpu.kernel import Buffer, Input, Kernel, inlined
from preshape.backends.cpu.memory import (
    BAND,
    BLOCK_BYTES,
    CACHE_LINE,
    aligned,
    at,
    columns_to_rows,
    load,
    prefetch,
    row_pitch,
    rows_to_columns,
    store,
    store_first,
)
from preshape.backends.cpu.spread import spread
from preshape.backends.cpu.vector import cast_like, leading_lanes, splat
from preshape.backends.cpu.whole_ratio import whole_ratio_launcher
from preshape.machine import require_memory
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Resampling, box_taps

_SUM, _LERP, _FIXED, _FIXED_SHIFTING_TERMS = range(4)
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
    kernel = _kernel(_scheme(x), _scheme(y), group, *dtypes)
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
    return (
        _FIXED_SHIFTING_TERMS
        if step.term_shift
        else {"sum": _SUM, "lerp": _LERP, "fixed": _FIXED}[step.scheme]
    )


def _filter(step: Pass) -> tuple[Any, ...]:
    _, weights, count = step.taps
    return (
        weights.ravel(),
        count,
        weights.shape[1],
        (step.scale, weights.dtype.type(step.bias), step.shift, step.term_shift),
    )


@inlined
def _combine(
    scheme: int,
    lanes: int,
    lines: Buffer,
    x: int,
    starts: Input,
    weights: Input,
    first: int,
    count: int,
    rounding: Any,
) -> Any:
    """One output vector, from the taps `first .. first + count - 1`, as `Pass` defines it."""
    scale, bias, shift, term_shift = rounding
    if scheme == _LERP:
        near = cast_like(load(lines, at(starts, first) + x, lanes), weights)
        far = cast_like(load(lines, at(starts, first + 1) + x, lanes), weights)
        return near + (far - near) * at(weights, first + 1)
    total = splat(bias, lanes)
    tap = first
    while True:
        term = cast_like(load(lines, at(starts, tap) + x, lanes), weights) * at(weights, tap)
        if scheme == _FIXED_SHIFTING_TERMS:
            term = term >> term_shift
        total = total + term
        tap += 1
        if tap >= first + count:
            break
    if scheme == _SUM:
        return cast_like(total, scale) * scale
    return total >> shift


@functools.cache
def _kernel(x_scheme: int, y_scheme: int, group: int, *dtypes: np.dtype[Any]) -> Kernel:
    """`group` channels are filtered together along x."""
    source_type, weight_type, ring_type = dtypes[:3]
    # LLVM splits a vector of 48 into scalars when it crosses a loop, but drops the unused part of one of 64.
    used_lanes, x_lanes = group * BAND, (4 if group == 3 else group) * BAND
    y_lanes, line_size = 256 // weight_type.itemsize, CACHE_LINE // source_type.itemsize
    source_block, ring_block = BLOCK_BYTES // source_type.itemsize, BLOCK_BYTES // ring_type.itemsize

    def resample_rows(
        source: Input, result: Buffer, start: int, stop: int,
        columns: Buffer, filtered: Buffer, ring: Buffer, band: Buffer, slots: Buffer,
        rows: Input, image_size: int, channels: int, tile: int, ring_rows: int, pitch: int,
        x_starts: Input, x_weights: Input, x_count: Input, x_taps: int, x_rounding: Any,
        y_rows: Input, y_starts: Input, y_weights: Input, y_count: Input, y_taps: int, y_rounding: Any,
    ) -> None:  # fmt: skip
        columns, filtered, ring = aligned(columns), aligned(filtered), aligned(ring)
        height, width = len(y_count), len(x_count)
        row_size = width * channels
        image, y = start // height, start % height
        next_row = at(y_rows, y * y_taps)
        while start < stop:
            while next_row <= at(y_rows, y * y_taps + at(y_count, y) - 1):
                for lane in range(BAND):
                    band[lane] = image * image_size + at(rows, min(next_row + lane, len(rows) - 1))
                    slots[lane] = (next_row + lane) % ring_rows * pitch
                next_row += BAND
                left, ahead = 0, image * image_size + at(rows, min(next_row, len(rows) - 1))
                while left < width:
                    right = min(left + tile, width)
                    low = at(x_starts, left * x_taps) // BAND
                    high = at(x_starts, right * x_taps - 1) // BAND + channels
                    x = low
                    while x < high and at(band, BAND - 1) + x + source_block <= len(source):
                        rows_to_columns(source, band, x, columns, (x - low) * BAND)
                        for line in range(BAND * BLOCK_BYTES // CACHE_LINE):
                            prefetch(source, ahead + line * line_size)
                        x, ahead = x + source_block, ahead + BAND * source_block
                    for element in range((x - low) * BAND, (high - low) * BAND):  # the array's last bytes
                        columns[element] = at(source, at(band, element % BAND) + low + element // BAND)

                    channel = 0
                    while channel < channels:
                        shift, to = (channel - low) * BAND, channel * BAND
                        for x in range(left, right):
                            across = _combine(
                                x_scheme,
                                x_lanes,
                                columns,
                                shift,
                                x_starts,
                                x_weights,
                                x * x_taps,
                                at(x_count, x),
                                x_rounding,
                            )
                            store(
                                filtered, to, leading_lanes(cast_like(across, filtered), used_lanes, x_lanes)
                            )
                            to += channels * BAND
                        channel += group

                    x = 0
                    while x < (right - left) * channels:
                        columns_to_rows(filtered, x * BAND, ring, slots, left * channels + x)
                        x += ring_block
                    left = right

            x = 0
            while x < row_size:
                down = _combine(
                    y_scheme, y_lanes, ring, x, y_starts, y_weights, y * y_taps, at(y_count, y), y_rounding
                )
                store_first(result, start * row_size + x, cast_like(down, result), row_size - x)
                x += y_lanes
            start, y = start + 1, y + 1
            if y == height:
                image, y, next_row = image + 1, 0, 0

    return Kernel(resample_rows, x_scheme, y_scheme, group)
