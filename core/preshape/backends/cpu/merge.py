"""Greedy merging: the tree, and the room for its sweep."""

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import FAN
from preshape.backends.cpu.tree import build_tree
from preshape.backends.numpy.merge import rank_boxes
from preshape.plans.merging import Merging


def merge(
    boxes: NDArray[np.float64], scores: NDArray[np.float64], groups: NDArray[np.int32] | None, plan: Merging
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]:
    rounded, ranked = rank_boxes(boxes, scores, plan)
    groups = np.empty(0, np.int32) if groups is None else groups
    tree = build_tree(rounded.ravel(), groups, np.arange(len(boxes)), False)
    stamps, owners = np.ones(len(tree.queue) * FAN, np.int32), np.empty(len(boxes), np.int32)
    grown, kept, merged_into = np.empty(boxes.shape), np.empty_like(owners), np.empty_like(owners)
    count = kernel_for("merge.sweep", dtype=rounded.dtype)(
        *tree, stamps, owners, ranked, np.require(boxes, requirements=["C", "A"]).ravel(),
        plan.claiming.threshold, plan.threshold, plan.claiming.over_smaller, grown.ravel(), kept, merged_into,
    )  # fmt: skip
    return grown[:count].copy(), kept[:count].copy(), merged_into
