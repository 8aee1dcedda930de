"""`(x * factor - mean) / std`, with the roundings of each way in which frameworks compute it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.composition import Scaling

ARITHMETICS = ("divide", "multiply", "multiply64", "float64", "fused")


def plan_scaling(mean: Sequence[float], std: Sequence[float], factor: float, arithmetic: str) -> Scaling:
    """`mean` and `std` have a value for each channel. "multiply64" keeps its factor in float64."""
    if arithmetic == "float64":
        wide: NDArray[Any] = np.array([np.ones(len(mean)), np.full(len(mean), 1 / factor), mean, std])
        return Scaling(*wide)
    means, stds, ones = np.array(mean, np.float32), np.array(std, np.float32), np.ones(len(mean), np.float32)
    inverse = np.float32(1 / factor)
    if arithmetic == "divide":
        return Scaling(ones, ones * inverse, means, stds)
    if arithmetic == "fused":
        return Scaling(ones, ones, means * inverse, stds * inverse)
    return Scaling(
        np.full(len(mean), factor, np.float32 if arithmetic == "multiply" else np.float64), ones, means, stds
    )


def scaled(values: NDArray[Any], plan: Scaling) -> NDArray[np.float32]:
    """The last axis is the channels."""
    with np.errstate(all="ignore"):
        product = (values * plan.factor).astype(plan.mean.dtype, copy=False)
        return np.asarray((product / plan.divisor - plan.mean) / plan.std, np.float32)
