"""The kind of row that describes a detector's head, and what heads share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.plans.suppression import Maxima

Floats = NDArray[np.float32]


class Misfit(Exception):
    """The outputs are not this head's. The message says what is wrong with them."""


class Raw(NamedTuple):
    """What a head is given for one picture."""

    arrays: Sequence[Floats]
    extra: int
    """How many values of a detection are a mask's coefficients, or keypoints."""
    threshold: float
    column_maxima: Callable[[Floats, float, tuple[float, float]], Maxima | None]
    """The device's."""


class Candidates(NamedTuple):
    """Those of one picture that score above the threshold."""

    boxes: Floats
    """(N, 4), xyxy."""
    scores: Floats
    classes: NDArray[np.int64]
    extras: Floats
    """(N, extra): the coefficients of a mask, or keypoints."""


class Head(NamedTuple):
    """How a detector's raw outputs are read, with its framework's defaults."""

    expects: str
    """The shapes, in words."""
    candidates: Callable[[Raw], Candidates]
    """Raises `Misfit`."""
    score_threshold: float
    iou_threshold: float | None = None
    """None for a head that needs no NMS."""
    max_output_size: int | None = None
    has_queries: bool = False
    """Whether it gives logits, then boxes in fractions. The others give one array, in the input's pixels."""


def corners(boxes: Floats) -> Floats:
    """From rows of centre x, centre y, width and height."""
    half = boxes[:, 2:4] / 2
    return np.concatenate([boxes[:, :2] - half, boxes[:, :2] + half], axis=1)
