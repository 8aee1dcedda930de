"""Copies between any two sets of strides, which place parts on a background."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.arrays import GpuArray, Operand, Queue, queued
from preshape.backends.cuda.memory import cached_table
from preshape.backends.cuda.sizes import THREADS, WIDE_SIZE, WORDS, ceiling
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants

_RANK = 4
"""The axes that one launch walks."""


class _Axis(NamedTuple):
    size: int
    source_stride: int
    target_stride: int


def paste(
    shape: tuple[int, ...], fill: NDArray[Any], parts: Sequence[tuple[Operand, tuple[int, ...]]]
) -> GpuArray:
    with queued(*(part for part, _ in parts)) as queue:
        result = queue.empty(shape, fill.dtype)
        if sum(part.size for part, _ in parts) < result.size:
            fill = np.array(fill, order="C")
            background = cached_table(queue.gpu, fill.tobytes())
            axes = map(_Axis, shape, np.broadcast_to(fill, shape).strides, result.strides)
            _copy(queue, background.start, result.address, list(axes), fill.itemsize)
        for part, corner in parts:
            source = queue.resident(part)
            offset = sum(start * stride for start, stride in zip(corner, result.strides, strict=True))
            axes = map(_Axis, source.shape, source.strides, result.strides)
            _copy(queue, source.address, result.address + offset, list(axes), fill.itemsize)
        return result


def _copy(queue: Queue, source: int, target: int, axes: list[_Axis], itemsize: int) -> None:
    if any(axis.size == 0 for axis in axes):
        return
    walk = [_Axis(itemsize, 1, 1)]
    for axis in reversed(axes):
        size, source_stride, target_stride = walk[-1]
        if axis[1:] == (size * source_stride, size * target_stride):
            walk[-1] = _Axis(axis.size * size, source_stride, target_stride)
        elif axis.size > 1:
            walk.append(axis)
    unit = math.gcd(WIDE_SIZE, source, target, walk[0].size, *(n for axis in walk[1:] for n in axis[1:]))
    walk[0] = _Axis(walk[0].size // unit, unit, unit)
    inner, outer = [*walk, *[_Axis(1, 0, 0)] * _RANK][:_RANK], walk[_RANK:]
    count = math.prod(axis.size for axis in inner)
    for position in itertools.product(*(range(axis.size) for axis in outer)):
        start = source + sum(n * axis.source_stride for n, axis in zip(position, outer, strict=True))
        to = target + sum(n * axis.target_stride for n, axis in zip(position, outer, strict=True))
        queue.launch(_kernel(unit), ceiling(count, THREADS), start, to, count, *inner)


@variants
def _kernel(unit: int) -> Callable[..., None]:
    kind = WORDS[unit]

    def copy_kernel(source: int, target: int, count: int, a: _Axis, b: _Axis, c: _Axis, d: _Axis) -> None:
        position = cuda.grid(1)
        while position < count:
            row = op.divide(position, a.size)
            plane = op.divide(row, b.size)
            n = op.divide(plane, c.size)
            i, j, k = position - row * a.size, row - plane * b.size, plane - n * c.size
            start = i * a.source_stride + j * b.source_stride + k * c.source_stride + n * d.source_stride
            to = i * a.target_stride + j * b.target_stride + k * c.target_stride + n * d.target_stride
            op.store(target + to, op.load(source + start, kind), kind)
            position += cuda.gridsize(1)

    return copy_kernel
