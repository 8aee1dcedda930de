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
from preshape.backends.cpu.kernels.vector import cast_like, leading_lanes, splat
from preshape.backends.cpu.sizes import BAND, BLOCK_BYTES, CACHE_LINE, LERP, SHIFTING, SUM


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
    if scheme == LERP:
        near = cast_like(load(lines, at(starts, first) + x, lanes), weights)
        far = cast_like(load(lines, at(starts, first + 1) + x, lanes), weights)
        return near + (far - near) * at(weights, first + 1)
    total = splat(bias, lanes)
    tap = first
    while True:
        term = cast_like(load(lines, at(starts, tap) + x, lanes), weights) * at(weights, tap)
        if scheme == SHIFTING:
            term = term >> term_shift
        total = total + term
        tap += 1
        if tap >= first + count:
            break
    if scheme == SUM:
        return cast_like(total, scale) * scale
    return total >> shift


def sweep(x_scheme: int, y_scheme: int, group: int, *dtypes: np.dtype[Any]) -> Definition:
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

    return resample_rows
