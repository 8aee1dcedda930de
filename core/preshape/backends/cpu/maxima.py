"""The best class of each of a detector's anchors."""

import numpy as np
from numpy.typing import NDArray

from preshape.backends import host
from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import MAXIMA_LANES
from preshape.plans.suppression import Maxima


def column_maxima(table: NDArray[np.float32], threshold: float, bounds: tuple[float, float]) -> Maxima | None:
    width = table.shape[1]
    if width < MAXIMA_LANES or not (table.flags.c_contiguous and table.flags.aligned):
        return host.column_maxima(table, threshold, bounds)
    best, rows, columns = np.empty(width, np.float32), np.empty(width, np.int64), np.empty(width, np.int64)
    limits = map(np.float32, (threshold, *bounds))
    count = kernel_for("maxima.column_maxima")(table.ravel(), *limits, best, rows, columns)
    return Maxima(columns[:count], best[:count], rows[:count]) if count >= 0 else None
