"""Casts, and the product with a window: one element a thread, from any strides."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from preshape.backends import host
from preshape.backends.cuda.arrays import GpuArray, Operand, queued
from preshape.backends.cuda.axes import Axis, locate, merged, tabulate
from preshape.backends.cuda.memory import Allocation, uploaded
from preshape.backends.cuda.sizes import THREADS, ceiling
from preshape.backends.cuda.target import Gpu, cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.errors import ArgumentError

_STORED_AS: dict[type, type] = {np.float16: np.uint16, np.bool_: np.uint8}


def convert(array: Operand, dtype: np.dtype[Any]) -> Operand:
    if not isinstance(array, GpuArray):
        return host.convert(array, dtype)
    if array.dtype == dtype:
        return array
    if _is_for_gpus(array.dtype) and _is_for_gpus(dtype):
        return cast(array, dtype)
    return host.convert(array.copy_to_host(), dtype)


def _is_for_gpus(dtype: np.dtype[Any]) -> bool:
    """The other byte order and long doubles come only from host arrays, and are on their way back there."""
    return dtype.isnative and dtype.kind in "biuf" and dtype.itemsize <= 8


def cast(array: GpuArray, dtype: np.dtype[Any], window: Allocation | None = None, axis: int = 0) -> GpuArray:
    """A dense copy as `dtype`, multiplied by `window` along `axis`."""
    if not _is_for_gpus(array.dtype):
        raise ArgumentError(f"the GPU cannot compute with {array.dtype.name}")
    with queued(array) as queue:
        result = queue.empty(array.shape, dtype)
        if result.size:
            table, rank = _prepare(queue.gpu, array.shape, array.strides)
            weights = (
                (window.start, array.shape[axis], math.prod(array.shape[axis + 1 :])) if window else (0, 1, 1)
            )
            kernel = _kernel(kind_of(array.dtype), kind_of(dtype), window is not None)
            blocks = ceiling(result.size, THREADS)
            queue.launch(
                kernel, blocks, array.address, result.address, result.size, table.start, rank, weights
            )
        return result


@functools.cache
def kind_of(dtype: np.dtype[Any]) -> Any:
    """One scalar type per size and kind: `long` and `long long` would each get a kernel."""
    return np.dtype(dtype.name).type


@functools.lru_cache(64)
def _prepare(gpu: Gpu, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Allocation, int]:
    axes = merged(list(map(Axis, shape, strides)))
    return uploaded(gpu, tabulate(axes)), len(axes)


@variants
def _kernel(source_kind: type, result_kind: type, windowed: bool) -> Callable[..., None]:
    read_as, written_as = (_STORED_AS.get(each, each) for each in (source_kind, result_kind))
    size = np.dtype(result_kind).itemsize

    @op.inlined
    def rounded(value: Any) -> Any:
        return op.cast(value, written_as)

    @op.inlined
    def is_set(value: Any) -> Any:
        return op.cast(1 if value != 0 else 0, written_as)

    @op.inlined
    def weigh(value: Any, position: int, window: tuple[int, int, int]) -> Any:
        address, length, repeats = window
        along = op.divide(position, repeats)
        along -= op.divide(along, length) * length
        return op.multiply(value, widen(op.load(address + along * size, read_as)))

    @op.inlined
    def leave(value: Any, position: int, window: tuple[int, int, int]) -> Any:
        return value

    # NumPy, too, computes float16 in float32.
    widen = op.from_half if source_kind is np.float16 else op.unchanged
    finish = op.to_half if result_kind is np.float16 else is_set if result_kind is np.bool_ else rounded
    apply = weigh if windowed else leave

    def cast_kernel(
        source: int, result: int, count: int, axes: int, rank: int, window: tuple[int, int, int]
    ) -> None:
        position = cuda.grid(1)
        while position < count:
            value = widen(op.load(source + locate(position, axes, rank), read_as))
            op.store(result + position * size, finish(apply(value, position, window)), written_as)
            position += cuda.gridsize(1)

    return cast_kernel
