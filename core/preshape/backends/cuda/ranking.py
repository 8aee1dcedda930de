"""A stable merge sort of scores, best first. Each score finds its own place, so threads never wait."""

from collections.abc import Callable
from typing import Any

import numpy as np

from preshape.backends.cuda.arrays import THREADS, GpuArray, Queue, ceiling
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants

_WAYS = 16
"""The runs merged by one launch."""


def rank(queue: Queue, scores: GpuArray) -> GpuArray:
    """The int32 indices from the best score to the worst, the lower index first among equals."""
    (count,), kernel = scores.shape, _kernel(kind_of(scores.dtype))
    buffers = [(queue.empty((count,), scores.dtype), queue.empty((count,), np.int32)) for _ in range(2)]
    source, run = (scores.address, scores.strides[0], 0), 1
    while True:
        keys, order = buffers[0]
        queue.launch(kernel, ceiling(count, THREADS), *source, keys.address, order.address, count, run)
        source, run = (keys.address, keys.strides[0], order.address), run * _WAYS
        if run >= count:
            return order
        buffers.reverse()


@variants
def _kernel(real: Any) -> Callable[..., None]:
    size, worst = np.dtype(real).itemsize, real(-np.inf)

    @op.inlined
    def key_at(address: int) -> Any:
        """NaN is refused later. Until then it needs a place, or two scores would claim the same one."""
        key = op.load(address, real)
        return key if key == key else worst

    def merge_kernel(
        keys: int, stride: int, order: int, new_keys: int, new_order: int, count: int, run: int
    ) -> None:
        position = cuda.grid(1)
        while position < count:
            key, own = key_at(keys + position * stride), position & -run
            start = position & -(run * _WAYS)
            place, stop = start + position - own, min(start + run * _WAYS, count)
            while start < stop:
                low, high = start, start if start == own else min(start + run, count)
                while low < high:
                    middle = (low + high) >> 1
                    other = key_at(keys + middle * stride)
                    if other > key or (other == key and start < own):
                        low = middle + 1
                    else:
                        high = middle
                place += low - start
                start += run
            op.store(new_keys + place * size, key, real)
            index = position if run == 1 else op.load(order + 4 * position, np.int32)
            op.store(new_order + 4 * place, index, np.int32)
            position += cuda.gridsize(1)

    return merge_kernel
