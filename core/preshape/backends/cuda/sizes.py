"""The sizes that all kernels agree on."""

import numpy as np

WIDE = np.complex128
WIDE_SIZE = 16
"""The widest access. The type only carries bytes."""
WORDS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, WIDE_SIZE: WIDE}
"""The type that moves each number of bytes."""

THREADS = 128
"""In a block."""


def ceiling(count: int, per: int) -> int:
    return -(-count // per)
