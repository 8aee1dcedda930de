"""One input's rows of a stack, on their way from a worker to the process that writes them."""

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import new_partial

_KEPT_IN_MEMORY = 8 << 20


class Rows:
    """The many chunks of a long recording wait in a partial file of the stack. They can be read once."""

    def __init__(self, stack: str) -> None:
        self._stack, self._room = stack, _KEPT_IN_MEMORY
        self._held: list[NDArray[Any]] = []
        self._file: str | None = None
        self._stored: list[tuple[tuple[int, ...], np.dtype[Any]]] = []

    def append(self, row: NDArray[Any]) -> None:
        self._room -= row.nbytes
        if self._room >= 0 or not self._held:
            self._held.append(row)
            return
        self._file = self._file or new_partial(self._stack)
        with open(self._file, "r+b") as file:  # never made anew, once an interrupted run has removed it
            file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(row).data)
        self._stored.append((row.shape, row.dtype))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        yield from self._held
        if self._file:
            with open(self._file, "rb") as file:
                for shape, dtype in self._stored:
                    yield np.fromfile(file, dtype, math.prod(shape)).reshape(shape)
            os.unlink(self._file)
