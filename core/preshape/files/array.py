"""NumPy's `.npy` files."""

import math
import os
from collections.abc import Iterable
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.errors import FileError
from preshape.machine import require_disk, require_memory


def is_array_file(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def read_array(path: str, *, mapped: bool = False) -> NDArray[Any]:
    """The array in the file's own order and byte order; `mapped` leaves it on disk. Pickles are refused."""
    if not is_array_file(path):
        raise FileError("is not a .npy array, as numpy.save writes" if os.path.getsize(path) else "is empty")
    try:
        with open(path, "rb") as file:
            major, _ = np.lib.format.read_magic(file)
            read_header = (
                np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = read_header(file)
            if dtype.hasobject:
                raise FileError(
                    "holds pickled Python objects, which are not safe to load; save a numeric array"
                )
            size = math.prod(shape) * dtype.itemsize
            if size > (present := os.fstat(file.fileno()).st_size - file.tell()):
                raise FileError(f"is cut short: it has {present:,} of {size:,} bytes of data")
        if mapped and size:
            return np.asarray(np.load(path, mmap_mode="r"))
        require_memory(size, f"an array of shape {shape}")
        return np.asarray(np.load(path))
    except (ValueError, SyntaxError, TokenError) as error:
        raise FileError(f"cannot be read as a .npy array: {error}") from error


def write_array(path: str, array: NDArray[Any]) -> None:
    # NumPy's own writer does not say why a write failed.
    write_array_blocks(path, array.shape, array.dtype, [array])


def write_array_blocks(
    path: str, shape: tuple[int, ...], dtype: np.dtype[Any], blocks: Iterable[NDArray[Any]], lanes: int = 1
) -> None:
    """Write an array that is never whole in memory, from blocks that follow each other in C order.

    With `lanes`, the array is that many equal parts, such as channels, and each block continues them all.
    """
    size = math.prod(shape) * dtype.itemsize
    require_disk(size, path)
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    with atomic_file(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        start, written = file.tell(), 0
        for block in blocks:
            parts = np.ascontiguousarray(block, dtype).reshape(lanes, -1).view(np.uint8)
            for lane, part in enumerate(parts):
                file.seek(start + (lane * size + written) // lanes)
                file.write(part.data)
            written += parts.size
        if written != size:
            raise FileError(f"gave {written:,} bytes of data for an array of {size:,}")
