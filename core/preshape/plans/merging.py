"""SAHI's greedy merging, reduced to an NMS and a threshold."""

import functools
from typing import NamedTuple

import numpy as np

from preshape.plans.suppression import Suppression


class Merging(NamedTuple):
    """First each box is claimed, in float32; then each kept box grows, in float64.

    Boxes are ranked by falling score, then by rising x1, y1, x2, y2 and index. Those that NMS keeps in that
    order claim the ones that they suppress. A kept box then meets its claims in order, and grows to the
    union with each that it overlaps, as grown so far, by `threshold` or more.
    """

    claiming: Suppression
    threshold: np.float64
    claims_all: bool
    """At a threshold of 0 even distant boxes match: for claiming, every box stands in as the unit square."""


@functools.lru_cache(64)
def plan_merging(threshold: float, metric: str) -> Merging:
    cut = np.float32(threshold)
    below = np.nextafter(cut, np.float32(0))  # to be above this is to be at least `cut`
    claiming = Suppression(below, np.float32(-np.inf), 2**31 - 1, metric == "ios", sorts_corners=False)
    return Merging(claiming, np.float64(threshold), claims_all=not cut)
