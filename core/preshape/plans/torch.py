"""The rules of `torch.nn.functional.interpolate`, on the CPU, for a contiguous NCHW tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.filters import antialiased_taps, fixed_point_pass
from preshape.plans.tables import (
    X_AXIS,
    Y_AXIS,
    Pass,
    Picks,
    Real,
    Request,
    Resampling,
    Taps,
    float_resampling,
    make_taps,
    two_taps,
    window,
)
from preshape.plans.tensorflow import axis_scale, nearest_axis

# Up to this output height + width, torch runs another kernel, which rounds as TensorFlow does.
_SMALL_OUTPUT = 128


def nearest(request: Request) -> Picks:
    real: Real = np.float64 if request.dtype == np.float64 else np.float32

    def along(n: int, m: int) -> NDArray[Any]:
        if sum(request.size) <= _SMALL_OUTPUT:
            return nearest_axis(n, m, request.coords)
        position = _positions(n, m, request.coords, real) + (0.5 if request.coords == "half-pixel" else 0)
        return np.asarray(np.floor(position.astype(np.float32)))

    return along(*request.y), along(*request.x)


def area(request: Request) -> Resampling:
    """Adaptive average pooling. torch's own sum is not separable, so the last bits differ."""

    def along(n: int, m: int) -> Taps:
        first = np.arange(m) * n // m
        count = -(np.arange(1, m + 1) * -n // m) - first
        positions = window(first, count)
        weights = np.broadcast_to(1 / count[:, None], positions.shape).astype(request.dtype)
        return make_taps(n, positions, weights, count)

    return float_resampling("sum", along(*request.x), along(*request.y), request.dtype)


def bilinear(request: Request) -> Resampling:
    def along(n: int, m: int) -> Taps:
        position = _positions(n, m, request.coords, _real_for(request))
        first = np.minimum(np.floor(position.astype(np.float32)), n - 1)
        fraction = np.clip(position - first, 0, 1)
        return two_taps(n, first, first + 1, (1 - fraction, fraction))

    return _resampling(along(*request.x), along(*request.y), request)


def antialiased(method: str, request: Request) -> Resampling:
    x, y = (antialiased_taps(*axis, method, _real_for(request)) for axis in (request.x, request.y))
    return _resampling(x, y, request)


def _real_for(request: Request) -> Real:
    return np.float32 if request.dtype == np.float32 else np.float64


def _positions(n: int, m: int, coords: str, real: Real) -> NDArray[Any]:
    scale = axis_scale(n, m, coords, real)
    if coords != "half-pixel":
        return np.asarray(np.arange(m).astype(real) * scale)
    # In float64 and rounded once, this is float32's fused multiply-add, which torch is compiled to.
    return np.asarray(np.maximum(((np.arange(m) + 0.5) * float(scale) - 0.5).astype(real), 0))


def _resampling(x: Taps, y: Taps, request: Request) -> Resampling:
    if request.dtype != np.uint8:
        return float_resampling("sum", x, y, request.dtype)
    return Resampling(_int16_pass(X_AXIS, x), _int16_pass(Y_AXIS, y))


def _int16_pass(axis: int, taps: Taps) -> Pass:
    """As many fraction bits, up to 22, as keep the largest weight within int16."""
    top = float(taps.weights.max())
    return fixed_point_pass(axis, taps, max(bits for bits in range(23) if int(top * 2**bits + 0.5) < 2**15))
