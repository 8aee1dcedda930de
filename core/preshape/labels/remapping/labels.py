"""Remap one picture's YOLO labels."""

import itertools

import numpy as np

from preshape.io.yolo import Labels
from preshape.labels.remapping.moving import Shapes, move_shapes, scaled
from preshape.labels.remapping.pictures import Picture


def remap_labels(labels: Labels, picture: Picture, min_visible: float) -> tuple[list[bytes], dict[str, int]]:
    """The text of the labels for each of the picture's moves, and the counts."""
    count = len(labels.boxes)
    shapes = scaled(
        Shapes(labels.boxes, labels.outlines, labels.keypoints), np.tile(picture.size[::-1], (count, 1))
    )
    moved = move_shapes(shapes, np.zeros(count, np.int64), [picture], min_visible)
    new = scaled(moved.shapes, 1 / np.array([move.size[::-1] for move in picture.moves])[moved.moves])
    ends = np.searchsorted(moved.moves, np.arange(len(picture.moves) + 1)).tolist()
    lines = labels.lines(moved.indices.tolist(), new.boxes, new.outlines, new.keypoints)
    return ["".join(lines[start:stop]).encode() for start, stop in itertools.pairwise(ends)], moved.counts
