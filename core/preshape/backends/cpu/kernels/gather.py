"""Copies the selected rows, and the selected pixels of each."""

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input, inlined
from preshape.backends.cpu.kernels.memory import at, copy, load, store


@inlined
def _take(
    pixel: int, move: int, source: Input, row: int, row_size: int, offsets: Input, result: Buffer, to: int
) -> int:
    """Append the pixels at `offsets` in a row, each by one move of `move` bytes where that is safe."""
    done = 0
    # A move that is wider than its pixel must not pass the end of the source, nor of this part of the result.
    if pixel <= move and row + row_size + move - pixel <= len(source):
        while done + 8 < len(offsets):
            for step in range(8):
                store(result, to + step * pixel, load(source, row + at(offsets, done + step), move))
            done, to = done + 8, to + 8 * pixel
    while done < len(offsets):
        copy(result, to, source, row + at(offsets, done), pixel)
        done, to = done + 1, to + pixel
    return to


def gathering(fixed_pixel: int) -> Definition:
    """A small pixel's size is compiled in; 0 stands for any size."""
    move = 1 << max(fixed_pixel - 1, 0).bit_length()

    def gather_rows(
        source: Input, result: Buffer, start: int, stop: int, rows: Input, batch_stride: int, row_size: int,
        any_pixel: int, head: Input, run_start: int, run_size: int, tail: Input,
    ) -> None:  # fmt: skip
        pixel = fixed_pixel or any_pixel
        result_row = (len(head) + len(tail)) * pixel + run_size
        base, position, previous = start // len(rows) * batch_stride, start % len(rows), -1
        for unit in range(start, stop):
            row, to = base + at(rows, position), unit * result_row
            if row == previous:
                copy(result, to, result, to - result_row, result_row)
            else:
                if run_size:  # first, as it brings the row into the cache for both edges
                    copy(result, to + len(head) * pixel, source, row + run_start, run_size)
                to = _take(pixel, move, source, row, row_size, head, result, to)
                _take(pixel, move, source, row, row_size, tail, result, to + run_size)
            position, previous = position + 1, row
            if position == len(rows):
                base, position = base + batch_stride, 0

    return gather_rows
