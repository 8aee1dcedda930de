"""Greedy and soft NMS: the orders, the tree, and the room for their sweeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu import scan
from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.ordering import by_score, sort_by_score
from preshape.backends.cpu.sizes import FAN
from preshape.backends.cpu.tree import build_tree
from preshape.plans.suppression import Suppression

_ONE_GROUP = np.empty(0, np.int32)
_LOWEST = np.finfo(np.float32).min


def suppress(
    boxes: NDArray[Any], scores: NDArray[Any], groups: NDArray[np.int32] | None, plan: Suppression
) -> NDArray[np.int32]:
    boxes, scores = _flat(boxes), _flat(scores)
    groups = _ONE_GROUP if groups is None else groups
    may_be_few = len(scores) <= scan.MOST_BOXES or plan.least_score > _LOWEST
    if may_be_few and (few := scan.suppress_by_scanning(boxes, scores, groups, plan)) is not None:
        return few
    keys = by_score(boxes, scores, plan)
    if plan.threshold >= 1 or not len(keys):  # no overlap is above 1, even after rounding
        return sort_by_score(keys, scores)[: plan.limit].astype(np.int32)
    tree = build_tree(boxes, groups, keys, plan.sorts_corners)
    kept = np.empty(min(len(keys), plan.limit), np.int32)
    stamps = np.empty(len(tree.queue) * FAN, np.int32)
    count = kernel_for("suppress.sweep", dtype=boxes.dtype)(
        *tree, stamps, sort_by_score(keys, scores), plan.threshold, plan.over_smaller, kept
    )
    return kept[:count].copy()


def soft_suppress(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    groups: NDArray[np.int32] | None,
    plan: Suppression,
    decay: np.float32,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    boxes, scores = _flat(boxes), scores.copy()
    keys = by_score(boxes, scores, plan)
    kept = np.empty(min(len(keys), plan.limit), np.int32)
    if len(kept):
        tree = build_tree(boxes, _ONE_GROUP if groups is None else groups, keys, plan.sorts_corners)
        stamps, met = np.zeros(len(tree.queue) * FAN, np.int32), np.zeros(len(scores), np.int32)
        scratch = np.empty(len(keys), np.int64), np.empty(len(keys) + FAN, np.float32)
        keys = sort_by_score(keys, scores)
        kept = kept[
            : kernel_for("suppress.soft_sweep", dtype=boxes.dtype)(
                *tree, stamps, met, *scratch, keys, scores, plan.least_score, decay, kept
            )
        ].copy()
    return kept, scores[kept]


def _flat(array: NDArray[Any]) -> NDArray[Any]:
    return array.ravel() if array.flags.aligned else array.flatten()
