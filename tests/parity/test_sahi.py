"""Merging and the grid against live SAHI. Run as a module, it rewrites the answers that CI compares with."""

import json
from pathlib import Path

import numpy as np
import pytest
from sahi.postprocess.backends import set_postprocess_backend
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction
from sahi.slicing import get_slice_bboxes, slice_image

import preshape
from tests.oracle.merging import scene


def sahi_merge(boxes, scores, iou_threshold, metric, classes, backend="numpy"):
    """Sorted rows of a box and its score: SAHI lists one class after another, and gives no indices."""
    set_postprocess_backend(backend)
    labels = [0] * len(boxes) if classes is None else classes.tolist()
    found = [
        ObjectPrediction(bbox=box, score=score, category_id=label)
        for box, score, label in zip(boxes.tolist(), scores.tolist(), labels, strict=True)
    ]
    with np.errstate(all="ignore"):
        merged = GreedyNMMPostprocess(iou_threshold, metric.upper(), class_agnostic=classes is None)(found)
    return sorted([*map(float, each.bbox.to_xyxy()), round(each.score.value, 6)] for each in merged)


def our_merge(boxes, scores, **options):
    merged, kept = preshape.merge_boxes(boxes, scores, **options)
    return sorted(np.column_stack([merged, scores[kept].round(6)]).tolist())


@pytest.mark.parametrize("count", [1, 30, 300, 2500])
def test_merging(count, device):
    for seed in np.random.default_rng().integers(2**31, size=3 if count > 300 else 40).tolist():
        boxes, scores, options = scene(seed, count)
        assert our_merge(boxes, scores, **options, device=device) == sahi_merge(boxes, scores, **options), (
            seed
        )


def test_merging_on_sahis_numba_back_end():
    """It claims in float64, so it agrees unless an overlap lies within rounding of the threshold."""
    for seed in range(0, 120, 3):
        boxes, scores, options = scene(seed, 100)
        assert our_merge(boxes, scores, **options) == sahi_merge(boxes, scores, **options, backend="numba")


def sahi_grid(source, size, overlap):
    return get_slice_bboxes(*source, *size, overlap_height_ratio=overlap, overlap_width_ratio=overlap)


def test_tiles():
    random = np.random.default_rng()
    for _ in range(300):
        picture = random.integers(0, 256, (*random.integers(5, 200, 2), 3), np.uint8)
        height, width = random.integers(8, 120, 2).tolist()
        down, across = (random.integers(0, 80, 2) / 100).tolist()
        theirs = slice_image(
            picture,
            slice_height=height,
            slice_width=width,
            overlap_height_ratio=down,
            overlap_width_ratio=across,
        )
        tiles, origins = preshape.tile(picture, (height, width), overlap=(down, across))
        assert origins[:, ::-1].tolist() == theirs.starting_pixels
        np.testing.assert_array_equal(tiles, theirs.images)


GRIDS = [
    ((1080, 1920), (640, 640), 0.2),
    ((1280, 1280), (640, 640), 0.0),
    ((1152, 1153), (640, 640), 0.2),
    ((300, 1000), (512, 512), 0.25),
    ((90, 70), (256, 128), 0.5),
    ((250, 100), (100, 100), 0.29),
    ((101, 333), (57, 129), 0.1),
    ((4, 5), (3, 3), 0.9),
]

if __name__ == "__main__":
    scenes = [scene(seed, 24) for seed in range(21)]
    answers = {"merged": [sahi_merge(boxes, scores, **options) for boxes, scores, options in scenes]}
    answers["grids"] = [[*case, sahi_grid(*case)] for case in GRIDS]
    (Path(__file__).parents[1] / "golden/sahi.json").write_text(json.dumps(answers) + "\n")
