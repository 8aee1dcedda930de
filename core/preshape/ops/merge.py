"""`merge_boxes`."""

from typing import Any

import numpy as np

from preshape.backends import Array, Backend, load_backend
from preshape.errors import ArgumentError, option
from preshape.ops.arguments import choice, numeric_array, real_number
from preshape.ops.nms import checked_scene
from preshape.plans.merging import plan_merging


def merge_boxes(
    boxes: Any,
    scores: Any,
    *,
    iou_threshold: float = 0.5,
    metric: str = "iou",
    classes: Any = None,
    device: str = "cpu",
) -> tuple[Any, Any]:
    """Merge overlapping boxes greedily, as SAHI does: claims are decided in float32, and growth in float64.

    By falling score, each box that is still free claims the free boxes that it overlaps enough. It then grows
    to the union with each of them in turn, if the box grown so far still overlaps that one enough.

    boxes: (N, 4), xyxy.
    scores: (N,). Among equal scores, the box with the lower coordinates goes first.
    iou_threshold: the least overlap that is enough.
    metric, classes, device: as for `nms`. "ios" suits the parts of an object that tiles have cut.

    Returns the merged boxes, (M, 4), and the int32 index of the best box in each, (M,), best score first. The
    boxes keep their dtype, and each coordinate is one of those given; their scores are `scores[indices]`.
    Raises `ValueError` as `nms` does.

    >>> found = [[0, 0, 4, 4], [1, 0, 5, 4], [8, 8, 9, 9]]
    >>> boxes, indices = merge_boxes(found, [0.8, 0.9, 0.1], device="numpy")
    >>> boxes.tolist(), indices.tolist()
    ([[0, 0, 5, 4], [8, 8, 9, 9]], [1, 2])
    """
    backend = load_backend(device)
    merged, kept, _ = _merge(boxes, scores, iou_threshold, metric, classes, backend)
    return backend.deliver(merged, boxes), backend.deliver(kept, boxes)


def merge_with_members(
    boxes: Any, scores: Any, *, iou_threshold: float, metric: str, classes: Any, device: str
) -> tuple[Any, Any, Any]:
    """`merge_boxes`, and for each given box the index of the kept one that it is now part of.

    That is its own if it was kept, and -1 if it was claimed but no longer matched the grown box.
    """
    backend = load_backend(device)
    results = _merge(boxes, scores, iou_threshold, metric, classes, backend)
    merged, kept, merged_into = (backend.deliver(each, boxes) for each in results)
    return merged, kept, merged_into


def _merge(
    boxes: Any, scores: Any, iou_threshold: float, metric: str, classes: Any, backend: Backend
) -> tuple[Array, Array, Array]:
    threshold = real_number(iou_threshold, "iou_threshold")
    if not 0 <= threshold <= 1:
        raise ArgumentError(f"{option('iou_threshold')} must be in [0, 1], not {iou_threshold}")
    plan = plan_merging(threshold, choice(metric, "metric", ("iou", "ios")))
    dtype = numeric_array(boxes, "boxes", backend, "iuf").dtype
    if scene := checked_scene(boxes, scores, classes, np.dtype(np.float64), backend):
        merged, kept, merged_into = backend.merge(*scene, plan)
    else:
        merged = backend.adopt(np.empty((0, 4)))
        kept = merged_into = backend.adopt(np.empty(0, np.int32))
    return backend.convert(merged, dtype), kept, merged_into
