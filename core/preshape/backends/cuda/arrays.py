"""Arrays on the GPU, and the queue of work that makes them.

Work on host arrays runs on the calling thread's own stream, so that threads overlap. Work on arrays that are
already on the GPU runs on the default stream, fenced by events against the streams that they came with: a
result then never refers to a stream that its owner may destroy.
"""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.backends.cuda.target import Gpu, find_gpu
from preshape.backends.cuda.variants import Kernel
from preshape.errors import ArgumentError, LimitError

DEFAULT_STREAM, THREAD_STREAM = 1, 2
"""The driver's handles for the legacy default stream, and for the calling thread's."""

WIDE = np.complex128
WIDE_SIZE = 16
"""The widest access. The type only carries bytes."""
WORDS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, WIDE_SIZE: WIDE}
"""The type that moves each number of bytes."""

THREADS = 128
"""In a block."""


class Memory:
    """A range of addresses. `owner` keeps them valid, unless they are ours."""

    def __init__(self, gpu: Gpu, start: int, stop: int, owner: object = None) -> None:
        self.start, self.stop, self._owner = start, stop, owner
        self.other_streams: set[int] = set()
        """Those on which the caller may still be reading a result when it is dropped."""
        gpu.admit(self, start, stop)


class Queue(NamedTuple):
    gpu: Gpu
    stream: int
    callers: frozenset[int] = frozenset()
    """The other streams that write the inputs or will read the result."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> "GpuArray":
        dtype = np.dtype(dtype)
        size = ceiling(math.prod(shape) * dtype.itemsize, WIDE_SIZE) * WIDE_SIZE
        if size >= 2**62:
            raise LimitError(f"no GPU can hold an array of shape {shape}")
        address = self.gpu.allocate(size, self.stream) if size else 0
        memory = Memory(self.gpu, address, address + size)
        if size:
            weakref.finalize(memory, self.gpu.free, address, self.stream, memory.other_streams).atexit = False
        return GpuArray(self, memory, address, shape, dense_strides(shape, dtype.itemsize), dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> "GpuArray":
        array = self.empty(shape, dtype)
        self.gpu.clear(array.address, array.memory.stop - array.address, self.stream)
        return array

    def resident(self, array: "Operand") -> "GpuArray":
        if isinstance(array, GpuArray):
            return array
        copy = self.empty(array.shape, array.dtype)
        if array.size:
            self.gpu.upload(copy.address, np.ascontiguousarray(array), self.stream)
        return copy

    def launch(
        self,
        kernel: Kernel,
        blocks: int,
        *arguments: Any,
        threads: int = THREADS,
        shared: int = 0,
    ) -> None:
        """Kernels loop over their work, so any number of blocks and threads gives the same result."""
        self.gpu.launch(kernel, (blocks, threads, shared), self.stream, arguments)


@dataclass(eq=False, repr=False)
class GpuArray:
    """What an operation returns for an array on the GPU. CuPy, torch and numba take it without a copy."""

    queue: Queue
    memory: Memory
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    def __repr__(self) -> str:
        return f"GpuArray(shape={self.shape}, dtype={self.dtype})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        wanted = dense_strides(self.shape, self.dtype.itemsize)
        return (
            self.strides == wanted
            or not self.size
            or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True))
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self.size else 0, False),
            "strides": None if self.is_dense else self.strides,
            "stream": self.queue.stream,
        }

    def reshape(self, shape: tuple[int, ...], /) -> "GpuArray":
        """A view, where the strides allow one."""
        if self.is_dense:
            strides = dense_strides(shape, self.dtype.itemsize)
            return GpuArray(self.queue, self.memory, self.address, shape, strides, self.dtype)
        stand_in = np.lib.stride_tricks.as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        try:
            return replace(self, shape=shape, strides=np.reshape(stand_in, shape, copy=False).strides)
        except ValueError:
            return self.dense().reshape(shape)

    def transpose(self, axes: tuple[int, ...], /) -> "GpuArray":
        shape, strides = (tuple([each[axis] for axis in axes]) for each in (self.shape, self.strides))
        return GpuArray(self.queue, self.memory, self.address, shape, strides, self.dtype)

    def copy_to_host(self) -> NDArray[Any]:
        dense, array = self.dense(), np.empty(self.shape, self.dtype)
        if array.size:
            with self.queue.gpu.active():
                self.queue.gpu.download(array, dense.address, self.queue.stream)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an array on the GPU reaches the host only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def dense(self) -> "GpuArray":
        if self.is_dense:
            return self
        from preshape.backends.cuda.gather import gather  # which is built on this module

        return gather(self, [None] * len(self.shape), None)


Operand = GpuArray | NDArray[Any]
"""A host array is uploaded by the first kernel that needs it."""


@contextlib.contextmanager
def queued(*operands: Operand | None) -> Iterator[Queue]:
    """The queue for work on these arrays."""
    queues = [each.queue for each in operands if isinstance(each, GpuArray)]
    gpu, stream, callers = queues[0] if queues else Queue(find_gpu(), THREAD_STREAM)
    for other in queues[1:]:
        if other.gpu is not gpu:
            raise ArgumentError("the arrays are on different GPUs")
        callers |= other.callers
    with gpu.active():
        for caller in callers:
            gpu.order(caller, stream)
        try:
            yield Queue(gpu, stream, callers)
        finally:
            # The caller may overwrite or free an input as soon as its own stream gets there.
            for caller in callers:
                gpu.order(stream, caller)
            if stream == THREAD_STREAM:  # another thread may be the one that frees
                gpu.finish(stream)


def upload_table(gpu: Gpu, table: NDArray[Any]) -> GpuArray:
    """For any thread to use: the default stream, on which it is freed, waits for all of theirs."""
    return Queue(gpu, DEFAULT_STREAM).resident(table)


@functools.lru_cache(64)
def cached_table(gpu: Gpu, content: bytes) -> GpuArray:
    return upload_table(gpu, np.frombuffer(content, np.uint8))


@functools.lru_cache(256)
def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple([itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def ceiling(count: int, per: int) -> int:
    return -(-count // per)
