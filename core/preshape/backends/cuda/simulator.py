"""`driver.Gpu` on numba's simulator (NUMBA_ENABLE_CUDASIM=1), where GPU addresses are host addresses."""

import contextlib
import ctypes
import threading
import weakref
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from preshape.backends.cuda.simulated_instructions import GLOBAL, SHARED, SHARED_START
from preshape.backends.cuda.variants import Kernel

# The simulator starts a few hundred threads a second, and every kernel loops over whatever its launch leaves.
_MOST_BLOCKS, _MOST_THREADS = 2, 3
_UNWRITTEN = 0xA5
_ALIGNMENT = 16


class Gpu:
    name = "numba's CUDA simulator"
    ordinal = 0
    memory = 1 << 30

    def __init__(self) -> None:
        self._one_at_a_time = threading.RLock()
        self._buffers: dict[int, NDArray[np.uint8]] = {}
        self._ranges: weakref.WeakKeyDictionary[object, tuple[int, int]] = weakref.WeakKeyDictionary()

    def active(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def admit(self, holder: object, start: int, stop: int) -> None:
        with self._one_at_a_time:
            self._ranges[holder] = start, stop

    def allocate(self, size: int, stream: int) -> int:
        buffer = _unwritten(size)
        self._buffers[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def free(self, address: int, stream: int, is_shared: bool) -> None:
        del self._buffers[address]

    def upload(self, address: int, array: NDArray[Any], stream: int) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def upload_soon(self, address: int, array: NDArray[Any]) -> None:
        self.upload(address, array, 0)

    def download(self, array: NDArray[Any], address: int, stream: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def clear(self, address: int, size: int, stream: int) -> None:
        ctypes.memset(address, 0, size)

    def order(self, first: int, then: int) -> None:
        """All simulated work is finished when its call returns."""

    def finish(self, stream: int) -> None:
        """As `order`."""

    def launch(
        self,
        kernel: Kernel,
        shape: tuple[int, int, int],
        stream: int,
        arguments: tuple[Any, ...],
    ) -> None:
        blocks, threads, shared_size = shape
        shared = _unwritten(shared_size)
        quiet = np.errstate(all="ignore")(kernel.function)

        def body() -> None:
            quiet(*arguments)

        # The simulator replaces the name `cuda` in the globals of the function that it is given.
        entry = FunctionType(body.__code__, kernel.function.__globals__, closure=body.__closure__)
        with self._one_at_a_time:
            GLOBAL.allow(list(self._ranges.values()))
            start = shared.ctypes.data
            SHARED.allow([(start, start + shared_size)], start - SHARED_START)
            cuda.jit(entry)[min(blocks, _MOST_BLOCKS), min(threads, _MOST_THREADS)]()


def _unwritten(size: int) -> NDArray[np.uint8]:
    buffer = np.full(size + _ALIGNMENT, _UNWRITTEN, np.uint8)
    return buffer[-buffer.ctypes.data % _ALIGNMENT :]


_GPU = Gpu()


def start() -> None:
    """There is no driver."""


def find_gpu(address: int = 0) -> Gpu:
    return _GPU


def numbered_gpu(ordinal: int) -> Gpu:
    return _GPU
