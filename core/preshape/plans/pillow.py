"""Pillow's resize rules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.plans.filters import antialiased_taps, fixed_point_pass
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Picks, Request, Resampling

_WEIGHT_BITS = 22


def nearest(request: Request) -> Picks:
    def along(n: int, m: int) -> NDArray[Any]:
        if request.dtype == np.uint16:
            return np.floor((np.arange(m) + 0.5) * (n / m))
        # Pillow walks along the axis by repeated addition, and the rounding errors pile up.
        steps = np.full(m, n / m)
        steps[0] /= 2
        return np.asarray(np.floor(np.cumsum(steps)))

    return along(*request.y), along(*request.x)


def convolve(method: str, request: Request) -> Resampling:
    def along(axis: int, n: int, m: int) -> Pass:
        taps = antialiased_taps(n, m, method)
        if request.dtype == np.uint8:
            return fixed_point_pass(axis, taps, _WEIGHT_BITS)
        return Pass(axis, "sum", taps, request.dtype, np.float64(1))

    x, y = along(X_AXIS, *request.x), along(Y_AXIS, *request.y)
    rows_lost, columns_lost = (n - m for n, m in (request.y, request.x))
    return Resampling(y, x) if rows_lost > max(2 * columns_lost, 0) else Resampling(x, y)
