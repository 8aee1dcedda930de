"""Arrays on the GPU, and the queue of work that makes them.

Work on host arrays runs on the calling thread's own stream, so that threads overlap. Work on arrays that are
already on the GPU runs on the default stream, fenced by events against the streams that they came with: a
result then never refers to a stream that its owner may destroy.
"""

import functools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.backends.cuda import dlpack
from preshape.backends.cuda.gather import launch_gather
from preshape.backends.cuda.memory import THREAD_STREAM, Allocation, Memory
from preshape.backends.cuda.sizes import THREADS
from preshape.backends.cuda.target import Gpu, find_gpu
from preshape.backends.cuda.variants import Kernel
from preshape.errors import ArgumentError, LimitError
from preshape.plans.tables import Selection


class Queue(NamedTuple):
    gpu: Gpu
    stream: int
    callers: frozenset[int] = frozenset()
    """The other streams that write the inputs or will read the result. They last only as long as a call."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> "GpuArray":
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size >= 2**62:
            raise LimitError(f"no GPU can hold an array of shape {shape}")
        memory = Allocation(self.gpu, size, self.stream)
        return GpuArray(self, memory, memory.start, shape, dense_strides(shape, dtype.itemsize), dtype)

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
    """The result for an array on the GPU. torch, CuPy, JAX and numba take it without a copy."""

    queue: Queue
    memory: Memory
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    is_cuda: ClassVar[bool] = True
    """As torch has it. Asking for the array interface instead would count as an export."""

    def __repr__(self) -> str:
        return f"GpuArray(shape={self.shape}, dtype={self.dtype})"

    def __iter__(self) -> Iterator["GpuArray"]:
        """Views along the first axis."""
        if not self.shape:
            raise TypeError("an array with no axes cannot be iterated")
        addresses = (self.address + n * self.strides[0] for n in range(self.shape[0]))
        return (
            GpuArray(self.queue, self.memory, each, self.shape[1:], self.strides[1:], self.dtype)
            for each in addresses
        )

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
        self._share_with(torch_stream(self.queue.gpu))
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self.size else 0, False),
            "strides": None if self.is_dense else self.strides,
            "stream": self.queue.stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self.queue.gpu.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (dlpack.CPU, 0) or copy is False:
                raise BufferError(f"the array is on GPU {self.queue.gpu.ordinal}, and not on {dl_device}")
            return self.copy_to_host().__dlpack__(max_version=max_version)
        array = self.copy() if copy else self
        array._share_with(stream or 0)
        view = dlpack.View(array.address, array.shape, array.strides, array.dtype, self.queue.gpu.ordinal)
        return dlpack.pack(view, array.memory, max_version)

    def _share_with(self, stream: int) -> None:
        """Make `stream` wait for this array. Default streams do so anyway, and -1 asks for no waiting."""
        if stream > THREAD_STREAM:
            with self.queue.gpu.active():
                self.queue.gpu.order(self.queue.stream, stream)
        # Whichever stream takes it may pass it on to any other.
        self.memory.is_shared = True

    def reshape(self, shape: tuple[int, ...], /) -> "GpuArray":
        """A view, where the strides allow one."""
        if shape == self.shape:
            return self
        if self.is_dense:
            strides = dense_strides(shape, self.dtype.itemsize)
            return GpuArray(self.queue, self.memory, self.address, shape, strides, self.dtype)
        if shape == (1, *self.shape) or self.shape == (1, *shape):
            strides = (0, *self.strides)[-len(shape) :] if shape else ()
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
            with queued(dense) as queue:
                queue.gpu.download(array, dense.address, queue.stream)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an array on the GPU reaches the host only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def dense(self) -> "GpuArray":
        return self if self.is_dense else self.copy()

    def copy(self) -> "GpuArray":
        return gather(self, [None] * len(self.shape), None)


Operand = GpuArray | NDArray[Any]
"""A host array is uploaded by the first kernel that needs it."""


class queued:
    """Gives the queue for work on these arrays; for host arrays alone, on the thread's current GPU.

    It is a class because a generator would slow small calls.
    """

    __slots__ = ("_queue",)

    def __init__(self, *operands: Operand | None) -> None:
        queue: Queue | None = None
        for each in operands:
            if not isinstance(each, GpuArray):
                continue
            if queue is None:
                queue = each.queue
            elif each.queue.gpu is not queue.gpu:
                raise ArgumentError("the arrays are on different GPUs")
            elif not each.queue.callers <= queue.callers:
                queue = queue._replace(callers=queue.callers | each.queue.callers)
        self._queue = queue or Queue(find_gpu(), THREAD_STREAM)

    def __enter__(self) -> Queue:
        gpu, stream, callers = self._queue
        gpu.active().__enter__()
        try:
            for caller in callers:
                gpu.order(caller, stream)
        except BaseException:
            gpu.active().__exit__(None, None, None)
            raise
        return self._queue

    def __exit__(self, *_: object) -> None:
        gpu, stream, callers = self._queue
        try:
            # The caller may overwrite or free an input as soon as its own stream gets there.
            for caller in callers:
                gpu.order(stream, caller)
            if stream == THREAD_STREAM:  # another thread may be the one that frees
                gpu.finish(stream)
        finally:
            gpu.active().__exit__(None, None, None)


def gather(array: Operand, selections: Sequence[Selection | None], fill: np.generic | None) -> GpuArray:
    shape = tuple([n if each is None else each.size for n, each in zip(array.shape, selections, strict=True)])
    with queued(array) as queue:
        result = queue.empty(shape, array.dtype)
        if result.address:
            source = queue.resident(array)
            axes = (*zip(shape, source.strides, selections, strict=True), (array.dtype.itemsize, 1, None))
            pattern = b"" if fill is None else np.array(fill, array.dtype).tobytes()
            launch_gather(queue.gpu, queue.stream, source.address, result.address, axes, pattern)
        return result


def torch_stream(gpu: Gpu) -> int:
    """torch's current stream, or 0. Its array interface neither names that stream nor waits for ours."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    try:
        return int(torch._C._cuda_getCurrentRawStream(gpu.ordinal))
    except AttributeError:  # the public way takes a fifth of a small call
        return int(torch.cuda.current_stream(gpu.ordinal).cuda_stream)


@functools.lru_cache(256)
def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple([itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
