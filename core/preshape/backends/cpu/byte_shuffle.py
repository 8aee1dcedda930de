"""Nearest at a small ratio: 16 result bytes at once, looked up in the few source vectors that hold them."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import Buffer, Input, Kernel
from preshape.backends.cpu.memory import at, copy, load, store
from preshape.backends.cpu.vector import look_up

_BYTES = 16
_MOST_VECTORS = 4
# The tables take several bytes for each byte of a row, which only many rows repay.
_LEAST_ROWS = 32


def shuffle_tables(
    offsets: NDArray[np.int64], pixel: int, row_size: int, rows: int
) -> tuple[Kernel, tuple[Any, ...]] | None:
    """A kernel and its own arguments, or None where moving a pixel at a time is quicker."""
    result_row = len(offsets) * pixel
    vectors_allowed = min(_MOST_VECTORS, (_BYTES + pixel) // (pixel + 1), row_size // _BYTES)
    if rows < _LEAST_ROWS or result_row < _BYTES or row_size > vectors_allowed * result_row:
        return None
    sources = np.add.outer(offsets, np.arange(pixel)).ravel()
    # The last vector overlaps the one before it, and the last loads are moved back, to stay within the row.
    whole = (result_row - 1) // _BYTES * _BYTES
    picks = np.concatenate([sources[:whole], sources[-_BYTES:]]).reshape(-1, _BYTES)
    lowest = picks.min(axis=1)
    vectors = int((picks - lowest[:, None]).max()) // _BYTES + 1
    if vectors > vectors_allowed:
        return None
    starts = np.minimum(lowest, row_size - vectors * _BYTES)
    return _kernel(vectors), (result_row, starts, (picks - starts[:, None]).astype(np.uint8).ravel())


@functools.cache
def _kernel(vectors: int) -> Kernel:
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
                first, wanted = row + at(starts, chunk), load(picks, chunk * _BYTES, _BYTES)
                found = look_up(load(source, first, _BYTES), wanted, 0, wanted)
                for vector in range(1, vectors):
                    found = look_up(
                        load(source, first + vector * _BYTES, _BYTES), wanted, vector * _BYTES, found
                    )
                store(result, to + min(chunk * _BYTES, result_row - _BYTES), found)

    return Kernel(shuffle_rows, vectors)
