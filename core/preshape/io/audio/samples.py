"""Between sample types. Full scale is 1.0 for floats, and the whole range for integers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.errors import ArgumentError, FileError, Warn, option

_MOST_OVERSHOOT = 2
"""Times full scale. Lossy codecs and resampling pass it a little; floats beyond this are on another scale."""


def convert_samples(
    samples: NDArray[Any], dtype: DTypeLike, warn: Warn, bits: int | None = None
) -> NDArray[Any]:
    """The same signal in `dtype`. Integers are rounded half to even, to their top `bits` if given."""
    target = np.dtype(dtype)
    if target.kind == "f":
        return to_float(samples, target)
    width = 8 * target.itemsize
    bits = bits or width
    if samples.dtype == target and bits == width:
        return samples
    top = 1 << (bits - 1)
    scaled = np.multiply(samples, top / _full_scale(samples.dtype), dtype=np.float64)
    peak = np.abs(scaled).max(initial=0)
    if np.isnan(peak):
        raise FileError("holds NaN samples, which integers cannot store")
    if peak > _MOST_OVERSHOOT * top:
        raise FileError(
            f"has samples of {peak / top:.4g} times full scale, which integers cannot store; "
            "keep them as floats, in .wav or .npy"
        )
    if peak > top:
        warn("samples beyond full scale were clipped")
    whole: NDArray[Any] = np.rint(scaled, out=scaled).clip(-top, top - 1, out=scaled).astype(target)
    whole <<= width - bits
    return whole


def cast_values(values: NDArray[Any], dtype: np.dtype[Any], warn: Warn) -> NDArray[Any]:
    """For an array, which has no full scale: its values are kept as nearly as `dtype` allows."""
    if values.dtype == dtype:
        return values
    nearest = np.rint(values) if dtype.kind == "i" and values.dtype.kind == "f" else values
    if dtype.kind == "i" and values.size:
        low, high = nearest.min().item(), nearest.max().item()
        if not np.iinfo(dtype).min <= low.real <= high.real <= np.iinfo(dtype).max:
            held = "NaN" if low != low else f"values from {low:g} to {high:g}"
            raise ArgumentError(
                f"holds {held}, which {dtype.name} cannot store; choose a float {option('dtype')}"
            )
    with np.errstate(over="ignore", invalid="ignore"):
        result = nearest.astype(dtype)
        if (np.isinf(result) > np.isinf(values)).any():
            raise ArgumentError(f"holds values too large for {dtype.name}; choose a wider {option('dtype')}")
        if not np.array_equal(result.astype(values.dtype), values, equal_nan=True):
            warn(f"values were rounded to fit {dtype.name}; an array is never rescaled")
    return result


def to_float(samples: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        converted = samples.astype(dtype, copy=False)
    if samples.dtype.kind == "i":
        converted *= 1 / _full_scale(samples.dtype)
    return converted


def same_signal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first is second or np.array_equal(to_float(first, float), to_float(second, float), equal_nan=True)


def _full_scale(dtype: np.dtype[Any]) -> int:
    return 1 << (8 * dtype.itemsize - 1) if dtype.kind == "i" else 1
