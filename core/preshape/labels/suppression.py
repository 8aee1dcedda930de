"""NMS or merging over a whole file of detections: within each image and class, in one call to the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.backends import costs
from preshape.errors import FileError, Warn, option
from preshape.io.detections import Detections
from preshape.io.detections.columns import combined_codes
from preshape.io.detections.formats import bounds_of
from preshape.io.detections.grouping import NO_KEY
from preshape.io.detections.model import sparse_column
from preshape.io.detections.oriented import corners_of
from preshape.io.detections.shapes import OrientedBox, Outline, Polygons
from preshape.io.detections.tables import Changes
from preshape.io.detections.verbatim import quoted
from preshape.io.yolo import Predictions
from preshape.labels.merging import grown_fields, merged_groups
from preshape.ops.merge import merge_with_members
from preshape.ops.nms import nms, soft_nms

Found = Detections | Predictions

_COARSEST_ROUNDING = 1e-3
"""Of a box's longer side: coordinates that are rounded by more than this move an IoU visibly."""
_BEYOND_ANY_PICTURE = 2**20


@dataclass(frozen=True)
class NmsSettings:
    """The arguments of `nms`; with `sigma` those of `soft_nms`, and with `merge` those of `merge_boxes`."""

    iou_threshold: float = 0.5
    score_threshold: float | None = None
    max_output_size: int | None = None
    """For each image, all its classes together."""
    metric: str = "iou"
    like: str | None = None
    precision: str | None = None
    """With neither this nor `like`, float32 unless that is too coarse for the file."""
    sigma: float | None = None
    merge: bool = False


@dataclass(frozen=True)
class Survivors:
    indices: NDArray[Any]
    """Image by image, and best first in each."""
    scores: NDArray[Any]
    boxes: NDArray[np.float64] | None = None
    """After merging, their grown boxes; (N, 4, 2) if they are oriented."""
    owners: NDArray[Any] | None = None
    """After merging, for every box of the file, the one that it became part of, or -1."""


def suppress(found: Found, settings: NmsSettings, warn: Warn, *, device: str = "cpu") -> Survivors:
    """The boxes that survive. Raises `FileError` if they depend on what an unknown key means."""
    precision = _precision_for(found, settings, warn)
    survivors = _suppress(found, _groups(found), settings, precision, device)
    for key, codes in found.groups.doubtful.items():
        other = _suppress(found, combined_codes([_groups(found), codes]), settings, precision, device)
        if not (
            np.array_equal(other.indices, survivors.indices)
            and np.array_equal(other.scores, survivors.scores)
        ):
            raise FileError(
                f"boxes that overlap differ in {quoted(key)}, which may name a picture or a class; "
                f"give {option('group_by', key)} or {option('class_key', key)} if it does, "
                f"and {option('group_by', NO_KEY)} if not"
            )
    return survivors


def surviving_lines(found: Predictions, survivors: Survivors) -> bytes:
    """A line that is not changed keeps its spelling."""
    kept, shapes = survivors.indices.tolist(), found.labels_file.shapes
    lines = [found.labels_file.rows[index] for index in kept]
    if survivors.boxes is not None and survivors.owners is not None:
        for at, group in merged_groups(survivors.indices, survivors.owners).items():
            box, outline = survivors.boxes[at], shapes.outlines[group[0]]
            if found.oriented is not None:
                box, outline = bounds_of(box), OrientedBox(box)
            elif any(shapes.outlines[index] for index in group):
                outline = _united([shapes.outlines[index] for index in group], found.boxes[group])
            lines[at] = found.labels_file.words(group[0], box, outline, shapes.keypoints[group[0]])
    for at in _lowered(found, survivors).tolist():
        lines[at] = found.with_score(kept[at], survivors.scores[at])
    return "".join(f"{' '.join(words)}\n" for words in lines).encode()


def changes_to(found: Detections, survivors: Survivors, warn: Warn) -> Changes:
    """What differs in the survivors' fields: their lowered scores, or their grown shapes."""
    if survivors.boxes is not None:
        assert survivors.owners is not None
        return grown_fields(found, survivors.indices, survivors.boxes, survivors.owners, warn)
    scores, lowered = survivors.scores, _lowered(found, survivors)
    shortest = map(Raw, scores[lowered].astype("S").tolist())  # as float32, not with float64's digits
    return {found.score_key: sparse_column(len(scores), lowered, shortest)} if len(lowered) else {}


def numpy_seconds(found: Found, settings: NmsSettings) -> float:
    """About how long `suppress` would spend in kernels on the `numpy` device."""
    if found.oriented is not None:
        return 0
    sizes = np.unique(_groups(found), return_counts=True)[1]
    soft, limit = settings.sigma is not None, _limit_for_all(found, settings)
    return costs.suppression(sizes, soft=soft, merging=bool(settings.merge), limit=limit)


def _groups(found: Found) -> NDArray[np.int64]:
    images, classes = found.groups.images, found.groups.classes
    return (
        images if classes is None or not len(classes) else np.asarray(images * (classes.max() + 1) + classes)
    )


def _limit_for_all(found: Found, settings: NmsSettings) -> int | None:
    """The kernels' limit counts all groups together, so it serves only a file of one image."""
    return None if found.groups.images.any() else settings.max_output_size


def _lowered(found: Found, survivors: Survivors) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.flatnonzero(
            survivors.scores != found.scores[survivors.indices].astype(survivors.scores.dtype)
        )


