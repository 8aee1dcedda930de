"""Merging against the numpy device."""

import numpy as np
import pytest

from preshape import merge_boxes
from tests.cuda.devices import Foreign, assert_same
from tests.oracle.merging import scene


@pytest.mark.parametrize("seed", [0, 1, 16])
def test_merging(seed):
    boxes, scores, options = scene(seed, 20)
    expected = merge_boxes(boxes, scores, **options, device="numpy")
    if seed:
        found = merge_boxes(boxes, scores, **options, device="cuda")
    else:
        found = merge_boxes(Foreign(np.asfortranarray(boxes, float)), scores, **options, device="cuda")
        found = found[0].copy_to_host().astype(boxes.dtype), found[1].copy_to_host()
    assert len(expected[1]) < len(boxes)
    assert_same(found[0], expected[0])
    assert_same(found[1], expected[1])


@pytest.mark.parametrize(("corner", "score", "named"), [(1e39, 0, "box"), (1, np.nan, "score")])
def test_merging_names_what_is_unusable(corner, score, named):
    boxes = [[0, 0, 1, 1], [0, 0, corner, 1], [0, 0, 2, 2]]
    with pytest.raises(ValueError, match=f"{named} at index 1"):
        merge_boxes(boxes, [1, score, 2], iou_threshold=0, classes=[0, 0, 0], device="cuda")
