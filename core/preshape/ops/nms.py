"""`nms` and `soft_nms`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend, load_backend
from preshape.errors import ArgumentError, LimitError, option
from preshape.ops.arguments import choice, is_on_gpu, numeric_array, real_number, whole_number
from preshape.plans.suppression import Suppression, plan_suppression

_MOST_BOXES = 2**31 - 1
_PRECISIONS: dict[str, np.dtype[Any]] = {"float32": np.dtype(np.float32), "float64": np.dtype(np.float64)}


def nms(
    boxes: Any,
    scores: Any,
    *,
    iou_threshold: float = 0.5,
    max_output_size: int | None = None,
    score_threshold: float | None = None,
    classes: Any = None,
    metric: str = "iou",
    like: str = "tf",
    precision: str = "float32",
    device: str = "cpu",
) -> Any:
    """Drop the boxes that overlap a better one: greedy non-max suppression.

    boxes: (N, 4), two opposite corners: xyxy or yxyx.
    scores: (N,). Among equal scores the lower index wins.
    iou_threshold: a box is dropped if its overlap with a kept box is above this.
    max_output_size: the most boxes to keep, of all classes together.
    score_threshold: a box is dropped unless its score is above this.
    classes: (N,), numbers or strings. Only boxes of one class then meet.
    metric: "iou", or "ios", which divides the intersection by the smaller area.
    like: "tf" or "torch".
    precision: "float32" or "float64", to which boxes and scores are first cast.
    device: "cpu", "numpy" or "cuda".

    Returns the int32 indices of the kept boxes, (M,), best score first. Raises `ValueError` for a bad
    argument; for a NaN score or a non-finite coordinate it names the index.

    >>> nms([[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]], [0.8, 0.9, 0.1], device="numpy").tolist()
    [1, 2]
    """
    backend = load_backend(device)
    threshold = real_number(iou_threshold, "iou_threshold")
    if not 0 <= threshold <= 1:
        raise ArgumentError(f"iou_threshold must be in [0, 1], not {iou_threshold}")
    choice(precision, "precision", _PRECISIONS)
    metric, like = choice(metric, "metric", ("iou", "ios")), choice(like, "like", ("tf", "torch"))
    plan = _plan(threshold, score_threshold, max_output_size, metric, like, precision)
    if scene := checked_scene(boxes, scores, classes, _PRECISIONS[precision], backend):
        return backend.deliver(backend.suppress(*scene, plan), boxes)
    return backend.deliver(backend.adopt(np.empty(0, np.int32)), boxes)


def soft_nms(
    boxes: Any,
    scores: Any,
    *,
    sigma: float = 0.5,
    max_output_size: int | None = None,
    score_threshold: float | None = None,
    classes: Any = None,
    device: str = "cpu",
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Lower the scores of overlapping boxes, as `tf.image.non_max_suppression_with_scores` does.

    boxes, scores, max_output_size, classes: as for `nms`.
    sigma: each better box multiplies a score by `exp(-IoU**2 / (2 * sigma))`. It is half the paper's.
    score_threshold: a box goes once its score is not above this.
    device: "cpu" or "numpy".

    Returns the kept boxes' indices and new scores, (M,) each. Raises `ValueError` for a bad argument.

    >>> indices, new = soft_nms([[0, 0, 2, 2], [0, 0, 2, 1]], [0.9, 0.8], device="numpy")
    >>> indices.tolist(), round(float(new[1]), 5)
    ([0, 1], 0.62304)
    """
    spread, backend = checked_sigma(sigma, device), load_backend(device)
    plan = _plan(0, score_threshold, max_output_size, "iou", "tf", "float32")
    if scene := checked_scene(boxes, scores, classes, _PRECISIONS["float32"], backend):
        return backend.soft_suppress(*scene, plan, np.float32(-0.5) / np.float32(spread))
    return np.empty(0, np.int32), np.empty(0, np.float32)


def checked_sigma(sigma: Any, device: str) -> float:
    if device == "cuda":
        raise ArgumentError(
            f"soft NMS takes one box at a time, so it has no cuda kernel; use {option('device', 'cpu')}"
        )
    if not 1e-30 <= (spread := real_number(sigma, "sigma")) <= 1e30:
        raise ArgumentError(f"{option('sigma')} must be a positive number from 1e-30 to 1e30, not {sigma}")
    return spread


def _plan(threshold: float, floor: Any, limit: Any, metric: str, like: str, precision: str) -> Suppression:
    floor = None if floor is None else real_number(floor, "score_threshold")
    limit = _MOST_BOXES if limit is None else min(whole_number(limit, "max_output_size", 0), _MOST_BOXES)
    return plan_suppression(threshold, floor, limit, metric, like, precision)


def checked_scene(
    boxes: Any, scores: Any, classes: Any, real: np.dtype[Any], backend: Backend
) -> tuple[Array, Array, Array | None] | None:
    """The checked boxes, scores and groups, or None where there are no boxes."""
    corners = numeric_array(boxes, "boxes", backend, "iuf")
    values = numeric_array(scores, "scores", backend, "biuf")
    if corners.shape[1:] != (4,) and corners.shape != (0,):
        raise ArgumentError(f"boxes must have shape (N, 4), not {corners.shape}")
    count = corners.shape[0]
    if count > _MOST_BOXES:
        raise LimitError(f"{count:,} boxes are past the limit of {_MOST_BOXES:,}")
    groups = None
    if classes is not None:
        groups = backend.adopt(classes if is_on_gpu(classes) else _group_numbers(classes))
    for name, array in (("scores", values), ("classes", groups)):
        if array is not None and array.shape != (count,):
            raise ArgumentError(f"{name} has incompatible shape {array.shape} for {count} boxes")
    return (backend.convert(corners, real), backend.convert(values, real), groups) if count else None


def _group_numbers(classes: Any) -> NDArray[np.int32]:
    """Equal numbers, below the number of boxes, for equal classes."""
    if hasattr(classes, "__array__") and (array := np.asarray(classes)).dtype.kind != "O":
        if array.dtype.kind in "iu" and array.size and array.min() >= 0 and array.max() < array.size:
            return array.astype(np.int32)
        return np.unique(array, return_inverse=True)[1].astype(np.int32).reshape(array.shape)
    if isinstance(classes, str | bytes):
        raise ArgumentError("classes must be a list with one number or string per box, not one string")
    # Not through NumPy, which would make 1 and "1" one class, and round large integers beside a float.
    numbers: dict[object, int] = {}
    try:
        found = [numbers.setdefault(each if each == each else math.nan, len(numbers)) for each in classes]
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"classes must be a list with one number or string per box: {error}") from error
    return np.array(found, np.int32)
