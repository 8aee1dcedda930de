"""An array that stays in its file, and is read a block at a time.

It is never mapped: if another program cuts a mapped file short, the system ends the whole process.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.scratch import scratch_file
from preshape.machine import require_disk, require_memory
from preshape.plans.blocks import Block, square_blocks

BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class StoredArray:
    """A whole number as an index gives a part that is still stored; slices and `np.asarray` read."""

    file: BinaryIO
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        require_memory(self.nbytes, f"an array of shape {self.shape}")
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: int | slice | tuple[slice, ...]) -> Any:
        if isinstance(key, int):
            assert not self.fortran_order or len(self) == 1
            return replace(self, offset=self.offset + key * (self.nbytes // len(self)), shape=self.shape[1:])
        given = key if isinstance(key, tuple) else (key,)
        slices = given + (slice(None),) * (self.ndim - len(given))
        block = tuple(slice(*each.indices(n)[:2]) for each, n in zip(slices, self.shape, strict=True))
        if self.fortran_order:
            return replace(self, shape=self.shape[::-1], fortran_order=False)[block[::-1]].T
        values = np.empty([max(each.stop - each.start, 0) for each in block], self.dtype)
        for run in self._runs(block, values):
            for start in range(0, len(run), BLOCK_BYTES):  # a ZIP member is read through a copy
                piece = run[start : start + BLOCK_BYTES]
                if self.file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
                    raise FileError("was cut short while it was being read")
        return values

    def _runs(self, block: Block, values: NDArray[Any]) -> Iterator[memoryview]:
        """The bytes of `values` in the runs that they have in the file, which is moved to each in turn."""
        if not values.nbytes:
            return
        partial = max((axis for axis, n in enumerate(self.shape) if values.shape[axis] != n), default=0)
        strides = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(self.ndim)]
        offsets = np.array(self.offset + sum(a.start * b for a, b in zip(block, strides, strict=True)))
        for axis in range(partial):
            offsets = offsets[..., None] + np.arange(values.shape[axis]) * strides[axis]
        runs = values.reshape(offsets.size, -1).view(np.uint8)
        for offset, run in zip(offsets.ravel().tolist(), runs, strict=True):
            self.file.seek(offset)
            yield run.data


Readable = NDArray[Any] | StoredArray


@contextlib.contextmanager
def in_c_order(array: Readable, output: str) -> Iterator[Readable]:
    """An array whose rows are quick to read. One in Fortran order is transposed into a scratch file."""
    if not (isinstance(array, StoredArray) and array.fortran_order):
        yield array
        return
    require_disk(array.nbytes, output)
    with scratch_file(output) as file:
        copy = StoredArray(file, 0, array.shape, array.dtype)
        for block in square_blocks(array.shape, BLOCK_BYTES // array.dtype.itemsize):
            for run in copy._runs(block, np.ascontiguousarray(array[block])):
                file.write(run)
        yield copy
