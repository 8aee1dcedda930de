"""Seeded raw outputs of each kind of detector, and how to tell that two sets of detections agree."""

from typing import NamedTuple

import numpy as np

KINDS = {
    "yolo": ("yolo", None),
    "yolo masks": ("yolo", "masks"),
    "yolo poses": ("yolo", (17, 3)),
    "yolo plain points": ("yolo", (4, 2)),
    "end2end": ("yolo-end2end", None),
    "end2end masks": ("yolo-end2end", "masks"),
    "end2end poses": ("yolo-end2end", (5, 3)),
    "yolov5": ("yolov5", None),
    "yolov5 masks": ("yolov5", "masks"),
    "detr": ("detr", None),
    "rt-detr": ("rt-detr", None),
}
COEFFICIENTS = 8


class Case(NamedTuple):
    outputs: list
    sizes: list
    """Of the sources."""
    side: int
    """Of the model's input."""
    classes: int
    options: dict


def case(kind, seed, side=64, count=4, largest=90):
    """A batch of two, with about `count` objects in each, which several anchors see."""
    head, extra = KINDS[kind]
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    sizes = [tuple(each) for each in random.integers(largest // 8, largest, (2, 2)).tolist()]
    classes = int(random.choice([1, 3, 80]))
    options = {"head": head} | ({"keypoints": extra} if isinstance(extra, tuple) else {})
    if seed % 3 == 2:
        options["score_threshold"] = 0.4
        if head.startswith("yolo"):
            options["max_output_size"] = count
        if head in ("yolo", "yolov5"):
            options["iou_threshold"] = 0.3
    if head.endswith("detr"):
        outputs = _queries(random, 3 * count, classes + (head == "detr"), count)
    else:
        outputs = _anchors(random, head, extra, side, classes, count)
    return Case([each.astype(np.float32) for each in outputs], sizes, side, classes, options)


def _queries(random, queries, classes, count):
    logits = random.normal(-5, 1, (2, queries, classes))
    for each in logits:
        each[random.integers(queries, size=2 * count), random.integers(classes, size=2 * count)] += 7
    return [logits, random.uniform(0.02, 0.98, (2, queries, 4))]


def _anchors(random, head, extra, side, classes, count):
    anchors = 4 * count if head == "yolo-end2end" else sum((side // stride) ** 2 for stride in (8, 16, 32))
    objects = random.uniform((0, 0, 0.1, 0.1), (1, 1, 0.6, 0.6), (count, 4)) * side
    seen = random.integers(count, size=(2, anchors))
    boxes = objects[seen] * random.normal(1, 0.06, (2, anchors, 4))
    labels = (random.integers(classes, size=count)[seen] + (random.random(seen.shape) < 0.1)) % classes
    best = random.uniform(0.1, 1, seen.shape) * (random.random(seen.shape) < 3 * count / anchors)
    scores = random.uniform(0, 0.05, (2, anchors, classes))
    np.put_along_axis(scores, labels[..., None], best[..., None], 2)
    more, prototypes = [], []
    if extra == "masks":
        more = [random.normal(0, 1, (2, anchors, COEFFICIENTS))]
        y, x = np.mgrid[: side // 4, : side // 4] * (40 / side)
        a, b, c = random.normal(0, 1, (3, 2, COEFFICIENTS, 1, 1))
        prototypes = [np.sin(a * y + b * x + 3 * c)]
    elif extra:
        points = random.uniform((-5, -5, 0), (side + 5, side + 5, 1), (2, anchors, extra[0], 3))
        more = [points[..., : extra[1]].reshape(2, anchors, -1)]
    if head == "yolo":
        return [np.concatenate([boxes, scores, *more], 2).transpose(0, 2, 1).copy(), *prototypes]
    if head == "yolov5":
        objectness = np.sqrt(random.random((2, anchors, 1)))
        return [np.concatenate([boxes, objectness, scores, *more], 2), *prototypes]
    corners = [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2]
    falling = np.sort(best)[:, ::-1, None]
    return [np.concatenate([*corners, falling, labels[..., None], *more], 2), *prototypes]


def assert_agree(found, expected):
    """`expected` has the framework's arrays by name, best first."""
    assert found.classes.tolist() == list(expected["classes"])
    np.testing.assert_allclose(found.scores, expected["scores"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(found.boxes, expected["boxes"], rtol=0, atol=0.01)
    if "keypoints" in expected:
        np.testing.assert_allclose(found.keypoints, expected["keypoints"], rtol=0, atol=0.01)
    else:
        assert found.keypoints is None
    if "masks" in expected:
        assert found.masks.shape == expected["masks"].shape
        wrong = (found.masks != expected["masks"]).sum(axis=(1, 2))
        assert (wrong <= 0.01 * expected["masks"].sum(axis=(1, 2))).all()
    else:
        assert found.masks is None
