"""Pillow: `Image.resize` and `Image.open`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import HALF_PIXEL, Reader, Rule
from preshape.plans.filters import antialiased_taps, fixed_point_pass
from preshape.plans.tables import X_AXIS, Y_AXIS, Axis, Pass, Picks, Request, Resampling

_WEIGHT_BITS = 22


def nearest(request: Request) -> Picks:
    def along(axis: Axis) -> NDArray[Any]:
        n, m, start, stop = axis
        if request.dtype == np.uint16:
            return np.floor((axis.outputs + 0.5) * (n / m))
        # Pillow walks along the axis by repeated addition, and the rounding errors pile up.
        steps = np.full(stop, n / m)
        steps[0] /= 2
        return np.asarray(np.floor(np.cumsum(steps, out=steps)[start:]))

    return along(request.y), along(request.x)


def convolve(method: str, request: Request) -> Resampling:
    def along(axis: int, lengths: Axis) -> Pass:
        taps = antialiased_taps(lengths, method)
        if request.dtype == np.uint8:
            return fixed_point_pass(axis, taps, _WEIGHT_BITS)
        return Pass(axis, "sum", taps, request.dtype, np.float64(1))

    x, y = along(X_AXIS, request.x), along(Y_AXIS, request.y)
    rows_lost, columns_lost = (axis.n - axis.m for axis in (request.y, request.x))
    return Resampling(y, x) if rows_lost > max(2 * columns_lost, 0) else Resampling(x, y)


def _call(flag: str) -> str:
    return f"image.resize((w, h), PIL.Image.{flag})"


_FILTERS = {"area": "BOX", "bilinear": "BILINEAR", "bicubic": "BICUBIC", "lanczos": "LANCZOS"}
RULES = (
    Rule("pillow", "nearest", HALF_PIXEL, False, None, nearest, _call("NEAREST")),
    *(
        Rule("pillow", method, HALF_PIXEL, True, ("uint8", "float32"), partial(convolve, method), _call(flag))
        for method, flag in _FILTERS.items()
    ),
)
READER = Reader(
    always_turns=("TIFF",),
    forces_nearest=True,
    weights_alpha=True,
    averages_key=True,
    cautions={"gray16": "Pillow itself clips 16-bit grey at 255, so its values differ from these"},
)
