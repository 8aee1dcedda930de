"""What a box's four numbers mean, and the way from each format to corners and back."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh", "xxyy"]
BOX_FORMATS: tuple[BoxFormat, ...] = get_args(BoxFormat)

LARGEST_COORDINATE = 1e15
"""For shapes that are moved or cut. Products of such numbers stay far inside float64."""

_COLUMNS: dict[str, slice | list[int]] = {"xyxy": slice(None), "yxyx": [1, 0, 3, 2], "xxyy": [0, 2, 1, 3]}
"""The formats that only order the corners' numbers. Each order undoes itself."""
_DECIMALS = 9
_LARGEST_FRACTION = 2
"""Leaves room for boxes that overhang the picture."""


def to_corners(boxes: NDArray[np.float64], box_format: BoxFormat) -> NDArray[np.float64]:
    """(N, 4) numbers in this format as x1, y1, x2, y2."""
    first, second = boxes[:, :2], boxes[:, 2:]
    with np.errstate(over="ignore"):
        if box_format == "xywh":
            return np.hstack([first, first + second])
        if box_format == "cxcywh":
            return np.hstack([first - second / 2, first + second / 2])
    return boxes[:, _COLUMNS[box_format]]


def from_corners(corners: NDArray[np.float64], box_format: BoxFormat) -> NDArray[np.float64]:
    first, second = corners[:, :2], corners[:, 2:]
    if box_format == "xywh":
        return np.hstack([first, second - first])
    if box_format == "cxcywh":
        return np.hstack([first / 2 + second / 2, second - first])
    return corners[:, _COLUMNS[box_format]]


def bounds_of(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """(..., K, 2) points as (..., 4): x1, y1, x2, y2."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def areas_of(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])


def rounded(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without the noise of float arithmetic, so that 16.4 - 12.3 is written as 4.1, and zero has no sign."""
    return numbers.round(_DECIMALS) + 0.0


def could_be_fractions(corners: NDArray[np.float64]) -> bool:
    """Whether all these boxes lie about the unit square."""
    return bool(corners.size and max(corners.max(), -corners.min()) <= _LARGEST_FRACTION)
