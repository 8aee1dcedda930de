"""Border, scaling and layout in one pass."""

from preshape.backends.cpu.kernels.declaring import Buffer, Input
from preshape.backends.cpu.kernels.memory import at, copy, put

_AT_ONCE = 4


def lay_out_rows(
    source: Input, result: Buffer, start: int, stop: int,
    top: int, left: int, height: int, width: int, channels: int, copies: bool,
    order: Input, table: Input, border: Input, planes: int,
) -> None:  # fmt: skip
    """With channels last there is one plane, in which a pixel takes `step` values."""
    plane_size, row_size, step = len(result) // planes, len(border) // planes, len(order) // planes
    for y in range(start, stop):
        shows = top <= y < top + height
        before, after = (left * step, (left + width) * step) if shows else (row_size, row_size)
        for plane in range(planes if after - before < row_size else 0):
            to = plane * plane_size + y * row_size
            copy(result, to, border, plane * row_size, before)
            copy(result, to + after, border, plane * row_size, row_size - after)
        if not shows:
            continue
        row, corner = (y - top) * width * channels, y * row_size + before
        if copies:
            copy(result, corner, source, row, width * channels)
            continue
        for channel in range(len(order)):
            x, to = row + at(order, channel), corner + channel * (plane_size if step == 1 else 1)
            values, end = table[256 * channel :], to + width * step
            while to + _AT_ONCE * step <= end:
                for i in range(_AT_ONCE):
                    put(result, to + i * step, at(values, at(source, x + i * channels)))
                x, to = x + _AT_ONCE * channels, to + _AT_ONCE * step
            while to < end:
                put(result, to, at(values, at(source, x)))
                x, to = x + channels, to + step
