"""TensorFlow's resize rules. Its float32 rounding is part of them: exact fractions pick other pixels."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.plans.tables import (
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


def nearest(request: Request) -> Picks:
    return nearest_axis(*request.y, request.coords), nearest_axis(*request.x, request.coords)


def area(request: Request) -> Resampling:
    real = _real_for(request.dtype)
    scale_y, scale_x = (axis_scale(*axis, request.coords, real) for axis in (request.y, request.x))
    if scale_y == 0 or scale_x == 0:
        raise ArgumentError(
            'area cannot enlarge a side of 1 with `coords="align-corners"`: its cells are empty'
        )
    x, y = _area_axis(*request.x, scale_x, real), _area_axis(*request.y, scale_y, real)
    return float_resampling("sum", x, y, request.dtype, real(1) / (scale_y * scale_x))


def bilinear(request: Request) -> Resampling:
    x, y = (
        _bilinear_axis(*axis, request.coords, _real_for(request.dtype)) for axis in (request.x, request.y)
    )
    return float_resampling("lerp", x, y, request.dtype)


def axis_scale(n: int, m: int, coords: str, real: Real) -> Any:
    return real(n - 1) / real(m - 1) if coords == "align-corners" and m > 1 else real(n) / real(m)


def nearest_axis(n: int, m: int, coords: str) -> NDArray[Any]:
    outputs = np.arange(m).astype(np.float32)
    position = (outputs + 0.5 if coords == "half-pixel" else outputs) * axis_scale(n, m, coords, np.float32)
    return np.asarray(np.floor(position.astype(np.float64) + (0.5 if coords == "align-corners" else 0)))


def _real_for(dtype: np.dtype[Any]) -> Real:
    """TensorFlow would lose digits of float64 and of wide integers, so those are averaged in float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


@functools.lru_cache(256)
def _area_axis(n: int, m: int, scale: Any, real: Real) -> Taps:
    edges = np.arange(m + 1).astype(real) * scale
    count = np.maximum(np.ceil(edges[1:]) - np.floor(edges[:-1]), 1)
    positions = window(np.floor(edges[:-1]), count)
    low, high = edges[:-1, None], edges[1:, None]
    left, right = positions.astype(real), (positions + 1).astype(real)
    cut_left, cut_right = left < low, right > high
    weights = np.where(cut_left, np.where(cut_right, scale, right - low), np.where(cut_right, high - left, 1))
    return make_taps(n, positions, weights, count)


@functools.lru_cache(256)
def _bilinear_axis(n: int, m: int, coords: str, real: Real) -> Taps:
    outputs, scale = np.arange(m).astype(real), axis_scale(n, m, coords, real)
    position = (outputs + 0.5) * scale - 0.5 if coords == "half-pixel" else outputs * scale
    fraction = position - np.floor(position)
    return two_taps(n, np.floor(position), np.ceil(position), (1 - fraction, fraction))
