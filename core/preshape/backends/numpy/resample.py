"""The arithmetic schemes, written as `Pass` states them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import convert
from preshape.machine import require_memory
from preshape.plans.tables import Pass, Resampling

_TINY = 512


def resample(images: NDArray[Any], plan: Resampling) -> NDArray[Any]:
    # Under a crop, only a part of the source is read.
    rows, columns = (slice(step.taps.index[0, 0], step.taps.index[-1, -1] + 1) for step in (plan.y, plan.x))
    images = images[:, rows, columns]
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(_apply(_apply(images, plan.first), plan.second))


def _apply(images: NDArray[Any], step: Pass) -> NDArray[Any]:
    index, weights, count = step.taps
    index = index - index[0, 0]
    lines = np.ascontiguousarray(np.moveaxis(images, step.axis, 0))
    weights, size = weights[:, :, None, None, None], step.size * lines[0].size
    require_memory(3 * size * weights.itemsize, "filtering on the numpy device")

    def values(taps: int | slice) -> NDArray[Any]:
        return np.asarray(lines[index[:, taps]], weights.dtype)

    if step.scheme == "lerp":
        total = values(0) + (values(1) - values(0)) * weights[:, 1]
    else:
        total = np.full((step.size, *lines.shape[1:]), step.bias, weights.dtype)
        unused = np.arange(index.shape[1]) >= count[:, None]
        # A tiny result can have millions of taps, too many to take one a turn. cumsum keeps their order.
        at_once = _TINY if size < _TINY else 1
        for first in range(0, index.shape[1], at_once):
            taps = slice(first, first + at_once)
            terms = values(taps) * weights[:, taps]
            terms[unused[:, taps]] = 0  # a zero weight is not enough, as infinity times zero is NaN
            if step.term_shift:
                terms >>= step.term_shift
            terms[:, 0] += total
            total = (terms if at_once == 1 else np.cumsum(terms, 1, terms.dtype))[:, -1]

    if step.scheme == "fixed":
        total = np.clip(total >> step.shift, np.iinfo(step.result).min, np.iinfo(step.result).max)
    else:
        total = total.astype(step.scale.dtype, copy=False) * step.scale
    return np.moveaxis(convert(total, step.result), 0, step.axis)
