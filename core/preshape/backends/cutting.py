"""`cut` from a backend's `compose` and `paste`, for the devices that have no kernel for it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from preshape.plans.composition import Canvas, Placement
from preshape.plans.cutting import Cutting, Patching, Window
from preshape.plans.resizing import as_filter
from preshape.plans.tables import Selection


def cut_with(
    compose: Callable[..., Any],
    paste: Callable[..., Any],
    crops: Sequence[tuple[Any, Window, int]],
    shape: tuple[int, int],
    plan: Cutting,
) -> Any:
    parts = []
    for size, group in itertools.groupby(crops, lambda crop: crop[1][2:]):
        alike = list(group)
        pictures = [(pixels, _placement(window)) for pixels, window, _ in alike]
        batch = compose(pictures, len(alike), _canvas(plan, size))
        rows = as_rows(batch, plan.channels_first, plan.patching, paste)
        if len(alike) == len(crops) and rows.shape[0] * rows.shape[1] == shape[0]:
            return rows.reshape(shape)
        parts += [(each, (start, 0)) for each, (*_, start) in zip(rows, alike, strict=True)]
    return paste(shape, np.zeros((), plan.table.dtype), parts)


def as_rows(batch: Any, channels_first: bool, patching: Patching | None, paste: Callable[..., Any]) -> Any:
    """From NCHW or NHWC to (N, rows, values)."""
    count, height, width, channels = (batch.transpose((0, 2, 3, 1)) if channels_first else batch).shape
    if patching is None:
        return batch.reshape((count, 1, height * width * channels))
    side, merge, repeat = patching
    grid = (height // (side * merge), merge, side, width // (side * merge), merge, side)
    if channels_first:
        once = batch.reshape((count, channels, 1, *grid)).transpose((0, 3, 6, 4, 7, 1, 2, 5, 8))
    else:
        once = batch.reshape((count, *grid, channels, 1)).transpose((0, 1, 4, 2, 5, 3, 6, 7, 8))
    axis = 6 if channels_first else 8
    copies = [(once, tuple(turn * (each == axis) for each in range(9))) for turn in range(repeat)]
    rows = paste((*once.shape[:axis], repeat, *once.shape[axis + 1 :]), np.zeros((), batch.dtype), copies)
    return rows.reshape((count, height * width // side**2, channels * repeat * side**2))


@functools.lru_cache(256)
def _placement(window: Window) -> Placement:
    rows, columns = Selection.run(window.top, window.height), Selection.run(window.left, window.width)
    return Placement(as_filter((None, rows, columns, None)), 0, 0)


@functools.lru_cache(256)
def _canvas(plan: Cutting, size: tuple[int, int]) -> Canvas:
    channels = len(plan.table)
    fill = np.zeros(channels, plan.table.dtype)
    return Canvas(size, tuple(range(channels)), plan.table, fill, plan.channels_first)
