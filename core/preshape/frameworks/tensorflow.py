"""TensorFlow's rules. Its float32 rounding is part of a resize: exact fractions pick other pixels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, option
from preshape.frameworks.rows import ALIGN_CORNERS, ASYMMETRIC, FLOATS, HALF_PIXEL, Reader, Rule
from preshape.plans.filterbank import FilterRule
from preshape.plans.filters import cubic_taps, sinf, triangle
from preshape.plans.framing import FramingRule
from preshape.plans.mel import MelRule
from preshape.plans.tables import (
    X_AXIS,
    Y_AXIS,
    Axis,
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


def nearest(request: Request) -> Picks:
    return nearest_axis(request.y, request.coords), nearest_axis(request.x, request.coords)


def area(request: Request) -> Resampling:
    real = _real_for(request.dtype)
    scale_y, scale_x = (axis_scale(axis, request.coords, real) for axis in (request.y, request.x))
    if scale_y == 0 or scale_x == 0:
        raise ArgumentError(
            f"area cannot enlarge a side of 1 with {option('coords', 'align-corners')}: its cells are empty"
        )
    x, y = _area_axis(request.x, scale_x, real), _area_axis(request.y, scale_y, real)
    return float_resampling("sum", x, y, request.dtype, real(1) / (scale_y * scale_x))


def bilinear(request: Request) -> Resampling:
    x, y = (_bilinear_axis(axis, request.coords, _real_for(request.dtype)) for axis in (request.x, request.y))
    return float_resampling("lerp", x, y, request.dtype)


def bicubic(request: Request) -> Resampling:
    return _rows_first(
        request, _bicubic_axis(request.y, request.coords), _bicubic_axis(request.x, request.coords)
    )


def scale_and_translate(method: str, antialias: bool, request: Request) -> Resampling:
    """The op behind Lanczos, and behind `antialias=True`."""
    return _rows_first(request, *(_spans(axis, method, antialias) for axis in (request.y, request.x)))


def axis_scale(axis: Axis, coords: str, real: Real) -> Any:
    n, m = axis.n, axis.m
    return real(n - 1) / real(m - 1) if coords == "align-corners" and m > 1 else real(n) / real(m)


def nearest_axis(axis: Axis, coords: str) -> NDArray[Any]:
    outputs = axis.outputs.astype(np.float32)
    position = (outputs + 0.5 if coords == "half-pixel" else outputs) * axis_scale(axis, coords, np.float32)
    return np.asarray(np.floor(position.astype(np.float64) + (0.5 if coords == "align-corners" else 0)))


def _real_for(dtype: np.dtype[Any]) -> Real:
    """TensorFlow would lose digits of float64 and of wide integers, so those are averaged in float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


@functools.lru_cache(256)
def _area_axis(axis: Axis, scale: Any, real: Real) -> Taps:
    edges = np.arange(axis.start, axis.stop + 1).astype(real) * scale
    count = np.maximum(np.ceil(edges[1:]) - np.floor(edges[:-1]), 1)
    positions = window(np.floor(edges[:-1]), count)
    low, high = edges[:-1, None], edges[1:, None]
    left, right = positions.astype(real), (positions + 1).astype(real)
    cut_left, cut_right = left < low, right > high
    weights = np.where(cut_left, np.where(cut_right, scale, right - low), np.where(cut_right, high - left, 1))
    return make_taps(axis.n, positions, weights, count)


@functools.lru_cache(256)
def _bilinear_axis(axis: Axis, coords: str, real: Real) -> Taps:
    position = _positions(axis, coords, real)
    fraction = position - np.floor(position)
    return two_taps(axis.n, np.floor(position), np.ceil(position), (1 - fraction, fraction))


def _positions(axis: Axis, coords: str, real: Real) -> NDArray[Any]:
    outputs, scale = axis.outputs.astype(real), axis_scale(axis, coords, real)
    return np.asarray((outputs + 0.5) * scale - 0.5 if coords == HALF_PIXEL else outputs * scale)


def _rows_first(request: Request, y: Taps, x: Taps) -> Resampling:
    real = _real_for(request.dtype)
    y, x = (taps._replace(weights=taps.weights.astype(real)) for taps in (y, x))
    return Resampling(
        Pass(Y_AXIS, "sum", y, np.dtype(real), real(1)), Pass(X_AXIS, "sum", x, request.dtype, real(1))
    )


def _normalized(taps: Taps) -> Taps:
    return taps._replace(weights=taps.weights * (1 / np.cumsum(taps.weights, axis=1)[:, -1:]))


