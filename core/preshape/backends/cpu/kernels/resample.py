"""Both passes of a resize in one sweep down the picture.

Filtering along y is easy to vectorise: whole rows are weighted and added. So the x pass is turned into the
same thing. A band of 16 rows is transposed, a tile at a time so that it stays in the first-level cache,
filtered, and transposed back into a ring of rows, from which the y pass reads. Every lane does the scalar
arithmetic in the scalar order, whatever the dtype or the number of channels.
"""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input, inlined
from preshape.backends.cpu.kernels.memory import (
    aligned,
    at,
    columns_to_rows,
    load,
    prefetch,
    rows_to_columns,
    store,
    store_first,
)
from preshape.backends.cpu.kernels.vector import cast_like, picked_bytes, splat
from preshape.backends.cpu.sizes import BAND, BLOCK, BLOCK_BYTES, CACHE_LINE, LERP, PICKED_ROWS, SHIFTING, SUM


@inlined
def _term(scheme: int, values: Any, weight: Any, rounding: Any) -> Any:
    term = cast_like(values, weight) * weight
    if scheme == SHIFTING:
        return term >> rounding[3]
    return term


@inlined
def _finished(scheme: int, total: Any, rounding: Any) -> Any:
    if scheme == SUM:
        return cast_like(total, rounding[0]) * rounding[0]
    return total >> rounding[2]


@inlined
def _lerp(near: Any, far: Any, weight: Any) -> Any:
    start = cast_like(near, weight)
    return start + (cast_like(far, weight) - start) * weight


@inlined
def _combine(
    scheme: int, lanes: int, more_lanes: int, lines: Buffer, x: int,
    starts: Input, weights: Input, first: int, count: int, rounding: Any,
) -> Any:  # fmt: skip
    """Two output vectors that lie side by side, from `count` taps at `first`, as `Pass` defines them.

    LLVM handles only vectors of a power of two well, so three channels take two. One that is unused is free.
    """
    if scheme == LERP:
        near, far, weight = at(starts, first) + x, at(starts, first + 1) + x, at(weights, first + 1)
        return (
            _lerp(load(lines, near, lanes), load(lines, far, lanes), weight),
            _lerp(load(lines, near + lanes, more_lanes), load(lines, far + lanes, more_lanes), weight),
        )
    total, more = splat(rounding[1], lanes), splat(rounding[1], more_lanes)
    tap = first
    while True:
        place, weight = at(starts, tap) + x, at(weights, tap)
        total = total + _term(scheme, load(lines, place, lanes), weight, rounding)
        more = more + _term(scheme, load(lines, place + lanes, more_lanes), weight, rounding)
        tap += 1
        if tap >= first + count:
            break
    return _finished(scheme, total, rounding), _finished(scheme, more, rounding)


@inlined
def _filter_down(
    scheme: int, lanes: int, ring: Buffer, result: Buffer, to: int, row_size: int,
    starts: Input, weights: Input, first: int, count: int, rounding: Any,
) -> None:  # fmt: skip
    x = 0
    while x < row_size:
        down, _ = _combine(scheme, lanes, 1, ring, x, starts, weights, first, count, rounding)
        store_first(result, to + x, cast_like(down, result), row_size - x)
        x += lanes


def sweep(x_scheme: int, y_scheme: int, group: int, *dtypes: np.dtype[Any]) -> Definition:
    """`group` channels are filtered together along x."""
    source_type, weight_type, ring_type = dtypes[:3]
    x_lanes = (2 if group == 3 else group) * BAND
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
                            across, third = _combine(
                                x_scheme, x_lanes, BAND, columns, shift,
                                x_starts, x_weights, x * x_taps, at(x_count, x), x_rounding,
                            )  # fmt: skip
                            store(filtered, to, cast_like(across, filtered))
                            if group == 3:
                                store(filtered, to + x_lanes, cast_like(third, filtered))
                            to += channels * BAND
                        channel += group

                    x = 0
                    while x < (right - left) * channels:
                        columns_to_rows(filtered, x * BAND, ring, slots, left * channels + x)
                        x += ring_block
                    left = right

            _filter_down(
                y_scheme, y_lanes, ring, result, start * row_size, row_size,
                y_starts, y_weights, y * y_taps, at(y_count, y), y_rounding,
            )  # fmt: skip
            start, y = start + 1, y + 1
            if y == height:
                image, y, next_row = image + 1, 0, 0

    return resample_rows


def picking_sweep(x_scheme: int, y_scheme: int, *dtypes: np.dtype[Any]) -> Definition:
    """For bytes and two taps along x. A shuffle picks the taps of eight outputs, so nothing is transposed."""
    y_lanes = 256 // dtypes[1].itemsize

    def resample_rows(
        source: Input, result: Buffer, start: int, stop: int, ring: Buffer,
        rows: Input, image_size: int, row_size: int, ring_rows: int, pitch: int,
        blocks: Input, picks: Input, x_weights: Input, x_rounding: Any,
        y_rows: Input, y_starts: Input, y_weights: Input, y_count: Input, y_taps: int, y_rounding: Any,
    ) -> None:  # fmt: skip
        ring, height = aligned(ring), len(y_count)
        image, y = start // height, start % height
        next_row = at(y_rows, y * y_taps) & -PICKED_ROWS
        for unit in range(start, stop):
            while next_row <= at(y_rows, y * y_taps + at(y_count, y) - 1):
                corner, top = image * image_size, next_row % ring_rows * pitch
                lines = (
                    at(rows, next_row),
                    at(rows, next_row + 1),
                    at(rows, next_row + 2),
                    at(rows, next_row + 3),
                )
                for chunk in range(len(blocks) // 2):
                    low, high = corner + at(blocks, 2 * chunk), corner + at(blocks, 2 * chunk + 1)
                    near_picks, far_picks = load(picks, 64 * chunk, 32), load(picks, 64 * chunk + 32, 32)
                    near_weights, far_weights = (
                        load(x_weights, 16 * chunk, 8),
                        load(x_weights, 16 * chunk + 8, 8),
                    )
                    to = top + 8 * chunk
                    for line in lines:
                        first, second = load(source, line + low, BLOCK), load(source, line + high, BLOCK)
                        near, far = (
                            picked_bytes(first, second, near_picks),
                            picked_bytes(first, second, far_picks),
                        )
                        if x_scheme == LERP:
                            across = _lerp(near, far, far_weights)
                        else:
                            total = _term(x_scheme, near, near_weights, x_rounding) + x_rounding[1]
                            total = total + _term(x_scheme, far, far_weights, x_rounding)
                            across = _finished(x_scheme, total, x_rounding)
                        store(ring, to, cast_like(across, ring))
                        to += pitch
                next_row += PICKED_ROWS
            _filter_down(
                y_scheme, y_lanes, ring, result, unit * row_size, row_size,
                y_starts, y_weights, y * y_taps, at(y_count, y), y_rounding,
            )  # fmt: skip
            y += 1
            if y == height:
                image, y, next_row = image + 1, 0, 0

    return resample_rows
