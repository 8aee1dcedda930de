"""Finds the plans that are area by a small whole ratio."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import CELL_SUMS, cell_lanes
from preshape.backends.cpu.spread import spread
from preshape.plans.tables import QUARTER_ROUNDING_UP, Pass, Resampling

_MOST_RATIO, _MOST_CHANNELS = 8, 4


def whole_ratio_launcher(
    plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """None unless the plan is one that this kernel can apply."""
    x, y = plan.x, plan.y
    height, width, channels = shape
    across, down = x.taps.index.shape[1], y.taps.index.shape[1]
    small = max(across, down) <= _MOST_RATIO and channels <= _MOST_CHANNELS
    if not (small and dtype.name in CELL_SUMS and x.scale == 1 and _adds_runs(x) and _adds_runs(y)):
        return None
    row_size = width * channels
    corner = int(y.taps.index[0, 0]) * row_size + int(x.taps.index[0, 0]) * channels
    sizes = corner, height * row_size, row_size, y.size, x.size * channels
    quarters = y.result == dtype and dtype.kind == "u" and y.scale in (0.25, QUARTER_ROUNDING_UP)
    tables: tuple[Any, ...]
    if across == down == 2 and quarters:
        kernel, tables, spill_size = (
            kernel_for("halving.halving", channels, dtype),
            (*sizes, int(y.scale == 0.25)),
            0,
        )
    else:
        kernel, tables = (
            kernel_for("whole_ratio.summing", across, down, channels, dtype, y.result),
            (*sizes, y.scale),
        )
        spill_size = cell_lanes(across, channels, CELL_SUMS[dtype.name][1]) * down

    def launch(images: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(images), y.size, x.size, channels), y.result)

        def run(start: int, stop: int) -> None:
            spill = [np.zeros(spill_size, dtype)] if spill_size else []
            kernel(images.ravel(), result.ravel(), start, stop, *spill, *tables)

        spread(run, len(images) * y.size, images.nbytes // 2 + result.nbytes)
        return result

    return launch


def _adds_runs(step: Pass) -> bool:
    index, weights, _ = step.taps
    plain = step.scheme == "sum" and weights.dtype == np.float32 and bool((weights == 1).all())
    return plain and bool((np.diff(index.ravel()) == 1).all())
