"""NumPy's `.npy` files."""

import math
import os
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
    except ValueError as error:
        raise FileError(f"cannot be read as a .npy array: {error}") from error


def write_array(path: str, array: NDArray[Any]) -> None:
    require_disk(array.nbytes, path)
    with atomic_file(path) as file:
        np.lib.format.write_array(file, array, allow_pickle=False)
