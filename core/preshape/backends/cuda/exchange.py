"""Taking the caller's arrays in, and handing results back."""

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda import dlpack
from preshape.backends.cuda.arrays import GpuArray, Operand, Queue, dense_strides, queued, torch_stream
from preshape.backends.cuda.memory import DEFAULT_STREAM, Allocation, Memory
from preshape.backends.cuda.target import Gpu, find_gpu, numbered_gpu
from preshape.backends.foreign import is_on_gpu
from preshape.errors import ArgumentError


class _Extent(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    low: int
    high: int
    """The bytes that it covers, counted from the first element."""


class _Loan:
    """Holds a capsule until our work is done: DLPack names no stream that could be made to wait for that."""

    def __init__(self, gpu: Gpu, capsule: object) -> None:
        self._gpu, self._capsule = gpu, capsule

    def __del__(self) -> None:
        with self._gpu.active():
            self._gpu.finish(DEFAULT_STREAM)


def adopt(array: Any) -> Operand:
    if isinstance(array, np.ndarray):
        return array
    if type(array) is getattr(sys.modules.get("torch"), "Tensor", None):
        return _from_torch(array)
    if isinstance(array, GpuArray):
        queue = _queue(array.queue.gpu, torch_stream(array.queue.gpu))
        return GpuArray(queue, array.memory, array.address, array.shape, array.strides, array.dtype)
    interface = getattr(array, "__cuda_array_interface__", None)
    # An interface that names no stream does not tell when the array is ready.
    if interface is None or (
        "stream" not in interface and hasattr(array, "__dlpack__") and not _is_torch(array)
    ):
        return _from_dlpack(array)
    if interface.get("mask") is not None:
        raise ArgumentError("an array on the GPU cannot have a mask")
    strides = interface.get("strides")
    layout = _layout(tuple(interface["shape"]), tuple(strides) if strides else None, interface["typestr"])
    address = 0 if 0 in layout.shape else int(interface["data"][0])
    return _held(find_gpu(address), address, layout, array, interface.get("stream") or 0)


def beside(sources: Iterable[Any]) -> contextlib.AbstractContextManager[object]:
    source = next(filter(is_on_gpu, sources), None)
    return (find_gpu() if source is None else _gpu_of(source)).active()


def resident(array: Operand) -> GpuArray:
    with queued(array) as queue:
        return _handed_over(queue.resident(array))


def deliver(result: Operand, original: object) -> Operand:
    if not is_on_gpu(original):
        return result.copy_to_host() if isinstance(result, GpuArray) else result
    if isinstance(result, GpuArray) and isinstance(result.memory, Allocation):
        return _handed_over(result)
    with beside([original]):
        return resident(result)


def _handed_over(array: GpuArray) -> GpuArray:
    """Without the caller's streams, which may be destroyed once the call returns."""
    gpu, stream, callers = array.queue
    if callers:
        array.memory.is_shared = True
    elif stream == DEFAULT_STREAM:
        return array
    return GpuArray(_queue(gpu), array.memory, array.address, array.shape, array.strides, array.dtype)


def _gpu_of(array: Any) -> Gpu:
    if hasattr(array, "__dlpack_device__"):
        return numbered_gpu(array.__dlpack_device__()[1])
    interface = array.__cuda_array_interface__
    return find_gpu(0 if 0 in interface["shape"] else int(interface["data"][0]))


def _is_torch(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_torch(tensor: Any) -> GpuArray:
    """As its array interface would give it, in a third of the time."""
    try:
        address, layout = tensor.data_ptr(), _torch_layout(tensor.shape, tensor.stride(), tensor.dtype)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"a tensor must be dense and have a dtype that NumPy has: {error}") from error
    return _held(numbered_gpu(tensor.get_device()), address, layout, tensor)


def _from_dlpack(array: Any) -> GpuArray:
    try:
        capsule = array.__dlpack__(stream=DEFAULT_STREAM)
    except BufferError as error:
        raise ArgumentError(f"the array cannot be shared through DLPack: {error}") from error
    address, shape, strides, dtype, ordinal = dlpack.unpack(capsule)
    gpu = numbered_gpu(ordinal)
    return _held(gpu, address, _layout(shape, strides, dtype), _Loan(gpu, capsule))


def _held(gpu: Gpu, address: int, layout: _Extent, owner: object, stream: int = 0) -> GpuArray:
    shape, strides, dtype, low, high = layout
    if address % dtype.alignment:
        raise _misaligned(dtype)
    memory = Memory(gpu, address + low, address + high, owner)
    return GpuArray(_queue(gpu, torch_stream(gpu), stream), memory, address, shape, strides, dtype)


@functools.lru_cache(64)
def _queue(gpu: Gpu, *streams: int) -> Queue:
    return Queue(gpu, DEFAULT_STREAM, frozenset(streams) - {0, DEFAULT_STREAM})


@functools.lru_cache(4096)
def _torch_layout(shape: tuple[int, ...], steps: tuple[int, ...], torch_dtype: object) -> _Extent:
    name = str(torch_dtype).removeprefix("torch.")
    if name not in np.sctypeDict or (dtype := np.dtype(name)).isbuiltin != 1:
        raise TypeError(f"this one holds {name}")
    return _layout(tuple(shape), tuple([step * dtype.itemsize for step in steps]), dtype)


@functools.lru_cache(4096)
def _layout(shape: tuple[int, ...], strides: tuple[int, ...] | None, kind: Any) -> _Extent:
    dtype, shape = np.dtype(kind), tuple(map(int, shape))
    strides = tuple(map(int, strides or dense_strides(shape, dtype.itemsize)))
    if not dtype.isnative:
        raise ArgumentError(f"an array on the GPU must have the native byte order, not {dtype.str}")
    if any(n > 1 and stride % dtype.alignment for n, stride in zip(shape, strides, strict=True)):
        raise _misaligned(dtype)
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True) if n > 1]
    low, high = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
    return _Extent(shape, strides, dtype, low, high + dtype.itemsize)


def _misaligned(dtype: np.dtype[Any]) -> ArgumentError:
    return ArgumentError(f"an array of {dtype} on the GPU must be aligned to {dtype.alignment} bytes")