@functools.lru_cache(256)
def _bicubic_axis(axis: Axis, coords: str) -> Taps:
    """Weights come from a table of 1024 steps. Half-pixel has another cubic, and drops taps past an edge."""
    position = _positions(axis, ASYMMETRIC if (axis.n, coords) == (1, ALIGN_CORNERS) else coords, np.float32)
    first = np.floor(position)
    fraction = np.rint((position - first) * 1024).astype(np.float64) / 1024
    taps = cubic_taps(axis.n, first, fraction, -0.5 if coords == HALF_PIXEL else -0.75)
    weights = taps.weights.astype(np.float32)
    if coords != HALF_PIXEL:
        return taps._replace(weights=weights)
    is_inside = taps.index == first.astype(np.int64)[:, None] + np.arange(-1, 3)
    return _normalized(taps._replace(weights=weights * is_inside))


def _cubic(x: NDArray[Any]) -> NDArray[Any]:
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x >= 2, 0, np.where(x >= 1, far, (1.5 * x - 2.5) * x * x + 1))


def _lanczos(radius: int, x: NDArray[Any]) -> NDArray[Any]:
    pi = np.float32(np.pi)
    with np.errstate(invalid="ignore", divide="ignore"):
        curve = radius * sinf(pi * x) * sinf(pi * x / radius) / (pi * pi * x * x)
    return np.where(x > radius, 0, np.where(x.astype(np.float64) <= 1e-3, 1, curve))


_CURVES: dict[str, tuple[int, Callable[[NDArray[Any]], NDArray[Any]]]] = {
    "bilinear": (1, triangle),
    "bicubic": (2, _cubic),
    "lanczos3": (3, functools.partial(_lanczos, 3)),
    "lanczos5": (5, functools.partial(_lanczos, 5)),
}


@functools.lru_cache(256)
def _spans(axis: Axis, method: str, antialias: bool) -> Taps:
    radius, curve = _CURVES[method]
    scale = 1 / (np.float32(axis.m) / np.float32(axis.n))
    stretch = max(scale, np.float32(1)) if antialias else np.float32(1)
    centre = (axis.outputs.astype(np.float32) + 0.5) * scale
    first = np.clip(np.ceil(centre - radius * stretch - 0.5), 0, axis.n - 1)
    count = np.clip(np.floor(centre + radius * stretch - 0.5), 0, axis.n - 1) + 1 - first
    positions = window(first, count)
    distance = np.abs((positions.astype(np.float32) + 0.5 - centre[:, None]) * (1 / stretch))
    return _normalized(make_taps(axis.n, positions, curve(distance), count))


def _raw_op(name: str, coords: str) -> str:
    return f"tf.raw_ops.Resize{name}(images=x, size=(h, w), align_corners={coords == ALIGN_CORNERS})"


_NUMBERS = (*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")), "float16", *FLOATS)
_OWN_OPS = tuple(
    Rule("tf", method, coords, False, dtypes, plan, call)
    for method, name, dtypes, plan in (
        ("area", "Area", _NUMBERS, area),
        ("nearest", "NearestNeighbor", None, nearest),
        ("bilinear", "Bilinear", _NUMBERS, bilinear),
        ("bicubic", "Bicubic", _NUMBERS, bicubic),
    )
    for coords, call in (
        (HALF_PIXEL, f'tf.image.resize(x, (h, w), method="{method}")'),
        (ALIGN_CORNERS, _raw_op(name, ALIGN_CORNERS)),
        (ASYMMETRIC, _raw_op(name, ASYMMETRIC)),
    )
)
RULES = _OWN_OPS + tuple(
    Rule(
        "tf",
        name.removesuffix("3"),
        HALF_PIXEL,
        antialias,
        _NUMBERS,
        functools.partial(scale_and_translate, name, antialias),
        f'tf.image.resize(x, (h, w), method="{name}"{", antialias=True" * antialias})',
        alias=name,
    )
    for name in _CURVES
    for antialias in ((False, True) if name.startswith("lanczos") else (True,))
)
READER = Reader(weights_in_bytes=False)

# `tf.signal.frame`, and the magnitudes of `tf.signal.stft` times `tf.signal.linear_to_mel_weight_matrix`.
FRAMING = FramingRule("tf", symmetric_windows="odd")
MEL = MelRule(
    FRAMING,
    FilterRule("htk", linear_in_mel=True),
    mels=20,
    fmin=125,
    fmax=3800,
    top_bin=lambda rate: rate / 2,
    squared=False,
    frames_first=True,
)
