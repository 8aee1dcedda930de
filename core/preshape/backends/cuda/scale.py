"""The scaling of float32 values, channel by channel."""

from collections.abc import Callable

import numpy as np

from preshape.backends.cuda.arrays import GpuArray, Operand, queued
from preshape.backends.cuda.memory import cached_table
from preshape.backends.cuda.sizes import THREADS, ceiling
from preshape.backends.cuda.target import cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.plans.composition import Scaling


def scale(images: Operand, plan: Scaling) -> GpuArray:
    channels = images.shape[-1]
    terms = np.stack([np.broadcast_to(each, channels) for each in plan], axis=1, dtype=np.float32)
    with queued(images) as queue:
        source, result = queue.resident(images).dense(), queue.empty(images.shape, np.float32)
        if result.size:
            table, blocks = cached_table(queue.gpu, terms.tobytes()), ceiling(result.size, THREADS)
            queue.launch(
                _kernel(), blocks, source.address, result.address, result.size, table.start, channels
            )
        return result


@variants
def _kernel() -> Callable[..., None]:
    def scale_kernel(source: int, result: int, count: int, table: int, channels: int) -> None:
        position = cuda.grid(1)
        while position < count:
            terms = table + 16 * (position - op.divide(position, channels) * channels)
            value = op.multiply(op.load(source + 4 * position, np.float32), op.load(terms, np.float32))
            value = op.ratio(value, op.load(terms + 4, np.float32)) - op.load(terms + 8, np.float32)
            op.store(result + 4 * position, op.ratio(value, op.load(terms + 12, np.float32)), np.float32)
            position += cuda.gridsize(1)

    return scale_kernel
