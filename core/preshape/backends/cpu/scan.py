"""NMS of few boxes, with no tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import FAN
from preshape.backends.cpu.target import X86
from preshape.plans.suppression import Suppression

MOST_BOXES = {"avx512": 1536, "avx2": 1280}.get(X86 or "", 768)
"""Past so many, at about ten for each object, the tree is quicker."""


def suppress_by_scanning(
    boxes: NDArray[Any], scores: NDArray[Any], groups: NDArray[np.int32], plan: Suppression
) -> NDArray[np.int32] | None:
    """None if too many boxes score enough, or if a box or a score is unusable."""
    room = -(-min(len(scores), MOST_BOXES) // FAN**2) * FAN**2
    kernel, whole = kernel_for("scan.scanning", boxes.itemsize), np.int32 if boxes.itemsize == 4 else np.int64
    kept = np.empty(min(room, plan.limit), np.int32)
    count = kernel(
        boxes, scores, groups, kept, np.empty(4 * room + FAN, boxes.dtype), np.empty(4 * room, whole), room,
        plan.least_score, plan.threshold, plan.over_smaller, plan.sorts_corners,
    )  # fmt: skip
    return kept[:count].copy() if count >= 0 else None
