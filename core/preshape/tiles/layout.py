"""Where the rows and columns are in an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.ops.arguments import choice
from preshape.plans.layouts import LAYOUTS


def row_axis(shape: tuple[int, ...], layout: str) -> int:
    """The columns are on the next axis. Any axes before a picture's own are frames, or a batch."""
    choice(layout, "layout", LAYOUTS)
    if len(shape) < 2 or 0 in shape:
        raise ArgumentError(f"an array of shape {shape} has no rows and columns of pixels")
    return max(len(shape) - (3 if layout == "hwc" else 2), 0)


def size_of(shape: tuple[int, ...], layout: str) -> tuple[int, int]:
    axis = row_axis(shape, layout)
    return shape[axis], shape[axis + 1]


def with_size(shape: tuple[int, ...], layout: str, size: tuple[int, int]) -> tuple[int, ...]:
    axis = row_axis(shape, layout)
    return (*shape[:axis], *size, *shape[axis + 2 :])


def channels_last(array: NDArray[Any], layout: str) -> NDArray[Any]:
    return np.moveaxis(array, -3, -1) if layout == "chw" and array.ndim > 2 else array
