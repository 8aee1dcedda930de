"""A picture as rows of patches, as vision-language models take it."""

import numpy as np

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, option
from preshape.machine import require_memory
from preshape.recipes.steps import Patches


def cut_patches(batch: Array, step: Patches, channels_first: bool, backend: Backend) -> Array:
    """From NCHW or NHWC to (N, patches, values)."""
    count, height, width, channels = (batch.transpose((0, 2, 3, 1)) if channels_first else batch).shape
    side, merge, group = step.size, step.merge, step.size * step.merge
    if height % group or width % group:
        raise ArgumentError(f"a picture of {width}x{height} cannot be cut into squares of {group}")
    patches, values = height * width // side**2, channels * step.repeat * side**2
    if step.count and patches > step.count:
        raise ArgumentError(
            f"a picture of {width}x{height} has {patches:,} patches, and {option('count')} is {step.count:,}"
        )
    require_memory(count * (step.count or patches) * values * batch.dtype.itemsize, "the patches")

    grid = (height // group, merge, side, width // group, merge, side)
    if channels_first:
        once = batch.reshape((count, channels, 1, *grid)).transpose((0, 3, 6, 4, 7, 1, 2, 5, 8))
    else:
        once = batch.reshape((count, *grid, channels, 1)).transpose((0, 1, 4, 2, 5, 3, 6, 7, 8))
    axis, zero = 6 if channels_first else 8, np.zeros((), batch.dtype)
    shape = (*once.shape[:axis], step.repeat, *once.shape[axis + 1 :])
    copies = [(once, tuple(turn * (each == axis) for each in range(9))) for turn in range(step.repeat)]
    rows = backend.paste(shape, zero, copies).reshape((count, patches, values))
    return backend.paste((count, step.count, values), zero, [(rows, (0, 0, 0))]) if step.count else rows
