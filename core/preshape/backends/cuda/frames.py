"""Frames: a copy of an overlapping view of the signal."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.arrays import GpuArray, Operand, queued, upload_table
from preshape.backends.cuda.cast import cast, convert
from preshape.backends.cuda.gather import gather
from preshape.backends.cuda.target import Gpu


def frames(
    signal: Operand, axis: int, start: int, step: int, shape: tuple[int, int], window: NDArray[Any] | None
) -> Operand:
    dtype, native = signal.dtype, signal.dtype.newbyteorder("=")
    if window is not None and dtype != native:
        signal = (signal.copy_to_host() if isinstance(signal, GpuArray) else signal).astype(native)
    with queued(signal) as queue:
        source = queue.resident(signal)
        weights = None if window is None else _uploaded(queue.gpu, window.astype(native).tobytes(), native)
    stride = source.strides[axis]
    view = dataclasses.replace(
        source,
        address=source.address + start * stride,
        shape=(*source.shape[:axis], *shape, *source.shape[axis + 1 :]),
        strides=(*source.strides[:axis], stride * step, *source.strides[axis:]),
    )
    if weights is None:
        return gather(view, [None] * len(view.shape), None)
    return convert(cast(view, native, weights, axis + 1), dtype)


@functools.lru_cache(16)
def _uploaded(gpu: Gpu, window: bytes, dtype: np.dtype[Any]) -> GpuArray:
    return upload_table(gpu, np.frombuffer(window, dtype))
