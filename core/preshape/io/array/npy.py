"""`.npy` files: one array each."""

import contextlib
import io
import math
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.errors import FileError, UnsuitableFileError, Warn
from preshape.io.array.stored import BLOCK_BYTES, Readable, StoredArray
from preshape.io.sources import Source, open_source, read_at, size_of
from preshape.machine import require_disk

_LONGEST_HEADER = 10_000  # NumPy's own limit


class Blocks(NamedTuple):
    """An array that is never whole in memory: `blocks` follow each other in C order.

    With `lanes`, the array is that many equal parts, such as channels, and each block continues them all.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[NDArray[Any]]
    lanes: int = 1

    @classmethod
    def of(cls, array: "NDArray[Any] | Blocks") -> "Blocks":
        return array if isinstance(array, Blocks) else cls(array.shape, array.dtype, [array])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_array(source: Source, warn: Warn | None = None) -> NDArray[Any]:
    """The array in the file's own order and byte order. Pickles are refused."""
    with open_array(source, warn) as array:
        return np.asarray(array)


@contextlib.contextmanager
def open_array(source: Source, warn: Warn | None = None) -> Iterator[Readable]:
    """A small array is read at once. A large one stays in its file, and is good until the block ends."""
    with open_source(source) as file:
        array = read_header(file, size_of(file), warn)
        yield array if array.nbytes > BLOCK_BYTES else np.asarray(array)


def read_header(file: BinaryIO, size: int, warn: Warn | None) -> StoredArray:
    """The array in a file of `size` bytes, which is positioned at its start."""
    start = file.read(8)
    if not start.startswith(np.lib.format.MAGIC_PREFIX):
        raise FileError("is not a .npy array, as numpy.save writes" if start else "is empty")
    if start[6:] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise FileError("cannot be read as a .npy array: its version is unknown")
    text = file.read(min(int.from_bytes(file.read(2 if start[6] == 1 else 4), "little"), _LONGEST_HEADER + 1))
    try:
        if not text.endswith(b"\n"):
            raise ValueError("its header is cut short or damaged")
        if start[6] == 3:  # version 2 in UTF-8, for which NumPy has no public reader
            text = text.decode().encode("ascii", "backslashreplace")
        header = io.BytesIO(len(text).to_bytes(4, "little") + text)
        shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(header)
        np.broadcast_to(np.empty((), bool), shape)  # refuses a shape that no array can have
    except Exception as error:  # the header is Python source, and its parser raises many kinds
        cause = str(error).partition("\n")[0][:200]
        raise FileError(f"cannot be read as a .npy array: {cause}") from error
    if dtype.hasobject:
        raise UnsuitableFileError(
            "holds pickled Python objects, which are not safe to load; save a numeric array"
        )
    array = StoredArray(file, file.tell(), shape + dtype.shape, dtype.base, fortran_order)
    if array.nbytes > (present := size - array.offset):
        raise FileError(f"is cut short: it has {present:,} of {array.nbytes:,} bytes of data")
    if array.nbytes < present and read_at(file, array.offset + array.nbytes, 6) == start[:6]:
        raise FileError("holds several arrays, saved one after another; save them with numpy.savez")
    if warn and array.nbytes < present:
        warn(f"holds {present - array.nbytes:,} bytes after its array of shape {shape}, which were not read")
    return array


def write_npy(path: str, array: NDArray[Any] | Blocks) -> None:
    blocks = Blocks.of(array)
    require_disk(blocks.nbytes, path)
    with atomic_file(path) as file:
        encode(file, blocks)


def encode(file: BinaryIO, array: Blocks) -> None:
    """As `numpy.save`, which does not say why a write failed. Only lanes need a file that can seek."""
    header = {
        "descr": np.lib.format.dtype_to_descr(array.dtype),
        "fortran_order": False,
        "shape": array.shape,
    }
    np.lib.format.write_array_header_1_0(file, header)
    start, written = file.tell() if array.lanes > 1 else 0, 0
    for block in array.blocks if array.dtype.itemsize else ():
        parts = np.ascontiguousarray(block, array.dtype).reshape(array.lanes, -1).view(np.uint8)
        for lane, part in enumerate(parts):
            if array.lanes > 1:
                file.seek(start + (lane * array.nbytes + written) // array.lanes)
            file.write(part.data)
        written += parts.size
    if written != array.nbytes:
        raise FileError(f"gave {written:,} bytes of data for an array of {array.nbytes:,}")
