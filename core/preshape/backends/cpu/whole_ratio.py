"""Finds the plans that are area by a small whole ratio."""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.launch import Launcher, launcher
from preshape.backends.cpu.sizes import CELL_SUMS, cell_lanes
from preshape.plans.tables import QUARTER_ROUNDING_UP, Pass, Resampling

_MOST_RATIO, _MOST_CHANNELS = 8, 4


def whole_ratio_launcher(plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Launcher | None:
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
    read = height * row_size * dtype.itemsize // 2
    if across == down == 2 and quarters:
        kernel = kernel_for("halving.halving", channels, dtype, bool(y.scale == 0.25))
        return launcher(kernel, plan, channels, [], sizes, read)
    kernel = kernel_for("whole_ratio.summing", across, down, channels, dtype, y.result)
    spill = cell_lanes(across, channels, CELL_SUMS[dtype.name][1]) * down, dtype
    return launcher(kernel, plan, channels, [spill], (*sizes, y.scale), read)


def _adds_runs(step: Pass) -> bool:
    index, weights, _ = step.taps
    plain = step.scheme == "sum" and weights.dtype == np.float32 and bool((weights == 1).all())
    return plain and bool((np.diff(index.ravel()) == 1).all())
