"""OpenCV: `cv2.resize`, whose scale is `1 / (m / n)` and so rounds twice, and `cv2.imread`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import ASYMMETRIC, BYTES, FLOATS, HALF_PIXEL, Reader, Rule
from preshape.plans.filters import cubic_taps, each_of
from preshape.plans.tables import (
    QUARTER_ROUNDING_UP,
    X_AXIS,
    Y_AXIS,
    Axis,
    Pass,
    Picks,
    Request,
    Resampling,
    Taps,
    box_taps,
    float_resampling,
    make_taps,
    two_taps,
    window,
)

_Positions = Callable[[Axis], tuple[NDArray[Any], NDArray[Any]]]
_LEAST_OVERLAP = 1e-3


def nearest(request: Request) -> Picks:
    rows, columns = (np.floor(axis.outputs * _scale(axis)) for axis in (request.y, request.x))
    return rows, columns


def area(request: Request) -> Resampling:
    if any(axis.m > axis.n for axis in (request.y, request.x)):
        return _linear(request, _enlarging_area_positions)
    down, across = _whole_ratio(request.y), _whole_ratio(request.x)
    if not (down and across):
        return _in_floats(request, _area_axis)
    # OpenCV sums integers here, which float32 holds exactly only up to 2**24.
    one = np.float32(1) if down * across * 255 <= 2**24 and request.dtype != np.float64 else np.float64(1)
    scale = np.float32(1) / np.float32(down * across)
    if request.dtype != np.uint8:
        scale = request.dtype.type(scale)
    elif down == across == 2 and request.channels in (1, 3, 4):
        scale = QUARTER_ROUNDING_UP
    x = box_taps(request.x.stop, across, one, request.x.start)
    y = box_taps(request.y.stop, down, one, request.y.start)
    return float_resampling("sum", x, y, request.dtype, scale)


def bilinear(request: Request) -> Resampling:
    if _whole_ratio(request.y) == _whole_ratio(request.x) == 2:
        return area(request)
    return _linear(
        request, _bilinear_positions if request.dtype == np.uint8 else _float_positions(request, 2)
    )


def bicubic(request: Request) -> Resampling:
    """In floats and rounded once, as IPP does. OpenCV's own code, which is for float64, rounds weights."""
    positions = _ipp_positions if request.dtype == np.uint8 else _float_positions(request, 4)
    positions = _bilinear_positions if request.dtype == np.float64 else positions
    return _in_floats(request, lambda axis: cubic_taps(axis.n, *positions(axis)))


def lanczos(request: Request) -> Resampling:
    if request.dtype != np.uint8:
        return _in_floats(request, _lanczos_axis)
    x, y = (
        taps._replace(weights=np.rint(taps.weights * 2048).astype(np.int32))
        for taps in map(_lanczos_axis, (request.x, request.y))
    )
    return Resampling(
        Pass(X_AXIS, "fixed", x, np.dtype(np.int32)),
        Pass(Y_AXIS, "fixed", y, np.dtype(np.uint8), bias=1 << 21, shift=22),
    )


def _in_floats(request: Request, along: Callable[[Axis], Taps]) -> Resampling:
    real = np.promote_types(request.dtype, np.float32)
    x, y = (taps._replace(weights=taps.weights.astype(real)) for taps in map(along, (request.x, request.y)))
    return float_resampling("sum", x, y, request.dtype)


def _scale(axis: Axis) -> float:
    return 1 / (axis.m / axis.n)


def _whole_ratio(axis: Axis) -> int | None:
    scale = _scale(axis)
    return round(scale) if abs(scale - round(scale)) < 2**-52 else None


@functools.lru_cache(256)
def _area_axis(axis: Axis) -> Taps:
    n, scale = axis.n, _scale(axis)
    low = axis.outputs * scale
    high, cell = low + scale, np.minimum(scale, n - low)
    whole_stop = np.minimum(np.floor(high), n - 1)
    whole_start = np.minimum(np.ceil(low), whole_stop)
    left, right = whole_start - low, high - whole_stop
    first = whole_start - (left > _LEAST_OVERLAP)
    count = whole_stop + (right > _LEAST_OVERLAP) - first
    positions = window(first, count)
    overlap = np.where(positions < whole_start[:, None], left[:, None], 1)
    overlap = np.where(
        positions >= whole_stop[:, None], np.minimum(np.minimum(right, 1), cell)[:, None], overlap
    )
    return make_taps(n, positions, (overlap / cell[:, None]).astype(np.float32), count)


