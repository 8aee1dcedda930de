"""Nearest at a small ratio: 16 result bytes at once, looked up in the few source vectors that hold them."""

from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input
from preshape.backends.cpu.kernels.memory import at, copy, load, store
from preshape.backends.cpu.kernels.vector import look_up
from preshape.backends.cpu.sizes import BLOCK


def shuffling(vectors: int) -> Definition:
    def shuffle_rows(
        source: Input, result: Buffer, start: int, stop: int, rows: Input, batch_stride: int,
        result_row: int, starts: Input, picks: Input,
    ) -> None:  # fmt: skip
        previous = -1
        for unit in range(start, stop):
            row, to = unit // len(rows) * batch_stride + at(rows, unit % len(rows)), unit * result_row
            if row == previous:
                copy(result, to, result, to - result_row, result_row)
                continue
            previous = row
            for chunk in range(len(starts)):
                first, wanted = row + at(starts, chunk), load(picks, chunk * BLOCK, BLOCK)
                found = look_up(load(source, first, BLOCK), wanted, 0, wanted)
                for vector in range(1, vectors):
                    found = look_up(
                        load(source, first + vector * BLOCK, BLOCK), wanted, vector * BLOCK, found
                    )
                store(result, to + min(chunk * BLOCK, result_row - BLOCK), found)

    return shuffle_rows
