"""A stable merge sort of keys, the greatest first. Each key finds its own place, so threads never wait."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import GpuArray, Queue
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.memory import Allocation
from preshape.backends.cuda.sizes import THREADS, ceiling
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants

_FEW = 2**16
"""Up to so many keys, a launch costs more than the searches of a wider merge."""


class _List(NamedTuple):
    keys: int
    stride: int
    order: int
    """0 for the keys' own order."""


def rank(queue: Queue, keys: GpuArray, start: GpuArray | None = None, run: int | None = None) -> GpuArray:
    """The int32 indices from the greatest key to the least, the lower index first among equals.

    With `start`, an earlier result, that order takes the place of the indices'. With `run`, only runs of at
    least that length are sorted.
    """
    (count,), size, kernel = keys.shape, keys.dtype.itemsize, _kernel(kind_of(keys.dtype))
    ways, launches = 16 if count <= _FEW else 4, 1
    while ways**launches < min(run or count, count):
        launches += 1
    result, scratch = (
        queue.empty((count,), np.int32),
        Allocation(queue.gpu, count * (2 * size + 4), queue.stream),
    )
    lists = [
        _List(scratch.start, size, result.address),
        _List(scratch.start + count * size, size, scratch.start + 2 * count * size),
    ]
    source = _List(keys.address, keys.strides[0], start.address if start else 0)
    for done in range(launches):
        target = lists[(launches - 1 - done) % 2]
        queue.launch(kernel, ceiling(count, THREADS), source, target, count, ways**done, ways)
        source = target
    return result


@variants
def _kernel(real: Any) -> Callable[..., None]:
    size, worst = np.dtype(real).itemsize, real(-np.inf)

    @op.inlined
    def index_at(source: _List, position: int) -> Any:
        return op.load(source.order + 4 * position, np.int32) if source.order else op.narrow(position)

    @op.inlined
    def key_at(source: _List, position: int, run: int) -> Any:
        """NaN is refused later. Until then it needs a place, or two keys would claim the same one."""
        index = index_at(source, position) if run == 1 else op.narrow(position)
        key = op.load(source.keys + index * source.stride, real)
        return key if key == key else worst

    def rank_kernel(source: _List, target: _List, count: int, run: int, ways: int) -> None:
        position = cuda.grid(1)
        while position < count:
            key, own = key_at(source, position, run), position & -run
            start = position & -(run * ways)
            place, stop = start + position - own, min(start + run * ways, count)
            while start < stop:
                low, high = start, start if start == own else min(start + run, count)
                while low < high:
                    middle = (low + high) >> 1
                    other = key_at(source, middle, run)
                    if other > key or (other == key and start < own):
                        low = middle + 1
                    else:
                        high = middle
                place += low - start
                start += run
            op.store(target.keys + place * size, key, real)
            op.store(target.order + 4 * place, index_at(source, position), np.int32)
            position += cuda.gridsize(1)

    return rank_kernel
