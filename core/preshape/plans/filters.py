"""The filters that frameworks share, and their fixed-point form."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.tables import Axis, Pass, Real, Taps, box_taps, make_taps, window

_Curve = Callable[[NDArray[Any]], NDArray[Any]]


def keys_cubic(x: NDArray[Any], a: float) -> NDArray[Any]:
    """Keys' cubic at distances up to 2, in the order of operations that most frameworks use."""
    x = np.abs(x)
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.asarray(np.where(x < 1, near, far))


def cubic_taps(n: int, first: NDArray[Any], fraction: NDArray[Any], a: float = -0.75) -> Taps:
    """Four taps around each position `first + fraction`, with no antialiasing. The edge is repeated."""
    steps = np.arange(-1, 3)
    weights = keys_cubic(steps.astype(fraction.dtype) - fraction[:, None], a)
    return make_taps(n, first.astype(np.int64)[:, None] + steps, weights, 4)


def triangle(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.maximum(1 - np.abs(x), 0))


def _box(x: NDArray[Any]) -> NDArray[Any]:
    return ((x > -0.5) & (x <= 0.5)).astype(x.dtype)


def _cubic(x: NDArray[Any]) -> NDArray[Any]:
    """Keys' cubic with a = -0.5."""
    x = np.abs(x)
    return np.where(
        x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
    )


def each_of(function: Callable[[float], float], x: NDArray[Any]) -> NDArray[Any]:
    """For the C library's sine and cosine: NumPy's own differ in the last bit on some processors."""
    return np.fromiter(map(function, x.flat), x.dtype, x.size).reshape(x.shape)


def _sinc(x: NDArray[Any]) -> NDArray[Any]:
    angle = x * math.pi
    return np.asarray(np.divide(each_of(math.sin, angle), angle, out=np.ones_like(angle), where=angle != 0))


def _lanczos(x: NDArray[Any]) -> NDArray[Any]:
    return np.where((x >= -3) & (x < 3), _sinc(x) * _sinc(x / 3), 0)


_CURVES: dict[str, tuple[float, _Curve]] = {
    "area": (0.5, _box),
    "bilinear": (1, triangle),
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


def sinf(angle: NDArray[np.float32]) -> NDArray[np.float32]:
    """glibc's float32 sine, for angles from 0 to 120. It is not always the nearest float32."""
    quadrant = np.floor(angle.astype(np.float64) * (2 / math.pi) + 0.5)
    x = angle - quadrant * (math.pi / 2)
    sine, cosine = (
        np.polyval([float.fromhex(each) for each in terms.split()], x * x)
        for terms in (
            "-1.994eb3774cf24p-13 1.1107605230bc4p-7 -1.555545995a603p-3 1",
            "1.99343027bf8c3p-16 -1.6c087e89a359dp-10 1.55553e1068f19p-5 -1.ffffffd0c621cp-2 1",
        )
    )
    return (np.where(quadrant % 2, cosine, sine * x) * np.where(quadrant % 4 < 2, 1, -1)).astype(np.float32)


def fixed_point_pass(axis: int, taps: Taps, bits: int) -> Pass:
    """A uint8 pass whose weights have `bits` fraction bits, rounded half away from zero."""
    weights = (taps.weights * (1 << bits) + np.copysign(0.5, taps.weights)).astype(np.int32)
    return Pass(
        axis, "fixed", taps._replace(weights=weights), np.dtype(np.uint8), bias=1 << bits - 1, shift=bits
    )
