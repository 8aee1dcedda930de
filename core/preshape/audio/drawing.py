"""A spectrogram as a picture: time runs right, frequency up, and the channels lie one below another."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.machine import require_memory
from preshape.plans.mel import MelPlan

_MOST_COLUMNS = 4096
_LEAST_SIZE = (256, 512)
_RANGE_DB = 80
_RAMP = np.array([(5, 5, 20), (60, 20, 110), (160, 45, 115), (240, 105, 60), (253, 200, 90), (255, 255, 225)])


def draw_spectrogram(parts: Iterable[NDArray[Any]], plan: MelPlan, channels: int, count: int) -> NDArray[Any]:
    """RGB from `count` frames of bands, before any log. A long recording's column shows its frames' peaks."""
    height, width = spectrogram_size(plan, channels, count)
    require_memory(4 * height * width * 4, f"a picture of {width}x{height}")
    columns, bands = min(count, _MOST_COLUMNS), plan.filters.bands
    peaks, done = np.zeros((channels, bands, columns), np.float32), 0
    for part in parts:
        part = np.moveaxis(part, plan.time_axis, -1)
        places = np.arange(done, done + part.shape[-1]) * columns // count
        shown = peaks[..., places[0] : places[-1] + 1]
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        np.maximum(shown, np.maximum.reduceat(part, starts, axis=-1), out=shown)
        done += part.shape[-1]
    with np.errstate(divide="ignore"):
        decibels = (10 if plan.squared else 20) * np.log10(peaks / (peaks.max() or 1))
    levels = np.rint(np.maximum(decibels / _RANGE_DB + 1, 0) * 255).astype(np.uint8)
    rows = levels[:, ::-1].reshape(-1, columns).repeat(height // (channels * bands), axis=0)
    stops = np.linspace(0, 255, len(_RAMP))
    colors = np.stack([np.interp(np.arange(256), stops, channel) for channel in _RAMP.T], axis=1)
    return np.asarray(colors.astype(np.uint8)[rows.repeat(width // columns, axis=1)])


def spectrogram_size(plan: MelPlan, channels: int, count: int) -> tuple[int, int]:
    """(height, width). Few bands or frames are enlarged by a whole factor."""
    if not count:
        raise FileError(
            f"is too short for one frame of {len(plan.window):,} samples, so there is nothing to draw"
        )
    rows, columns = channels * plan.filters.bands, min(count, _MOST_COLUMNS)
    return rows * -(-_LEAST_SIZE[0] // rows), columns * -(-_LEAST_SIZE[1] // columns)
