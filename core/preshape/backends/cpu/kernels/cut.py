"""Looks bytes up, and writes them cell by cell. A cell is a patch, or a whole crop."""

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input
from preshape.backends.cpu.kernels.memory import at, copy, put


def cutting(fixed_channels: int, fixed_width: int, channels_first: bool) -> Definition:
    """Three channels and a patch's width are compiled in; 0 stands for any number."""

    def cut_cells(
        source: Input, result: Buffer, table: Input, start: int, stop: int, corner: int, pitch: int,
        any_channels: int, height: int, any_width: int, across: int, merge: int, repeat: int,
    ) -> None:  # fmt: skip
        """`start` and `stop` count the lines of all cells. With `repeat`, they are whole cells."""
        channels, width = fixed_channels or any_channels, fixed_width or any_width
        plane = height * width
        for cell in range(start // height, (stop + height - 1) // height):
            group, within = divmod(cell, merge * merge)
            row, column = divmod(group * merge, across)
            top, left = (row * merge + within // merge) * height, (column + within % merge) * width
            first = cell * plane * channels * repeat
            for y in range(max(start - cell * height, 0), min(stop - cell * height, height)):
                line = corner + (top + y) * pitch + left * channels
                if channels_first:
                    for x in range(width):
                        for channel in range(channels):
                            value = at(table, 256 * channel + at(source, line + x * channels + channel))
                            put(result, first + channel * repeat * plane + y * width + x, value)
                    continue
                for turn in range(repeat):
                    to = first + y * width * channels * repeat + turn
                    for x in range(width):
                        for channel in range(channels):
                            value = at(table, 256 * channel + at(source, line + x * channels + channel))
                            put(result, to + (x * channels + channel) * repeat, value)
            for channel in range(channels if channels_first else 0):
                to = first + channel * repeat * plane
                for turn in range(1, repeat):
                    copy(result, to + turn * plane, result, to, plane)

    return cut_cells
