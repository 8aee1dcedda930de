"""What `--device auto` goes by, in seconds: starting `cpu`, and what `numpy` loses to it on each job."""

from typing import Any

from numpy.typing import NDArray

LOADING_KERNELS = 0.04
"""LLVM's linker, and a kernel from the cache."""
FILLING_THE_CACHE = 0.25
"""A share of the seconds that compiling takes, which later runs repay if the cache is kept."""
PER_FILE = 1e-4


def resizing(values_read: float, values_made: float, averages: bool) -> float:
    return 4e-9 * (values_read + 9 * values_made if averages else values_made)


def padding(size_in_bytes: int) -> float:
    return 1e-9 * size_in_bytes


def mel(frames: float, n_fft: int) -> float:
    return 6e-9 * frames * n_fft


def suppression(sizes: NDArray[Any], *, soft: bool, merging: bool, limit: int | None) -> float:
    """`sizes` counts the boxes of each group. Each step meets them all."""
    if soft or merging:
        steps = sizes * (2 if merging else 8)
    else:  # without a limit, take half to survive
        steps = (sizes + 1) // 2 if limit is None else sizes.clip(max=min(limit, int(sizes.sum())))
    return float(steps @ (15e-6 + 5e-9 * sizes))
