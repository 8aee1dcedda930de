"""The arrays of the tree that `kernels/tree.py` describes."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.ordering import by_place
from preshape.backends.cpu.sizes import BRANCH_SIZE, FAN, LEAF_SIZE


class Tree(NamedTuple):
    nodes: NDArray[Any]
    """The leaves, then the branches."""
    levels: NDArray[np.int64]
    """The number of each level's first node, and then the number of nodes."""
    slots: NDArray[np.int32]
    """Each box's slot in level 0."""
    groups: NDArray[np.int32]
    """Each box's group; empty where all are one."""
    spans: NDArray[np.int32]
    """Each group's first and last slot."""
    queue: NDArray[np.int32]
    """Room for one search."""


def build_tree(
    boxes: NDArray[Any], groups: NDArray[np.int32], keys: NDArray[np.int64], sorts_corners: bool
) -> Tree:
    placed, mask = by_place(boxes, groups, keys)
    levels, total, size = _layout(len(keys))
    slots, spans = np.empty(len(boxes) // 4, np.int32), np.empty(2 * len(groups) or 2, np.int32)
    tree = Tree(np.empty(size, boxes.dtype), levels, slots, groups, spans, np.empty(total, np.int32))
    kernel_for("tree.fill_nodes", dtype=boxes.dtype)(boxes, placed, mask, sorts_corners, *tree[:-1])
    return tree


@functools.lru_cache(64)
def _layout(count: int) -> tuple[NDArray[np.int64], int, int]:
    levels = [0]
    while len(levels) == 1 or count > 1:
        count = -(-count // FAN)
        levels.append(levels[-1] + count)
    return np.array(levels), levels[-1], levels[1] * LEAF_SIZE + (levels[-1] - levels[1]) * BRANCH_SIZE