def _united(outlines: list[Outline | None], boxes: NDArray[np.float64]) -> Polygons:
    """A plain box among polygons counts as its rectangle."""
    from preshape.labels.polygons import unite_polygons

    pairs = zip(outlines, corners_of(boxes), strict=True)
    return unite_polygons(
        [each if isinstance(each, Polygons) else Polygons([ring], True) for each, ring in pairs]
    )[0]


def _suppress(
    found: Found, groups: NDArray[np.int64], settings: NmsSettings, precision: str, device: str
) -> Survivors:
    shared: dict[str, Any] = {"classes": groups if groups.any() else None, "device": device}
    shared |= {
        "score_threshold": settings.score_threshold,
        "max_output_size": _limit_for_all(found, settings),
    }
    has_float32_rule = settings.merge or settings.sigma is not None
    if found.oriented is not None or (has_float32_rule and precision == "float64"):
        ranked = _by_polygons(found, groups, settings)
    elif settings.merge:
        ranked = _merge(found, groups, settings, device)
    elif settings.sigma is not None:
        ranked = Survivors(*soft_nms(found.boxes, found.scores, sigma=settings.sigma, **shared))
    else:
        shared |= {"metric": settings.metric, "like": settings.like or "tf", "precision": precision}
        kept = nms(found.boxes, found.scores, iou_threshold=settings.iou_threshold, **shared)
        ranked = Survivors(kept, found.scores[kept])
    images = found.groups.images[ranked.indices]
    order = np.argsort(images, kind="stable")
    if settings.max_output_size is not None:
        images = images[order]
        order = order[np.arange(len(order)) - np.searchsorted(images, images) < settings.max_output_size]
    grown = None if ranked.boxes is None else ranked.boxes[order]
    return Survivors(ranked.indices[order], ranked.scores[order], grown, ranked.owners)


def _above_threshold(found: Found, settings: NmsSettings) -> NDArray[Any]:
    """The boxes that score enough: in float32, as `nms` compares them."""
    if settings.score_threshold is None:
        return np.arange(len(found.scores))
    with np.errstate(over="ignore"):
        return np.flatnonzero(found.scores.astype(np.float32) > np.float32(settings.score_threshold))


def _merged(
    found: Found, candidates: NDArray[Any], kept: NDArray[Any], grown: NDArray[Any], owners: NDArray[Any]
) -> Survivors:
    """`kept` and `owners` count among the `candidates`."""
    all_owners = np.full(len(found.scores), -1)
    all_owners[candidates] = np.where(owners < 0, -1, candidates[owners])
    return Survivors(candidates[kept], found.scores[candidates[kept]], grown, all_owners)


def _merge(found: Found, groups: NDArray[np.int64], settings: NmsSettings, device: str) -> Survivors:
    candidates = _above_threshold(found, settings)
    grown, kept, owners = merge_with_members(
        found.boxes[candidates],
        found.scores[candidates],
        iou_threshold=settings.iou_threshold,
        metric=settings.metric,
        classes=groups[candidates] if groups.any() else None,
        device=device,
    )
    return _merged(found, candidates, kept, grown, owners)


def _by_polygons(found: Found, groups: NDArray[np.int64], settings: NmsSettings) -> Survivors:
    from preshape.labels.overlaps import Scene

    candidates = _above_threshold(found, settings)
    candidates = candidates[np.argsort(-found.scores[candidates], kind="stable")]
    corners = corners_of(found.boxes) if found.oriented is None else found.oriented
    scene = Scene(corners[candidates], groups[candidates], settings.metric)
    if settings.sigma is not None:
        floor = -np.inf if settings.score_threshold is None else settings.score_threshold
        chosen, scores = scene.soft_nms(found.scores[candidates], settings.sigma, floor)
        return Survivors(candidates[chosen], scores[chosen].astype(np.float32))
    if not settings.merge:
        kept = candidates[scene.claims(settings.iou_threshold) == np.arange(len(candidates))]
        return Survivors(kept, found.scores[kept])
    grown, owners = scene.merge(settings.iou_threshold)
    kept = np.flatnonzero(owners == np.arange(len(owners)))
    return _merged(
        found, candidates, kept, bounds_of(grown[kept]) if found.oriented is None else grown[kept], owners
    )


def _precision_for(found: Found, settings: NmsSettings, warn: Warn) -> str:
    """The precision that decides the overlaps, after a look at whether the boxes suit it."""
    is_float32_rule = settings.sigma is not None or settings.merge or found.oriented is not None
    precision = settings.precision or "float32"
    cure = (
        f"; {option('precision', 'float64')} helps" if precision == "float32" and not is_float32_rule else ""
    )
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
        is_sorted = settings.like != "torch" and not settings.merge
        warn(
            f"read as {found.box_format}, some boxes have a negative width or height, so "
            f"{'their corners were sorted' if is_sorted else 'they overlap nothing'}; "
            f"if that is not the file's format, give {option('box_format')}"
        )
    side = np.maximum(abs(width), abs(height))
    rounding = np.maximum(abs(boxes[:, 0] - x1), abs(boxes[:, 1] - y1))
    rounding = np.maximum(rounding, np.maximum(abs(boxes[:, 2] - x2), abs(boxes[:, 3] - y2)))
    is_on_a_map = np.maximum(abs(x1), abs(y1)) > _BEYOND_ANY_PICTURE
    if not ((rounding > np.where(is_on_a_map, 0, _COARSEST_ROUNDING * side)) & (side > 0)).any():
        return precision
    if settings.like is None and settings.precision is None:
        return "float64"
    warn(f"{precision} is too coarse for boxes this small, this far from the origin{cure}")
    return precision
