"""ONNX: the `Resize` operator with `sizes`, as ONNX Runtime computes it on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import ALIGN_CORNERS, ASYMMETRIC, COORDS, Reader, Rule
from preshape.plans.filters import cubic_taps
from preshape.plans.tables import Axis, Picks, Request, Resampling, Taps, float_resampling, two_taps

_NEAR_A_HALF = 1e-6


def nearest(request: Request) -> Picks:
    """Halves round down, which is the default. With asymmetric coordinates, exporters ask for "floor"."""

    def along(axis: Axis) -> NDArray[Any]:
        position = _positions(axis, request.coords).astype(np.float64)
        if request.coords == ASYMMETRIC:
            return np.floor(position)
        return np.asarray(np.maximum(np.ceil(position - 0.5 - _NEAR_A_HALF), 0))

    return along(request.y), along(request.x)


def bilinear(request: Request) -> Resampling:
    """ONNX Runtime's own sum is not separable, so the last bits differ."""

    def along(axis: Axis) -> Taps:
        position = np.clip(_positions(axis, request.coords), 0, axis.n - 1)
        first = np.floor(position)
        return two_taps(axis.n, first, first + 1, (first + 1 - position, position - first))

    return float_resampling("sum", along(request.x), along(request.y), request.dtype)


def bicubic(request: Request) -> Resampling:
    def along(axis: Axis) -> Taps:
        position = _positions(axis, request.coords)
        return cubic_taps(axis.n, np.floor(position), position - np.floor(position))

    return float_resampling("sum", along(request.x), along(request.y), request.dtype)


def _positions(axis: Axis, coords: str) -> NDArray[Any]:
    outputs, n, m = axis.outputs.astype(np.float32), np.float32(axis.n), np.float32(axis.m)
    if axis.n == axis.m:
        return outputs
    if coords == ALIGN_CORNERS:
        return np.asarray(outputs * (n - 1) / max(m - 1, np.float32(1)))
    return np.asarray(outputs / (m / n) if coords == ASYMMETRIC else (outputs + 0.5) / (m / n) - 0.5)


def _call(mode: str, coords: str) -> str:
    floor = ', nearest_mode="floor"' * (mode == "nearest" and coords == ASYMMETRIC)
    transformation = f'coordinate_transformation_mode="{coords.replace("-", "_")}"'
    return f'Resize(x, sizes=(n, c, h, w), mode="{mode}", {transformation}{floor})'


RULES = tuple(
    Rule("onnx", method, coords, False, dtypes, plan, _call(mode, coords), alias=mode)
    for method, mode, dtypes, plan in (
        ("nearest", "nearest", None, nearest),
        ("bilinear", "linear", ("float32",), bilinear),
        ("bicubic", "cubic", ("float32",), bicubic),
    )
    for coords in COORDS
)
READER = Reader()
