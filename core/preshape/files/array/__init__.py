"""NumPy's `.npy` and `.npz` files. `map_arrays` treats their arrays alike."""

from preshape.files.array.npy import Blocks, open_array, read_array
from preshape.files.array.npz import map_arrays, open_arrays, write_array, write_array_blocks, write_arrays
from preshape.files.array.stored import Readable, StoredArray

__all__ = [
    "Blocks",
    "Readable",
    "StoredArray",
    "map_arrays",
    "open_array",
    "open_arrays",
    "read_array",
    "write_array",
    "write_array_blocks",
    "write_arrays",
]
