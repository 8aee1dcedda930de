"""The geometry of oriented boxes. It holds in any affine frame, so in fractions of a picture too."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.detections.formats import bounds_of
from preshape.io.detections.shapes import Points


def ring_areas(rings: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of (..., K, 2) rings that do not cross themselves."""
    x, y = np.moveaxis(rings - rings[..., :1, :], -1, 0)
    return np.asarray(abs((x[..., :-1] * y[..., 1:] - x[..., 1:] * y[..., :-1]).sum(axis=-1)) / 2)


def corners_of(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """(..., 4) upright boxes as (..., 4, 2), clockwise from the top left."""
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(*boxes.shape[:-1], 4, 2)


def clip_ring(ring: Points, window: Sequence[float]) -> Points:
    """The part within x1, y1, x2, y2, by Sutherland and Hodgman. Its parts stay linked along the edge."""
    for side, limit in enumerate(window):
        depths = (ring[:, side % 2] - limit) * (1 if side < 2 else -1)
        if (is_inside := depths >= 0).all():
            continue
        following, next_depths = np.roll(ring, -1, axis=0), np.roll(depths, -1)
        crosses = depths * next_depths < 0
        shares = np.divide(depths, depths - next_depths, out=np.zeros(len(ring)), where=crosses)
        crossings = ring + (following - ring) * shares[:, None]
        ring = np.stack([ring, crossings], axis=1)[np.stack([is_inside, crosses], axis=1)]
    return ring


def enclosing_box(corners: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least box around (..., K, 2) `points` whose sides run as those of (..., 4, 2) `corners` do."""
    origin = corners[..., :1, :]
    sides = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) @ (corners - origin) / 2
    is_flat = (np.linalg.det(sides) == 0)[..., None, None]
    sides = np.where(is_flat, np.eye(2), sides)
    return np.asarray(origin + corners_of(bounds_of((points - origin) @ np.linalg.inv(sides))) @ sides)


def rotated_corners(box: NDArray[Any], degrees: float) -> Points:
    """An upright box, turned clockwise about its centre."""
    centre = (box[:2] + box[2:]) / 2
    return np.asarray((corners_of(box) - centre) @ _axes(degrees) + centre)


def as_rotated(corners: Points) -> tuple[NDArray[np.float64], float]:
    """Undoes `rotated_corners`. A parallelogram gets the rectangle around it, along its longer side."""
    across, down = corners[1] - corners[0], corners[3] - corners[0]
    x, y = across if math.hypot(*across) >= math.hypot(*down) else (down[1], -down[0])
    degrees, centre = math.degrees(math.atan2(y, x)) % 360, corners.mean(axis=0)
    reach = abs((corners - centre) @ _axes(degrees).T).max(axis=0)
    return np.concatenate([centre - reach, centre + reach]), degrees


def _axes(degrees: float) -> NDArray[np.float64]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])