@functools.lru_cache(256)
def _lanczos_axis(axis: Axis) -> Taps:
    """Eight taps, whatever the ratio. OpenCV takes one sine and cosine, and turns them by eighths."""
    first, fraction = _bilinear_positions(axis)
    distance = (fraction + 3)[:, None] - np.arange(8, dtype=np.float32)
    angle, half = distance.astype(np.float64) * -math.pi * 0.25, math.sqrt(0.5)
    sine = each_of(math.sin, angle[:, :1]) * [1, -half, 0, half, -1, half, 0, -half]
    sine += each_of(math.cos, angle[:, :1]) * [0, -half, 1, -half, 0, half, -1, half]
    weights = np.divide(sine, angle**2, out=np.full_like(sine, 1e30), where=np.abs(distance) >= 1e-6)
    weights = weights.astype(np.float32)
    weights *= 1 / np.cumsum(weights, axis=1)[:, -1:]
    return make_taps(axis.n, first.astype(np.int64)[:, None] + np.arange(-3, 5), weights, 8)


def _float_positions(request: Request, taps: int) -> _Positions:
    """IPP leaves other numbers of channels, and a side shorter than the filter, to OpenCV's own code."""
    uses_ipp = request.channels in (1, 3, 4) and min(request.y.n, request.x.n) >= taps
    return _ipp_positions if uses_ipp else _bilinear_positions


def _ipp_positions(axis: Axis) -> tuple[NDArray[Any], NDArray[Any]]:
    """Intel's IPP, which OpenCV's x86 wheels call, does not round a position to float32."""
    position = (axis.outputs + 0.5) * (axis.n / axis.m) - 0.5
    return np.floor(position), position - np.floor(position)


def _bilinear_positions(axis: Axis) -> tuple[NDArray[Any], NDArray[Any]]:
    position = ((axis.outputs + 0.5) * _scale(axis) - 0.5).astype(np.float32)
    return np.floor(position), position - np.floor(position)


def _enlarging_area_positions(axis: Axis) -> tuple[NDArray[Any], NDArray[Any]]:
    first = np.floor(axis.outputs * _scale(axis))
    excess = np.maximum((axis.outputs + 1 - (first + 1) * (axis.m / axis.n)).astype(np.float32), 0)
    return first, excess - np.floor(excess)


def _linear(request: Request, positions: _Positions) -> Resampling:
    """Two taps an axis. Bytes get 11-bit weights, shifted as OpenCV shifts them to stay within 16 bits."""

    def taps(n: int, first: NDArray[Any], fraction: NDArray[Any]) -> Taps:
        shares = np.array([1 - fraction, fraction])
        weights = np.rint(shares * 2048).astype(np.int32) if is_bytes else shares.astype(request.dtype)
        return two_taps(n, first, first + 1, tuple(weights))

    height, width, is_bytes = request.y.n, request.x.n, request.dtype == np.uint8
    first, fraction = positions(request.x)
    x = taps(width, first, np.where((first < 0) | (first >= width - 1), 0, fraction))
    y = taps(height, *positions(request.y))
    if not is_bytes:
        return float_resampling("sum", x, y, request.dtype)
    return Resampling(
        Pass(X_AXIS, "fixed", x, np.dtype(np.int16), shift=4),
        Pass(Y_AXIS, "fixed", y, np.dtype(np.uint8), bias=2, shift=2, term_shift=16),
    )


def _call(flag: str) -> str:
    return f"cv2.resize(x, (w, h), interpolation=cv2.INTER_{flag})"


RULES = (
    Rule("opencv", "nearest", ASYMMETRIC, False, None, nearest, _call("NEAREST")),
    Rule("opencv", "area", HALF_PIXEL, False, BYTES + FLOATS, area, _call("AREA")),
    Rule("opencv", "bilinear", HALF_PIXEL, False, BYTES + FLOATS, bilinear, _call("LINEAR")),
    Rule("opencv", "bicubic", HALF_PIXEL, False, BYTES + FLOATS, bicubic, _call("CUBIC")),
    Rule("opencv", "lanczos", HALF_PIXEL, False, BYTES + FLOATS, lanczos, _call("LANCZOS4")),
)
READER = Reader(
    turns=True,
    never_turns=("AVIF", "XMP", "irregular EXIF", "APP1 text"),
    rounds_depth=(("TIFF", "rgb"),),
    cautions={"cmyk": "CMYK was converted as Pillow does it; OpenCV's own reader differs by a few levels"},
)
