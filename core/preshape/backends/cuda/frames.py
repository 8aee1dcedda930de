"""Frames: a copy of an overlapping view of the signal."""

import dataclasses
from typing import Any

from numpy.typing import NDArray

from preshape.backends.cuda.arrays import GpuArray, Operand, queued
from preshape.backends.cuda.cast import cast, convert
from preshape.backends.cuda.memory import cached_table


def frames(
    signal: Operand, axis: int, start: int, step: int, shape: tuple[int, int], window: NDArray[Any] | None
) -> Operand:
    dtype, native = signal.dtype, signal.dtype.newbyteorder("=")
    if window is not None and dtype != native:
        signal = (signal.copy_to_host() if isinstance(signal, GpuArray) else signal).astype(native)
    with queued(signal) as queue:
        source = queue.resident(signal)
        weights = None if window is None else cached_table(queue.gpu, window.astype(native).tobytes())
    stride = source.strides[axis]
    view = dataclasses.replace(
        source,
        address=source.address + start * stride,
        shape=(*source.shape[:axis], *shape, *source.shape[axis + 1 :]),
        strides=(*source.strides[:axis], stride * step, *source.strides[axis:]),
    )
    if weights is None:
        return view.copy()
    return convert(cast(view, native, weights, axis + 1), dtype)
