"""Fixed-point filters from bytes to bytes, as Pillow and torch have them: two taps with each multiplication.

Sums of integers are the same in any order, so taps may be paired. A weight of more than 16 bits is split into
two digits, `high * 2**16 + low`, whose sums are joined at the end. Both passes are made in one sweep down the
picture, in either order, with a few filtered rows between them.
"""

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input, inlined
from preshape.backends.cpu.kernels.fixed_point_steps import (
    filter_rows,
    filter_tile,
    transpose_pairs,
    transpose_sums,
)
from preshape.backends.cpu.kernels.memory import aligned, at, copy, load, put, store
from preshape.backends.cpu.sizes import BLOCK, LANES, REGISTER, TILE, pairs_in_step


@inlined
def _filter_band(
    channels: int, digits: int, step: int, source: Input, corner: int, rows: Input, row: int, ahead: int,
    scratch: Buffer, room: int, to: int, pitch: int,
    firsts: Input, weights: Input, pairs: int, bias: int, shift: int,
) -> None:  # fmt: skip
    """Filter the band at `corner + rows[row:]` along x, into `scratch[to:]`. `step` is `pairs_in_step`.

    Meanwhile the next band, which begins at `ahead`, is fetched from memory.
    `scratch` starts with a tile's sums, and then has `room` for so many transposed pairs, `low .. high - 1`.
    """
    columns, pair_size = TILE * channels * REGISTER, channels * REGISTER
    # A step that begins before this pair stays inside the array.
    safe = (len(source) - at(rows, row + LANES - 1) - REGISTER - corner) // (2 * channels) + 1
    low = high = 0
    for left in range(0, len(firsts), TILE):
        right = min(left + TILE, len(firsts))
        first, needed = at(firsts, left), at(firsts, right - 1) + pairs
        if needed + step - low > room:
            high = max(high, first)
            for place in range(columns, columns + (high - first) * pair_size, REGISTER):
                store(scratch, place, load(scratch, place + (first - low) * pair_size, REGISTER))
            low = first
        steps = (min(needed, safe) - high + step - 1) // step
        if steps > 0:
            x, place = corner + high * 2 * channels, columns + (high - low) * pair_size
            transpose_pairs(source, x, rows, row, scratch, place, steps, ahead, channels)
            ahead += steps * LANES * step * 2 * channels
            high += steps * step
        while high < needed:  # the array's last bytes
            x, place = corner + high * 2 * channels, columns + (high - low) * pair_size
            for word in range(channels * LANES * 2):
                channel, lane = word // (2 * LANES), word // 2 % LANES
                offset = word % 2 * channels + channel
                put(
                    scratch,
                    place + 2 * word,
                    at(source, min(at(rows, row + lane) + x + offset, len(source) - 1)),
                )
                put(scratch, place + 2 * word + 1, 0)
            high += 1
        origin = columns - low * pair_size
        filter_tile(scratch, origin, firsts, left, right, weights, pairs, bias, shift, digits, channels)
        for x in range(0, (right - left) * channels, BLOCK):
            transpose_sums(scratch, x * REGISTER, scratch, to + left * channels + x, pitch)


def x_first(channels: int, digits: int) -> Definition:
    step = pairs_in_step(channels)

    def filter_x_first(
        source: Input, result: Buffer, start: int, stop: int, scratch: Buffer,
        image_size: int, rows: Input, room: int, ring: int, ring_rows: int, pitch: int,
        x_firsts: Input, x_weights: Input, x_pairs: int, x_bias: int, x_shift: int,
        y_spans: Input, y_starts: Input, y_weights: Input, y_counts: Input,
        y_pairs: int, y_bias: int, y_shift: int,
    ) -> None:  # fmt: skip
        scratch = aligned(scratch)
        height, row_size = len(y_counts), len(x_firsts) * channels
        image, y = start // height, start % height
        row = at(y_spans, 2 * y) & -LANES
        for unit in range(start, stop):
            while row <= at(y_spans, 2 * y + 1):
                corner = image * image_size
                ahead = corner + at(rows, min(row + LANES, len(rows) - 1))
                _filter_band(
                    channels, digits, step, source, corner, rows, row, ahead,
                    scratch, room, ring + row % ring_rows * pitch, pitch,
                    x_firsts, x_weights, x_pairs, x_bias, x_shift,
                )  # fmt: skip
                row += LANES
            is_narrow = row_size < REGISTER
            target, to = (scratch, 0) if is_narrow else (result, unit * row_size)
            filter_rows(
                scratch, ring, target, to, max(row_size, REGISTER), None,
                y_starts, y_weights, y * y_pairs, at(y_counts, y), y_bias, y_shift, digits,
            )  # fmt: skip
            if is_narrow:
                copy(result, unit * row_size, scratch, 0, row_size)
            y += 1
            if y == height:
                image, y, row = image + 1, 0, 0

    return filter_x_first


def y_first(channels: int, digits: int) -> Definition:
    step = pairs_in_step(channels)

    def filter_y_first(
        source: Input, result: Buffer, start: int, stop: int, scratch: Buffer,
        image_size: int, rows: Input, room: int, band: int, read_size: int, source_row: int, pitch: int,
        x_firsts: Input, x_weights: Input, x_pairs: int, x_bias: int, x_shift: int,
        y_starts: Input, y_weights: Input, y_counts: Input, y_pairs: int, y_bias: int, y_shift: int,
    ) -> None:  # fmt: skip
        scratch = aligned(scratch)
        height, row_size = len(y_counts), len(x_firsts) * channels
        for top in range(start, stop, LANES):
            lanes = min(LANES, stop - top)
            for lane in range(lanes):
                corner, y = (top + lane) // height * image_size, (top + lane) % height
                # The rows that the next output is the first to read.
                lowest = at(y_starts, 2 * (y + 1) * y_pairs - 1)
                fresh = (at(y_starts, 2 * min(y + 2, height) * y_pairs - 1) - lowest) // source_row
                ahead = corner + lowest + source_row, min(fresh, 2 * y_pairs), source_row
                filter_rows(
                    source, corner, scratch, at(rows, lane), read_size, ahead,
                    y_starts, y_weights, y * y_pairs, at(y_counts, y), y_bias, y_shift, digits,
                )  # fmt: skip
            _filter_band(
                channels, digits, step, scratch, 0, rows, 0, 0, scratch, room, band, pitch,
                x_firsts, x_weights, x_pairs, x_bias, x_shift,
            )  # fmt: skip
            for lane in range(lanes):
                copy(result, (top + lane) * row_size, scratch, band + lane * pitch, row_size)

    return filter_y_first
