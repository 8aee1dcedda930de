"""The heat map of a comparison: errors in colour, over a dim copy of the first picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.comparison.values import is_numeric
from preshape.errors import FileError, option
from preshape.io.picture import MOST_COLOR_CHANNELS, as_nhwc

# Even the smallest error must stand out from the backdrop.
_RAMP = np.array([(45, 55, 200), (215, 50, 170), (255, 130, 30), (255, 255, 130)])
_BRIGHTEST_BACKDROP = 56


def draw_heat(errors: NDArray[np.float64], values: NDArray[Any]) -> NDArray[np.uint8]:
    """RGB of the same height and width. A pixel shows the largest error of its channels and frames."""
    if values.ndim not in (2, 3, 4) or not values.size or not is_numeric(values):
        raise FileError(
            f"{option('diff')} draws numbers with 2, 3 or 4 axes, not {values.dtype} of shape {values.shape}"
        )
    heat = _as_batch(errors).max(axis=(0, 3))
    picture = np.repeat(_backdrop(_as_batch(values)[0])[..., None], 3, axis=2)
    hot = heat[heat > 0]
    largest = hot[hot < np.inf].max(initial=np.finfo(float).tiny)
    level, stops = np.minimum(hot, largest) / largest, np.linspace(0, 1, len(_RAMP))
    picture[heat > 0] = np.stack([np.interp(level, stops, channel) for channel in _RAMP.T], axis=1)
    return picture


def _as_batch(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim > 2 and array.shape[-3] <= MOST_COLOR_CHANNELS < array.shape[-1]:
        array = np.moveaxis(array, -3, -1)
    return as_nhwc(array)


def _backdrop(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    with np.errstate(all="ignore"):
        grey = np.nan_to_num(pixels[..., :3].real.mean(axis=2, dtype=np.float32), posinf=0, neginf=0)
        grey -= grey.min()
        return np.asarray(np.nan_to_num(grey / grey.max()) * _BRIGHTEST_BACKDROP, np.uint8)
