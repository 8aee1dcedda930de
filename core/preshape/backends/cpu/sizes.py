"""What kernels and the code that prepares their arguments must agree on."""

from typing import Any

import numpy as np

from preshape.backends.cpu.target import X86

CACHE_LINE = 64
REGISTER = {"avx512": 64, "avx2": 32}.get(X86 or "", 16)
"""In bytes."""
BLOCK = 16
"""A register is made of blocks of so many bytes, and x86 shuffles quickest within one."""
LANES = REGISTER // 4
"""How many 32-bit sums, or pairs of words, a register holds."""

BAND = 16
"""How many rows are transposed together, so that each column of them is one vector."""
BLOCK_BYTES = 32
"""How much of each row one transpose covers."""
TILE = 16
"""How many pixels of a band a fixed-point filter makes along x, and then transposes back."""
PICKED_ROWS = 4
"""How many rows share one reading of the tables, where shuffles pick the taps."""
SUM, LERP, FIXED, SHIFTING = range(4)
"""A `Pass`'s schemes. The last is "fixed" with a `term_shift`."""

CELL_SUMS: dict[str, tuple[Any, int]] = {
    "uint8": (np.uint16, 32),
    "uint16": (np.int32, 32),
    "float32": (np.float32, 16),
}
"""For area by a whole ratio: what each dtype is added in, and how many outputs make a vector."""

FAN_BITS = 4
FAN = 1 << FAN_BITS
"""How many boxes or nodes lie under a node of the tree."""
LEAF_SIZE, BRANCH_SIZE = 4 * FAN, 7 * FAN
INDEX_MASK = 0xFFFFFFFF
"""The bits of a sort key that hold the box's index."""
PLACE_BITS = 38
"""3 for each side's size class, then 16 for each coordinate, interleaved."""


def row_pitch(size: int) -> int:
    """Room for `size` bytes in an odd number of cache lines, so that rows do not evict each other."""
    return (-(-size // CACHE_LINE) | 1) * CACHE_LINE


def pairs_in_step(channels: int) -> int:
    """How many pairs of pixels `transpose_pairs` takes from each row. It reads up to `REGISTER` bytes."""
    return BLOCK // (2 * channels) * (REGISTER // BLOCK)


def cell_picks(across: int, channels: int, outputs: int, column: int) -> list[int]:
    """Where each output's value lies in a row, for one column of its cell."""
    return [(lane // channels * across + column) * channels + lane % channels for lane in range(outputs)]


def cell_lanes(across: int, channels: int, outputs: int) -> int:
    """LLVM handles only vectors of a power of two well."""
    return 1 << cell_picks(across, channels, outputs, across - 1)[-1].bit_length()


MAXIMA_LANES = 8
"""The columns of a table that are searched together."""
