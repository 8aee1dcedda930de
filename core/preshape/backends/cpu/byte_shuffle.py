"""The tables with which nearest at a small ratio shuffles bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import Kernel, kernel_for
from preshape.backends.cpu.sizes import BLOCK

_MOST_VECTORS = 4
# The tables take several bytes for each byte of a row, which only many rows repay.
_LEAST_ROWS = 32


def shuffle_tables(
    offsets: NDArray[np.int64], pixel: int, row_size: int, rows: int
) -> tuple[Kernel, tuple[Any, ...]] | None:
    """A kernel and its own arguments, or None where moving a pixel at a time is quicker."""
    result_row = len(offsets) * pixel
    vectors_allowed = min(_MOST_VECTORS, (BLOCK + pixel) // (pixel + 1), row_size // BLOCK)
    if rows < _LEAST_ROWS or result_row < BLOCK or row_size > vectors_allowed * result_row:
        return None
    sources = np.add.outer(offsets, np.arange(pixel)).ravel()
    # The last vector overlaps the one before it, and the last loads are moved back, to stay within the row.
    whole = (result_row - 1) // BLOCK * BLOCK
    picks = np.concatenate([sources[:whole], sources[-BLOCK:]]).reshape(-1, BLOCK)
    lowest = picks.min(axis=1)
    vectors = int((picks - lowest[:, None]).max()) // BLOCK + 1
    if vectors > vectors_allowed:
        return None
    starts = np.minimum(lowest, row_size - vectors * BLOCK)
    return kernel_for("byte_shuffle.shuffling", vectors), (
        result_row,
        starts,
        (picks - starts[:, None]).astype(np.uint8).ravel(),
    )
