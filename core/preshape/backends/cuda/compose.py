"""A batch of model inputs: each picture is filtered on the GPU, and looked up in the table on the host."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.arrays import Operand
from preshape.backends.cuda.resample import resample
from preshape.plans.composition import Canvas, Placement


def compose(pictures: Iterable[tuple[Operand, Placement]], count: int, canvas: Canvas) -> NDArray[Any]:
    result = np.empty(canvas.shape(count), canvas.table.dtype)
    planes = result if canvas.channels_first else result.transpose(0, 3, 1, 2)
    planes[...] = canvas.fill[:, None, None]
    for target, (pixels, placement) in zip(planes, pictures, strict=True):
        filtered = resample(pixels.reshape((1, *pixels.shape)), placement.resampling).copy_to_host()[0]
        shown = target[:, placement.top :, placement.left :][:, : filtered.shape[0], : filtered.shape[1]]
        for channel, source in enumerate(canvas.order):
            shown[channel] = canvas.table[channel].take(filtered[..., source])
    return result
