"""Oriented boxes beside plain loops, and beside the kernels where they are upright."""

import numpy as np
import pytest
import shapely

import preshape
from preshape.io.detections.formats import bounds_of
from preshape.io.detections.oriented import as_rotated, clip_ring, corners_of, enclosing_box, ring_areas
from preshape.labels.overlaps import Scene


def random_boxes(random, count, reach=60):
    centres, sides = random.uniform(0, reach, (count, 1, 2)), random.uniform(2, 15, (count, 1, 2))
    points = (np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sides) @ [1, 1j]
    points = points * np.exp(1j * random.uniform(0, 7, (count, 1)))
    return centres + np.stack([points.real, points.imag], axis=-1)


def overlap(first, second, metric):
    first, second = shapely.Polygon(first), shapely.Polygon(second)
    whole = min(first.area, second.area) if metric == "ios" else first.union(second).area
    return first.intersection(second).area / whole


@pytest.mark.parametrize(("metric", "threshold"), [("iou", 0.3), ("iou", 0), ("ios", 0.7)])
def test_claims_are_those_of_a_greedy_loop(metric, threshold):
    random = np.random.default_rng(0)
    corners, groups = random_boxes(random, 300), random.integers(0, 4, 300)
    owners = []
    for index, box in enumerate(corners):
        kept = (each for each in range(index) if owners[each] == each and groups[each] == groups[index])
        owners.append(next((each for each in kept if overlap(corners[each], box, metric) > threshold), index))
    assert Scene(corners, groups, metric).claims(threshold).tolist() == owners


@pytest.mark.parametrize(("metric", "threshold"), [("iou", 0.3), ("ios", 0.5), ("iou", 0)])
def test_upright_boxes_merge_and_soften_as_in_the_kernels(metric, threshold):
    random = np.random.default_rng(1)
    boxes, groups = bounds_of(random_boxes(random, 300, 150)), random.integers(0, 3, 300)
    scores = np.linspace(1, 0.1, 300)
    scene = Scene(corners_of(boxes), groups, metric)
    shared = {"classes": groups, "device": "numpy"}
    expected, kept = preshape.merge_boxes(boxes, scores, iou_threshold=threshold, metric=metric, **shared)
    grown, owners = scene.merge(threshold)
    assert np.flatnonzero(owners == np.arange(300)).tolist() == kept.tolist()
    np.testing.assert_allclose(bounds_of(grown[kept]), expected, atol=1e-9)
    kept, lowered = preshape.soft_nms(boxes, scores, sigma=0.2, score_threshold=0.3, **shared)
    chosen, new = Scene(corners_of(boxes), groups, "iou").soft_nms(scores, 0.2, 0.3)
    assert chosen == kept.tolist()
    np.testing.assert_allclose(new[chosen], lowered, rtol=1e-5)


def test_a_cut_box_keeps_its_angle_and_just_covers_what_is_left():
    window = [10, 10, 50, 40]
    for corners in random_boxes(np.random.default_rng(2), 100):
        expected = shapely.Polygon(corners).intersection(shapely.box(*window))
        inside = clip_ring(corners, window)
        assert (ring_areas(inside) if len(inside) else 0) == pytest.approx(expected.area)
        if expected.area:
            box = enclosing_box(corners, inside)
            assert as_rotated(box)[1] == pytest.approx(as_rotated(corners)[1])
            assert shapely.Polygon(box).buffer(1e-9).contains(expected)
            sides = shapely.linestrings(np.stack([box, np.roll(box, 1, axis=0)], axis=1))
            assert shapely.distance(sides, expected).max() < 1e-9
