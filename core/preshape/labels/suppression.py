"""NMS or merging over a whole detection file: within each image and class, in one call to the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections import Detections
from preshape.io.detections.model import sparse_column
from preshape.io.detections.tables import Changes
from preshape.labels.merging import grown_fields
from preshape.ops.merge import merge_with_members
from preshape.ops.nms import nms, soft_nms

_NUMPY_SECONDS_PER_KEPT_BOX = 15e-6
_NUMPY_SECONDS_PER_PAIR = 5e-9
_SOFT_VISITS_PER_BOX = 8
_MERGING_VISITS_PER_BOX = 2
_COARSEST_STEP = 0.01
"""Of a box's longer side: coordinates rounded more coarsely than this move an IoU visibly."""


@dataclass(frozen=True)
class NmsSettings:
    """The arguments of `nms`; with `sigma` those of `soft_nms`, and with `merge` those of `merge_boxes`."""

    iou_threshold: float = 0.5
    score_threshold: float | None = None
    max_output_size: int | None = None
    """For each image, all its classes together."""
    metric: str = "iou"
    like: str = "tf"
    precision: str = "float32"
    sigma: float | None = None
    merge: bool = False


@dataclass(frozen=True)
class Survivors:
    indices: NDArray[Any]
    """Image by image, and best first in each."""
    scores: NDArray[Any]
    boxes: NDArray[np.float64] | None = None
    """After merging, their grown boxes."""
    owners: NDArray[Any] | None = None
    """After merging, for every box of the file, the one that it became part of, or -1."""


def suppress(found: Detections, settings: NmsSettings, warn: Warn, *, device: str = "cpu") -> Survivors:
    """The boxes that survive, with a warning for each sign that the file's boxes are not as meant."""
    boxes, groups = _checked_boxes(found, settings, warn), _groups(found)
    grown = owners = scores = None
    shared: dict[str, Any] = {"classes": groups if groups.any() else None, "device": device}
    limits: dict[str, Any] = {"score_threshold": settings.score_threshold}
    limits["max_output_size"] = _limit_for_all(found, settings)
    if settings.merge:
        kept, grown, owners = _merge(found, groups, settings, device)
    elif settings.sigma is not None:
        kept, scores = soft_nms(boxes, found.scores, sigma=settings.sigma, **limits, **shared)
    else:
        rule: dict[str, Any] = {
            "metric": settings.metric,
            "like": settings.like,
            "precision": settings.precision,
        }
        kept = nms(boxes, found.scores, iou_threshold=settings.iou_threshold, **rule, **limits, **shared)
    order = np.argsort(found.images[kept], kind="stable")
    if settings.max_output_size is not None:
        images = found.images[kept[order]]
        order = order[np.arange(len(order)) - np.searchsorted(images, images) < settings.max_output_size]
    scores = found.scores[kept] if scores is None else scores
    return Survivors(kept[order], scores[order], None if grown is None else grown[order], owners)


def changes_to(found: Detections, survivors: Survivors, warn: Warn) -> Changes:
    """What differs in the survivors' fields: their lowered scores, or their grown shapes."""
    if survivors.boxes is not None:
        assert survivors.owners is not None
        return grown_fields(found, survivors.indices, survivors.boxes, survivors.owners, warn)
    scores = survivors.scores
    with np.errstate(over="ignore"):
        lowered = np.flatnonzero(scores != found.scores[survivors.indices].astype(scores.dtype))
    shortest = map(Raw, scores[lowered].astype("S").tolist())  # as float32, not with float64's digits
    return {found.score_key: sparse_column(len(scores), lowered, shortest)} if len(lowered) else {}


def numpy_seconds(found: Detections, settings: NmsSettings) -> float:
    """About how long `suppress` would take on the `numpy` device."""
    sizes = np.unique(_groups(found), return_counts=True)[1]
    if settings.merge or settings.sigma is not None:
        steps = sizes * (_MERGING_VISITS_PER_BOX if settings.merge else _SOFT_VISITS_PER_BOX)
    elif (limit := _limit_for_all(found, settings)) is not None:
        steps = np.minimum(sizes, min(limit, len(found.boxes)))
    else:  # how many survive is not known yet: take half
        steps = (sizes + 1) // 2
    return float(steps @ (_NUMPY_SECONDS_PER_KEPT_BOX + _NUMPY_SECONDS_PER_PAIR * sizes))


def _groups(found: Detections) -> NDArray[np.int64]:
    if found.classes is None:
        return found.images
    return np.asarray(found.images * (found.classes.max() + 1) + found.classes)


def _limit_for_all(found: Detections, settings: NmsSettings) -> int | None:
    """The kernels' limit counts all groups together, so it serves only a file of one image."""
    return None if found.images.any() else settings.max_output_size


def _merge(
    found: Detections, groups: NDArray[np.int64], settings: NmsSettings, device: str
) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[Any]]:
    entrants = np.arange(len(found.scores))
    if settings.score_threshold is not None:  # in float32, as `nms` compares them
        with np.errstate(over="ignore"):
            entrants = np.flatnonzero(found.scores.astype(np.float32) > np.float32(settings.score_threshold))
    grown, kept, among_entrants = merge_with_members(
        found.boxes[entrants],
        found.scores[entrants],
        iou_threshold=settings.iou_threshold,
        metric=settings.metric,
        classes=groups[entrants] if groups.any() else None,
        device=device,
    )
    owners = np.full(len(found.scores), -1)
    owners[entrants] = np.where(among_entrants < 0, -1, entrants[among_entrants])
    return entrants[kept], grown, owners


def _checked_boxes(found: Detections, settings: NmsSettings, warn: Warn) -> NDArray[Any]:
    """The boxes in the precision that decides their overlaps."""
    precision = settings.precision
    has_choice = precision == "float32" and settings.sigma is None and not settings.merge
    cure = f"; {option('precision', 'float64')} helps" if has_choice else ""
    x1, y1, x2, y2 = found.boxes.T
    with np.errstate(over="ignore", invalid="ignore"):
        boxes = found.boxes.astype(precision)
        width, height = x2 - x1, y2 - y1
    if not np.isfinite(boxes).all():
        where = found.locate(int(np.isfinite(boxes).all(axis=1).argmin()))
        raise FileError(f"{where} has a coordinate too large for {precision}{cure}")
    if ((width == 0) | (height == 0)).any():
        warn("some boxes are empty (no width or no height), so nothing suppresses them")
    if ((width < 0) | (height < 0)).any():
        is_sorted = settings.like == "tf" and not settings.merge
        warn(
            f"read as {found.box_format}, some boxes have a negative width or height, so "
            f"{'their corners were sorted' if is_sorted else 'they overlap nothing'}; "
            f"if that is not the file's format, give {option('box_format')}"
        )
    side = np.maximum(abs(width), abs(height))
    step = np.maximum(abs(x1), abs(y1)) * np.finfo(precision).eps
    if ((step > _COARSEST_STEP * side) & (side > 0)).any():
        cure = cure or "; subtract an offset from the coordinates"
        warn(f"{precision} is too coarse for boxes this small, this far from the origin{cure}")
    return boxes
