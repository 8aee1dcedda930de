"""Copies between any two sets of strides, which place parts on a background."""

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

_RANK_STEP = 4
"""A kernel walks a multiple of so many axes, which keeps its variants few."""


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
    rank = ceiling(len(walk), _RANK_STEP) * _RANK_STEP
    sizes, *strides = zip(*walk, *[_Axis(1, 0, 0)] * (rank - len(walk)), strict=True)
    count = math.prod(sizes)
    queue.launch(_kernel(unit, rank), ceiling(count, THREADS), source, target, count, sizes, *strides)


@variants
def _kernel(unit: int, rank: int) -> Callable[..., None]:
    kind = WORDS[unit]

    def copy_kernel(
        source: int, target: int, count: int, sizes: Any, from_strides: Any, to_strides: Any
    ) -> None:
        position = cuda.grid(1)
        while position < count:
            rest, start, to = position, source, target
            for axis in range(rank):
                further = op.divide(rest, sizes[axis]) if axis < rank - 1 else 0
                index, rest = rest - further * sizes[axis], further
                start, to = start + index * from_strides[axis], to + index * to_strides[axis]
            op.store(to, op.load(start, kind), kind)
            position += cuda.gridsize(1)

    return copy_kernel
