"""Merging against the numpy device."""

import numpy as np
import pytest

from preshape import merge_boxes
from preshape.ops.merge import merge_with_members
from tests.cuda.devices import Foreign, assert_same
from tests.oracle.merging import scene


@pytest.mark.parametrize("seed", [0, 1, 16])
def test_merging(seed):
    boxes, scores, options = scene(seed, 20)
    boxes = np.asfortranarray(boxes, float)
    expected = merge_with_members(boxes, scores, **options, device="numpy")
    found = merge_with_members(boxes if seed else Foreign(boxes), scores, **options, device="cuda")
    assert len(expected[1]) < len(boxes)
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours if seed else ours.copy_to_host(), theirs)


@pytest.mark.parametrize(("corner", "score", "named"), [(1e39, 0, "box"), (1, np.nan, "score")])
def test_merging_names_what_is_unusable(corner, score, named):
    boxes = [[0, 0, 1, 1], [0, 0, corner, 1], [0, 0, 2, 2]]
    with pytest.raises(ValueError, match=f"{named} at index 1"):
        merge_boxes(boxes, [1, score, 2], iou_threshold=0, classes=[0, 0, 0], device="cuda")
