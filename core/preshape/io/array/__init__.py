"""NumPy's `.npy` and `.npz` files. `map_arrays` treats their arrays alike."""

from preshape.io.array.npy import Blocks, read_array
from preshape.io.array.npz import map_arrays, open_arrays, read_rows, write_array, write_arrays
from preshape.io.array.stored import Readable, StoredArray

__all__ = [
    "Blocks",
    "Readable",
    "StoredArray",
    "map_arrays",
    "open_arrays",
    "read_array",
    "read_rows",
    "write_array",
    "write_arrays",
]
