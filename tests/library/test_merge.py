import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preshape import merge_boxes
from preshape.ops.merge import merge_with_members
from tests.oracle import merging


def merged(*arguments, **options):
    boxes, kept = merge_boxes(*arguments, **options)
    return np.asarray(boxes).tolist(), np.asarray(kept).tolist()


def test_sahis_recorded_answers(device):
    answers = json.loads((Path(__file__).parents[1] / "golden/sahi.json").read_text())["merged"]
    assert len(answers) == 21
    for seed, expected in enumerate(answers):
        boxes, scores, options = merging.scene(seed, 24)
        found, kept = merge_boxes(boxes, scores, **options, device=device)
        assert sorted(np.column_stack([found, scores[kept].round(6)]).tolist()) == expected


@given(
    seed=st.integers(0, 10**6), count=st.integers(1, 50), shift=st.sampled_from([0, -5]), flip=st.booleans()
)
def test_against_plain_loops(device, seed, count, shift, flip):
    boxes, scores, options = merging.scene(seed, count)
    boxes, scores = boxes + shift, scores + shift / 10
    if flip:
        boxes[::3] = boxes[::3, [2, 1, 0, 3] if seed % 2 else [2, 3, 0, 1]]
    found = merge_with_members(boxes, scores, **options, device=device)
    assert tuple(each.tolist() for each in found) == merging.merge(boxes, scores, **options)


@pytest.mark.parametrize("seed", range(7))
def test_a_deep_tree_finds_what_all_pairs_do(seed):
    boxes, scores, options = merging.scene(seed, 4500 if seed == 1 else 600)
    assert merged(boxes, scores, **options) == merged(boxes, scores, **options, device="numpy")


def test_an_overlap_at_the_threshold_merges(device):
    boxes = [[0, 0, 2, 1], [0, 0, 2, 2]]
    assert merged(boxes, [0.9, 0.8], device=device) == ([[0, 0, 2, 2]], [0])
    assert merged(boxes, [0.9, 0.8], iou_threshold=0.5001, device=device) == (boxes, [0, 1])


def test_a_claimed_box_that_the_grown_one_no_longer_matches_is_dropped(device):
    boxes = [[10, 0, 20, 10], [10, 0, 30, 10], [7, 0, 17, 10]]
    assert merged(boxes, [3, 2, 1], device=device) == ([[10, 0, 30, 10]], [0])
    assert merged(boxes, [3, 1, 2], device=device) == ([[7, 0, 20, 10]], [0])


def test_classes_may_be_strings(device):
    boxes = [[0, 0, 4, 4], [1, 0, 5, 4], [0, 1, 4, 5]]
    found = merged(boxes, [0.5, 0.9, 0.4], classes=["cat", "dog", "cat"], device=device)
    assert found == ([[1, 0, 5, 4], [0, 0, 4, 5]], [1, 0])


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "i8"])
def test_the_dtype_is_kept_and_the_input_untouched(device, dtype):
    boxes = np.asfortranarray(np.array([[0, 0, 4, 4], [1, 0, 5, 4]], dtype))
    boxes.flags.writeable = False
    found, kept = merge_boxes(boxes, [1, 2], iou_threshold=0, device=device)
    assert (found.tolist(), found.dtype, kept.dtype) == ([[0, 0, 5, 4]], boxes.dtype, np.int32)


def test_no_boxes(device):
    boxes, kept = merge_boxes([], [], device=device)
    assert (boxes.shape, kept.shape, kept.dtype) == ((0, 4), (0,), np.int32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [[0, 0, 1, 1], [0, 0, 1e39, 1]]}, "box at index 1"),
        ({"boxes": [[0, 0, 1, 1], [0, np.nan, 1, 1]], "iou_threshold": 0}, "box at index 1"),
        ({"scores": [1, np.nan]}, "score at index 1"),
        ({"scores": [1]}, "scores"),
        ({"iou_threshold": 1.5}, "iou_threshold"),
        ({"metric": "giou"}, "metric"),
    ],
)
def test_bad_arguments(device, change, message):
    with pytest.raises(ValueError, match=message):
        merge_boxes(**{"boxes": [[0, 0, 1, 1]] * 2, "scores": [1, 2], **change}, device=device)
