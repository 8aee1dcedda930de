"""The arithmetic schemes, written as `Pass` states them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import convert
from preshape.plans.tables import Pass, Resampling


def resample(images: NDArray[Any], plan: Resampling) -> NDArray[Any]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(_apply(_apply(images, plan.first), plan.second))


def _apply(images: NDArray[Any], step: Pass) -> NDArray[Any]:
    index, weights, count = step.taps
    lines = np.ascontiguousarray(np.moveaxis(images, step.axis, 0))
    weights = weights[:, :, None, None, None]

    def values(tap: int) -> NDArray[Any]:
        return lines[index[:, tap]].astype(weights.dtype, copy=False)

    if step.scheme == "lerp":
        total = values(0) + (values(1) - values(0)) * weights[:, 1]
    else:
        total = np.full((step.size, *lines.shape[1:]), step.bias, weights.dtype)
        for tap in range(index.shape[1]):
            term = values(tap) * weights[:, tap]
            term[count <= tap] = 0  # a zero weight is not enough, as infinity times zero is NaN
            total += term >> step.term_shift if step.term_shift else term

    if step.scheme == "fixed":
        total = np.clip(total >> step.shift, np.iinfo(step.result).min, np.iinfo(step.result).max)
    else:
        total = total.astype(step.scale.dtype, copy=False) * step.scale
    return np.moveaxis(convert(total, step.result), 0, step.axis)
