"""The call that all resizing kernels share: a batch in, a new batch out, and its rows between threads."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import Kernel
from preshape.backends.cpu.spread import LEAST_BYTES_TO_SPREAD, spread
from preshape.machine import require_memory
from preshape.plans.tables import Resampling

Launcher = Callable[[NDArray[Any]], NDArray[Any]]


def launcher(
    kernel: Kernel,
    plan: Resampling,
    channels: int,
    buffers: Sequence[tuple[int, np.dtype[Any]]],
    tables: tuple[Any, ...],
    read_bytes: int,
) -> Launcher:
    """The kernel takes the source, the result, a range of rows, a thread's `buffers`, and `tables`."""
    height, width, dtype = plan.y.size, plan.x.size, plan.second.result
    moved = read_bytes + height * width * channels * dtype.itemsize
    require_memory(sum(size * each.itemsize for size, each in buffers), "filtering so many rows into one")

    def run(images: NDArray[Any], result: NDArray[Any], start: int, stop: int) -> None:
        kernel(images, result, start, stop, *itertools.starmap(np.empty, buffers), *tables)

    def launch(images: NDArray[Any]) -> NDArray[Any]:
        count = len(images)
        result = np.empty((count, height, width, channels), dtype)
        if count * moved < LEAST_BYTES_TO_SPREAD:  # and soon done, so each call on the way would show
            run(images, result, 0, count * height)
        else:
            spread(functools.partial(run, images, result), count * height, count * moved)
        return result

    return launch


def rows_read(index: NDArray[Any], height: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that some output reads, as only those are filtered, and `index` counted in that list."""
    is_read = np.zeros(height, bool)
    is_read[index] = True
    return np.flatnonzero(is_read), (np.cumsum(is_read) - 1)[index]
