"""Move the objects of a detection file, with all that comes with them, into new values for its keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.detections import Detections
from preshape.io.detections.formats import LARGEST_COORDINATE, bounds_of, rounded
from preshape.io.detections.layouts import CVAT_ANGLE_KEY
from preshape.io.detections.oriented import as_rotated
from preshape.io.detections.shapes import Mask, OrientedBox, Polygons, Shapes, write_keypoints, write_outline
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import quoted
from preshape.io.json_text import gc_paused
from preshape.labels.masks import area_of
from preshape.labels.remapping.annotations import COUNT_KEY, Annotations
from preshape.labels.remapping.finding import Image, as_labelled, best_name
from preshape.labels.remapping.moving import Moved, move_keypoints, move_shapes
from preshape.labels.remapping.pictures import Pictures, Target
from preshape.labels.shapes import AREA_KEY, has_column

_Changes = dict[str, list[Any] | NDArray[Any]]


@dataclass(frozen=True)
class MovedDetections:
    found: Detections
    images: list[Image]
    pictures: Pictures
    routes: list[tuple[Image, Target]]
    """Each image that has a picture, with each of its targets."""
    indices: NDArray[np.int64]
    """For each new box, the one that it came from."""
    route_numbers: NDArray[np.int64]
    changes: _Changes
    in_fractions: bool
    counts: dict[str, int]


@gc_paused()
def move_detections(
    annotations: Annotations, pictures: Pictures, min_visible: float, warn: Warn
) -> MovedDetections:
    """The objects of an image that has no picture are left out."""
    found, images, owners = annotations.found, annotations.images, annotations.owners
    _check_images(annotations)
    routes = [(image, target) for image in images if image.picture for target in image.picture.targets]
    shapes, on = annotations.shapes, [*(image.picture for image in images), None]
    old_sizes = new_sizes = np.ones((1, 2))
    if annotations.in_fractions:
        old_sizes = np.array([picture.size[::-1] if picture else (1, 1) for picture in on])[owners]
        shapes = shapes.scaled(old_sizes)
    moved = move_shapes(shapes, owners, on, min_visible)
    shapes, ratios = moved.shapes, moved.area_ratios
    if annotations.in_fractions:
        old_sizes = old_sizes[moved.indices]
        new_sizes = np.array([target.size[::-1] for _, target in routes], np.float64).reshape(-1, 2)[
            moved.targets
        ]
        shapes = shapes.scaled(1 / new_sizes)
        ratios = ratios * old_sizes.prod(axis=1) / new_sizes.prod(axis=1)

    changes = _box_changes(annotations, shapes, moved)
    if column := annotations.outlines:
        changes[column.key] = [
            _encoded(write_outline(each, column.values[index]))
            if isinstance(each, Polygons | Mask)
            else MISSING
            for each, index in zip(shapes.outlines, moved.indices.tolist(), strict=True)
        ]
    if annotations.keypoints or annotations.part_boxes:
        sizes = [np.broadcast_to(each, (len(moved.indices), 2)) for each in (old_sizes, new_sizes)]
        changes |= _keypoint_changes(annotations, moved, *sizes) | _part_box_changes(
            annotations, moved, *sizes
        )
    if has_column(found, AREA_KEY):
        changes[AREA_KEY] = _areas(found.columns.values(AREA_KEY), moved, ratios, warn)
    left_out = int(np.count_nonzero(np.array([*(not image.picture for image in images), False])[owners]))
    counts = moved.counts | {key: moved.counts[key] - left_out for key in ("read", "dropped", "lost")}
    return MovedDetections(
        found,
        images,
        pictures,
        routes,
        moved.indices,
        moved.targets,
        changes,
        annotations.in_fractions,
        counts,
    )


def _check_images(annotations: Annotations) -> None:
    """Refuse what cannot be moved, and give each image its picture as it was labelled."""
    images = annotations.images
    has_masks = any(isinstance(each, Mask) for each in annotations.shapes.outlines)
    if not (has_masks or annotations.faults) and all(
        not (image.picture and image.size) or image.size.agrees_with(image.picture.size) for image in images
    ):
        return
    for image, own in zip(images, annotations.by_image(), strict=True):
        if image.picture and own.fault:
            raise FileError(own.fault)
        if image.picture:
            image.picture = as_labelled(image.picture, image.size, own.shapes, best_name(image)[1])


def _box_changes(annotations: Annotations, shapes: Shapes, moved: Moved) -> _Changes:
    found, boxes = annotations.found, shapes.boxes
    oriented = {at: each.corners for at, each in enumerate(shapes.outlines) if isinstance(each, OrientedBox)}
    if found.oriented is not None:
        return dict(found.box_changes(moved.indices, np.array([*oriented.values()])))
    angles: list[Any] = [MISSING] * (len(boxes) if oriented else 0)
    for at, corners in oriented.items():
        boxes[at], angle = as_rotated(corners)
        if 1e-6 < (angle - annotations.angles[int(moved.indices[at])]) % 360 < 360 - 1e-6:
            angles[at] = round(angle, 6)
    return dict(found.box_changes(moved.indices, boxes)) | ({CVAT_ANGLE_KEY: angles} if oriented else {})


def _keypoint_changes(
    annotations: Annotations, moved: Moved, old_sizes: NDArray[Any], new_sizes: NDArray[Any]
) -> _Changes:
    found, changes, indices = annotations.found, _Changes(), moved.indices.tolist()
    for column in annotations.keypoints:
        written, counts = list[Any]([MISSING] * len(indices)), list[Any]([MISSING] * len(indices))
        for at, (index, view) in enumerate(zip(indices, moved.transforms(), strict=True)):
            old = column.shapes[index]
            if new := move_keypoints(old and old.scaled(old_sizes[at]), view):
                written[at] = _encoded(write_keypoints(new.scaled(1 / new_sizes[at]), column.values[index]))
                counts[at] = int(new.present.sum())
        changes[column.key] = written
        if column.key.endswith("_kpts"):
            flags = [False if count == 0 else MISSING for count in counts]
            changes |= _where_stated(found, column.key.replace("_kpts", "_valid"), flags, indices)
        elif column is annotations.keypoints[0]:
            changes |= _where_stated(found, COUNT_KEY, counts, indices)
    return changes


def _part_box_changes(
    annotations: Annotations, moved: Moved, old_sizes: NDArray[Any], new_sizes: NDArray[Any]
) -> _Changes:
    """One that is out of view is all zeros, as one that was absent."""
    changes = _Changes()
    for column in annotations.part_boxes:
        changes[column.key] = written = list[Any]([MISSING] * len(moved.indices))
        for at, (index, view) in enumerate(zip(moved.indices.tolist(), moved.transforms(), strict=True)):
            if box := column.shapes[index]:
                corners = view.points(np.reshape(box, (2, 2)).cumsum(axis=0) * old_sizes[at])
                low, high = bounds_of(corners.clip(0, view.output_size[::-1]) / new_sizes[at]).reshape(2, 2)
                written[at] = rounded(np.concatenate([low, high - low]) * (low < high).all()).tolist()
    return changes


def _where_stated(found: Detections, key: str, values: Sequence[Any], indices: Sequence[int]) -> _Changes:
    """New values for the records that have the key."""
    if not has_column(found, key):
        return {}
    old = found.columns.values(key)
    return {
        key: [MISSING if old[index] is MISSING else new for new, index in zip(values, indices, strict=True)]
    }


def _areas(stated: list[Any], moved: Moved, ratios: NDArray[np.float64], warn: Warn) -> list[Any]:
    """A mask's pixels are counted. Any other area is scaled, whether it was the outline's or the box's."""
    is_number = [type(area) in (int, float) and abs(area) < LARGEST_COORDINATE for area in stated]
    numbers = np.array(
        [area if usable else 0 for area, usable in zip(stated, is_number, strict=True)], np.float64
    )
    areas: list[Any] = rounded(numbers[moved.indices] * ratios).tolist()
    for position, outline in enumerate(moved.shapes.outlines):
        if isinstance(outline, Mask):
            areas[position] = area_of(outline)
    for position in np.flatnonzero(~np.array(is_number)[moved.indices]).tolist():
        areas[position] = MISSING
        if stated[moved.indices[position]]:
            warn(f"an {quoted(AREA_KEY)} that is not a number is kept as it is, and may no longer be true")
    return areas


def _encoded(value: object) -> Raw:
    """At once, as lists of Python floats take several times the memory of their text."""
    return Raw(msgspec.json.encode(value))
