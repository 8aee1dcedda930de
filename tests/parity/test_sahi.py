"""Merging and the grid against live SAHI. Run as a module, it rewrites the answers that CI compares with."""

import json
from pathlib import Path

import numpy as np
import pytest
from sahi.postprocess.backends import set_postprocess_backend
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction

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


if __name__ == "__main__":
    scenes = [scene(seed, 24) for seed in range(21)]
    answers = {"merged": [sahi_merge(boxes, scores, **options) for boxes, scores, options in scenes]}
    (Path(__file__).parents[1] / "golden/sahi.json").write_text(json.dumps(answers) + "\n")
