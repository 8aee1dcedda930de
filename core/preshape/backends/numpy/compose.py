"""A batch of model inputs, written as `Canvas` states it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.numpy.resample import resample
from preshape.plans.composition import Canvas, Placement


def compose(pictures: Iterable[tuple[NDArray[Any], Placement]], count: int, canvas: Canvas) -> NDArray[Any]:
    result = np.empty(canvas.shape(count), canvas.table.dtype)
    planes = result if canvas.channels_first else result.transpose(0, 3, 1, 2)
    planes[...] = canvas.fill[:, None, None]
    for target, (pixels, placement) in zip(planes, pictures, strict=True):
        filtered = resample(pixels[None], placement.resampling)[0]
        shown = target[:, placement.top :, placement.left :][:, : filtered.shape[0], : filtered.shape[1]]
        for channel, source in enumerate(canvas.order):
            shown[channel] = canvas.table[channel].take(filtered[..., source])
    return result
