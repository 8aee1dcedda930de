"""Looks bytes up, and writes them cell by cell. A cell is a patch, or a whole crop."""

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input
from preshape.backends.cpu.kernels.memory import at, prefetch, put
from preshape.backends.cpu.sizes import CACHE_LINE


def cutting(fixed_channels: int, fixed_width: int, repeat: int, channels_first: bool) -> Definition:
    """Three channels and a patch's width are compiled in; 0 stands for any number."""

    def cut_cells(
        source: Input, result: Buffer, table: Input, start: int, stop: int, corner: int, pitch: int,
        any_channels: int, height: int, any_width: int, across: int, merge: int,
    ) -> None:  # fmt: skip
        """`start` and `stop` count the lines of all cells."""
        channels, width = fixed_channels or any_channels, fixed_width or any_width
        plane = height * width
        pixel_step, copy_step = (1, plane) if channels_first else (channels * repeat, 1)
        for cell in range(start // height, (stop + height - 1) // height):
            group, within = divmod(cell, merge * merge)
            row, column = divmod(group * merge, across)
            top, left = (row * merge + within // merge) * height, (column + within % merge) * width
            for y in range(max(start - cell * height, 0), min(stop - cell * height, height)):
                line = corner + (top + y) * pitch + left * channels
                to = cell * plane * channels * repeat + y * width * pixel_step
                if fixed_width and channels_first:  # the processor cannot foresee where the next patch goes
                    share = width * channels * repeat
                    for ahead in range(0, share, CACHE_LINE // 4):
                        prefetch(result, ((cell + 1) * height + y) * share + ahead)
                for x in range(width):
                    for channel in range(channels):
                        value = at(table, 256 * channel + at(source, line + x * channels + channel))
                        for turn in range(repeat):
                            put(result, to + x * pixel_step + (channel * repeat + turn) * copy_step, value)

    return cut_cells
