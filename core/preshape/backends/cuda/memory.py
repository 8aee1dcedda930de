"""Ranges of a GPU's memory, ours and other libraries'."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.sizes import WIDE_SIZE, ceiling
from preshape.backends.cuda.target import Gpu

DEFAULT_STREAM, THREAD_STREAM = 1, 2
"""The driver's handles for the legacy default stream, and for the calling thread's."""


class Memory:
    """A range of addresses. `owner` keeps them valid, unless they are ours."""

    __slots__ = ("__weakref__", "_gpu", "_owner", "is_shared", "start", "stop")

    def __init__(self, gpu: Gpu, start: int, stop: int, owner: object = None) -> None:
        self._gpu, self.start, self.stop, self._owner = gpu, start, stop, owner
        self.is_shared = False
        """Whether a stream that is not ours may still be reading it when it is dropped."""
        gpu.admit(self, start, stop)


class Allocation(Memory):
    """Memory of our own, freed in the order of the stream on which it was taken."""

    __slots__ = ("_stream",)

    def __init__(self, gpu: Gpu, size: int, stream: int) -> None:
        self.start, self._stream = 0, stream
        size = ceiling(size, WIDE_SIZE) * WIDE_SIZE
        start = gpu.allocate(size, stream) if size else 0
        Memory.__init__(self, gpu, start, start + size)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.start and not is_exiting():
            self._gpu.free(self.start, self._stream, self.is_shared)


def uploaded(gpu: Gpu, table: NDArray[Any]) -> Allocation:
    """For any thread: their streams and the default one, which fills and frees it, wait for each other."""
    memory = Allocation(gpu, table.nbytes, DEFAULT_STREAM)
    gpu.upload_soon(memory.start, np.ascontiguousarray(table))
    return memory


@functools.lru_cache(64)
def cached_table(gpu: Gpu, content: bytes) -> Allocation:
    return uploaded(gpu, np.frombuffer(content, np.uint8))
