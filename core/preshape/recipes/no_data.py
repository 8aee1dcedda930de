"""Resizing around a no-data value, which stands where nothing was measured and so must not be averaged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend
from preshape.io.picture import round_to
from preshape.machine import require_memory
from preshape.recipes.planning import Filtering

_FLOAT64 = np.dtype(np.float64)
_LEAST_WEIGHT = 1e-9
"""Below this, a filter reaches a pixel only through the rounding of its position."""


def is_no_data(pixels: NDArray[Any], no_data: Any) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(pixels) if np.isnan(no_data) else pixels == no_data)


def resize_valid(pixels: NDArray[Any], operation: Filtering, backend: Backend) -> NDArray[Any]:
    """Each channel is averaged over its valid values. A pixel far from any gap is as it would be without."""
    no_data, dtype = operation.no_data, operation.plan.result
    missing = is_no_data(pixels, no_data)
    if not missing.any():
        return _apart_from(operation.resized(pixels, dtype, backend), no_data)
    require_memory(pixels.size * (pixels.itemsize + 2 + _FLOAT64.itemsize), "leaving out the no-data values")
    zeroed = np.where(missing, pixels.dtype.type(0), pixels)
    result = operation.resized(zeroed, dtype, backend)
    near = operation.resized(missing.view(np.uint8), np.promote_types(dtype, np.float32), backend) != 0
    weight = operation.resized((~missing).view(np.uint8), _FLOAT64, backend)
    valid = weight > _LEAST_WEIGHT
    near &= valid
    result[near] = round_to(operation.resized(zeroed, _FLOAT64, backend)[near] / weight[near], dtype)
    result = _apart_from(result, no_data)
    result[~valid] = no_data
    return result


def _apart_from(values: NDArray[Any], no_data: Any) -> NDArray[Any]:
    """An average that happens to equal the no-data value moves to the next value."""
    mark = values.dtype.type(no_data)
    if values.dtype.kind == "f":
        values[values == mark] = np.nextafter(mark, type(mark)(-1 if mark > 0 else 1))
    else:
        values[values == mark] = mark - 1 if mark > 0 else mark + 1
    return values
