"""OpenCV: `cv2.resize`, whose scale is `1 / (m / n)` and so rounds twice, and `cv2.imread`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import ASYMMETRIC, BYTES, HALF_PIXEL, Reader, Rule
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
        return float_resampling("sum", _area_axis(request.x), _area_axis(request.y), np.uint8)
    # OpenCV sums integers here, which float32 holds exactly only up to 2**24.
    one = np.float32(1) if down * across * 255 <= 2**24 else np.float64(1)
    scale = np.float32(1) / np.float32(down * across)
    if down == across == 2 and request.channels in (1, 3, 4):
        scale = QUARTER_ROUNDING_UP
    x = box_taps(request.x.stop, across, one, request.x.start)
    y = box_taps(request.y.stop, down, one, request.y.start)
    return float_resampling("sum", x, y, np.uint8, scale)


def bilinear(request: Request) -> Resampling:
    if _whole_ratio(request.y) == _whole_ratio(request.x) == 2:
        return area(request)
    return _linear(request, _bilinear_positions)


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


def _bilinear_positions(axis: Axis) -> tuple[NDArray[Any], NDArray[Any]]:
    position = ((axis.outputs + 0.5) * _scale(axis) - 0.5).astype(np.float32)
    return np.floor(position), position - np.floor(position)


def _enlarging_area_positions(axis: Axis) -> tuple[NDArray[Any], NDArray[Any]]:
    first = np.floor(axis.outputs * _scale(axis))
    excess = np.maximum((axis.outputs + 1 - (first + 1) * (axis.m / axis.n)).astype(np.float32), 0)
    return first, excess - np.floor(excess)


def _linear(request: Request, positions: _Positions) -> Resampling:
    """Two taps an axis with 11-bit weights, shifted as OpenCV shifts them to stay within 16 bits."""

    def taps(n: int, first: NDArray[Any], fraction: NDArray[Any]) -> Taps:
        weights = tuple(np.rint(share * 2048).astype(np.int32) for share in (1 - fraction, fraction))
        return two_taps(n, first, first + 1, weights)

    height, width = request.y.n, request.x.n
    first, fraction = positions(request.x)
    x = taps(width, first, np.where((first < 0) | (first >= width - 1), 0, fraction))
    y = taps(height, *positions(request.y))
    return Resampling(
        Pass(X_AXIS, "fixed", x, np.dtype(np.int16), shift=4),
        Pass(Y_AXIS, "fixed", y, np.dtype(np.uint8), bias=2, shift=2, term_shift=16),
    )


def _call(flag: str) -> str:
    return f"cv2.resize(x, (w, h), interpolation=cv2.INTER_{flag})"


RULES = (
    Rule("opencv", "nearest", ASYMMETRIC, False, None, nearest, _call("NEAREST")),
    Rule("opencv", "area", HALF_PIXEL, False, BYTES, area, _call("AREA")),
    Rule("opencv", "bilinear", HALF_PIXEL, False, BYTES, bilinear, _call("LINEAR")),
)
READER = Reader(
    turns=True,
    never_turns=("AVIF", "XMP", "irregular EXIF", "APP1 text"),
    rounds_depth=(("TIFF", "rgb"),),
    cautions={"cmyk": "CMYK was converted as Pillow does it; OpenCV's own reader differs by a few levels"},
)
