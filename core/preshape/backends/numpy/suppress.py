"""Greedy and soft NMS by their definitions: each kept box against the rest of its group."""

import heapq
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import refuse_unusable
from preshape.plans.suppression import SMALLEST_NORMAL, Suppression


def suppress(
    boxes: NDArray[Any], scores: NDArray[Any], groups: NDArray[np.int32] | None, plan: Suppression
) -> NDArray[np.int32]:
    corners, ranked = _candidates(boxes, scores, plan)
    is_kept = np.zeros(len(scores), bool)
    for rest in [ranked] if groups is None else split_by_group(ranked, groups):
        for _ in range(plan.limit):
            if len(rest) <= 1:
                is_kept[rest] = True
                break
            best, rest = rest[0], rest[1:]
            is_kept[best] = True
            rest = rest[~(overlaps_with(corners[:, best], corners.take(rest, 1), plan) > plan.threshold)]
    return np.asarray(ranked[is_kept[ranked]][: plan.limit].astype(np.int32))


def soft_suppress(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    groups: NDArray[np.int32] | None,
    plan: Suppression,
    decay: np.float32,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    corners, ranked = _candidates(boxes, scores, plan)
    scores = scores.copy()
    # Each entry ends with how many of its group's selections its score has met.
    queue = [(-float(scores[index]), int(index), 0) for index in ranked]
    selected: list[int] = []
    by_group: dict[int, array[int]] = {}
    while queue and len(selected) < plan.limit:
        _, index, met = heapq.heappop(queue)
        rivals = by_group.setdefault(0 if groups is None else int(groups[index]), array("q"))
        overlaps = overlaps_with(corners[:, index], corners.take(np.asarray(rivals[met:]), 1), plan)[::-1]
        overlaps = overlaps[overlaps > 0]
        score = scores[index]
        with np.errstate(invalid="ignore"):
            # NumPy's float32 exp is less exact than TensorFlow's, enough to change the order.
            for factor in np.exp(((decay * overlaps) * overlaps).astype(np.float64)).astype(np.float32):
                score *= factor
                if abs(score) < SMALLEST_NORMAL:
                    score *= 0
                if score < plan.least_score:
                    break
        if score == scores[index]:
            selected.append(index)
            rivals.append(index)
        elif score >= plan.least_score:
            scores[index] = score
            heapq.heappush(queue, (-float(score), index, len(rivals)))
    return np.array(selected, np.int32), scores[selected]


def _candidates(
    boxes: NDArray[Any], scores: NDArray[Any], plan: Suppression
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The four corners as rows, and the indices of the boxes that score enough, best first."""
    refuse_unusable(boxes, scores)
    low, high = boxes.T[:2], boxes.T[2:]
    corners = np.vstack([np.minimum(low, high), np.maximum(low, high)] if plan.sorts_corners else [low, high])
    ranked = np.argsort(-scores, kind="stable")
    return np.ascontiguousarray(corners), ranked[scores[ranked] >= plan.least_score]


def split_by_group(ranked: NDArray[Any], groups: NDArray[np.int32]) -> list[NDArray[Any]]:
    grouped = ranked[np.argsort(groups[ranked], kind="stable")]
    return np.split(grouped, np.flatnonzero(np.diff(groups[grouped])) + 1)


def overlaps_with(box: NDArray[Any], others: NDArray[Any], plan: Suppression) -> NDArray[Any]:
    """NaN, which passes no test, stands for some overlaps with an empty box."""
    with np.errstate(all="ignore"):
        sides = np.maximum(np.minimum(box[2:, None], others[2:]) - np.maximum(box[:2, None], others[:2]), 0)
        shared = sides[0] * sides[1]
        area, areas = ((each[2] - each[0]) * (each[3] - each[1]) for each in (box, others))
        whole = np.minimum(area, areas) if plan.over_smaller else (area + areas) - shared
        return np.asarray(shared / whole)
