"""Antialiasing filters and their fixed-point form, which Pillow and torch share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.tables import Axis, Pass, Real, Taps, box_taps, make_taps, window

_Curve = Callable[[NDArray[Any]], NDArray[Any]]


def _box(x: NDArray[Any]) -> NDArray[Any]:
    return ((x > -0.5) & (x <= 0.5)).astype(x.dtype)


def _triangle(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.maximum(1 - np.abs(x), 0))


def _cubic(x: NDArray[Any]) -> NDArray[Any]:
    """Keys' cubic with a = -0.5."""
    x = np.abs(x)
    return np.where(
        x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
    )


def _sinc(x: NDArray[Any]) -> NDArray[Any]:
    angle = x * math.pi
    # The C library's sine, as in Pillow: NumPy's own differs in the last bit on some processors.
    sine = np.fromiter(map(math.sin, angle.flat), angle.dtype, angle.size).reshape(angle.shape)
    return np.asarray(np.divide(sine, angle, out=np.ones_like(angle), where=angle != 0))


def _lanczos(x: NDArray[Any]) -> NDArray[Any]:
    return np.where((x >= -3) & (x < 3), _sinc(x) * _sinc(x / 3), 0)


_CURVES: dict[str, tuple[float, _Curve]] = {
    "area": (0.5, _box),
    "bilinear": (1, _triangle),
    "bicubic": (2, _cubic),
    "lanczos": (3, _lanczos),
}


@functools.lru_cache(512)
def antialiased_taps(axis: Axis, method: str, real: Real = np.float64) -> Taps:
    """The method's curve, stretched by the shrink ratio and normalised. An unchanged axis is not filtered."""
    n, m, start, stop = axis
    if n == m:
        return box_taps(stop, 1, real(1), start)
    radius, curve = _CURVES[method]
    scale = real(n) / real(m)
    stretch = max(scale, real(1))
    centre, reach = (axis.outputs.astype(real) + 0.5) * scale, radius * stretch
    first = np.maximum(np.floor((centre - reach).astype(np.float64) + 0.5), 0)
    count = np.minimum(np.floor((centre + reach).astype(np.float64) + 0.5), n) - first
    positions = window(first, count)
    taps = make_taps(
        n, positions, curve((positions.astype(real) - centre[:, None] + 0.5) * (1 / stretch)), count
    )
    # cumsum adds from left to right; sum adds in pairs, which rounds differently.
    total = np.cumsum(taps.weights, axis=1)[:, -1:]
    return taps._replace(weights=taps.weights / np.where(total == 0, 1, total))


def fixed_point_pass(axis: int, taps: Taps, bits: int) -> Pass:
    """A uint8 pass whose weights have `bits` fraction bits, rounded half away from zero."""
    weights = (taps.weights * (1 << bits) + np.copysign(0.5, taps.weights)).astype(np.int32)
    return Pass(
        axis, "fixed", taps._replace(weights=weights), np.dtype(np.uint8), bias=1 << bits - 1, shift=bits
    )
