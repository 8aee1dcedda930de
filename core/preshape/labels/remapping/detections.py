"""Move the boxes of a detection file, with all that comes with them, into new values for its keys."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections import Detections
from preshape.io.detections.formats import LARGEST_COORDINATE, could_be_fractions, rounded
from preshape.io.detections.layouts import FILE_NAME_KEYS
from preshape.io.detections.shapes import (
    KEYPOINT_READERS,
    OUTLINE_READERS,
    Keypoints,
    Mask,
    Outline,
    write_keypoints,
    write_outline,
)
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import gc_paused, quoted
from preshape.labels.masks import area_of
from preshape.labels.remapping.finding import Image, find_images
from preshape.labels.remapping.moving import Moved, Shapes, move_shapes, scaled
from preshape.labels.remapping.pictures import Move, Pictures
from preshape.labels.shapes import AREA_KEY, ShapeColumn, has_column, read_shapes, warn_of_other_geometry

ID_KEY = "id"
_COUNT_KEY = "num_keypoints"
REMAPPED_KEYS = (*FILE_NAME_KEYS[:-1], ID_KEY, AREA_KEY, _COUNT_KEY, *OUTLINE_READERS, *KEYPOINT_READERS)
"""What `read_detections` must be asked for, beside the boxes."""


@dataclass(frozen=True)
class MovedDetections:
    found: Detections
    images: list[Image]
    routes: list[tuple[Image, Move]]
    """Each image that has a picture, with each of its moves."""
    indices: NDArray[np.int64]
    """For each new box, the one that it came from."""
    route_numbers: NDArray[np.int64]
    changes: dict[str, list[Any] | NDArray[Any]]
    in_fractions: bool
    counts: dict[str, int]


@gc_paused()
def move_detections(
    found: Detections, name: str, pictures: Pictures, min_visible: float, warn: Warn, note: Warn
) -> MovedDetections:
    """`name` is the file's own relative path, which finds the picture of a file that names none."""
    images, owners = find_images(found, name, pictures, warn)
    routes = [(image, move) for image in images if image.picture for move in image.picture.moves]
    outlines, keypoints = read_shapes(found, OUTLINE_READERS), read_shapes(found, KEYPOINT_READERS)
    warn_of_other_geometry(found, [column.key for column in (outlines, keypoints) if column], warn)
    if outlines:
        _check_mask_sizes(found, outlines, images, owners)
    boxes = _checked_boxes(found, warn)
    shapes = Shapes(boxes, outlines.shapes if outlines else (), keypoints.shapes if keypoints else ())

    # Boxes of whole pixels may lie in a corner, but no detector's are all within two pixels of it.
    in_fractions = could_be_fractions(boxes) and (found.layout.fractions or bool((boxes % 1).any()))
    if len(boxes) and in_fractions != found.layout.fractions:
        note(f"the coordinates are taken as {'fractions of the picture' if in_fractions else 'pixels'}")
    if in_fractions:
        old_sizes = np.array([image.picture.size[::-1] if image.picture else (1, 1) for image in images])[
            owners
        ]
        shapes = scaled(shapes, old_sizes)
    moved = move_shapes(shapes, owners, [image.picture for image in images], min_visible)
    shapes, ratios = moved.shapes, moved.area_ratios
    if in_fractions:
        new_sizes = np.array([move.size[::-1] for _, move in routes], np.float64)[moved.moves]
        shapes = scaled(shapes, 1 / new_sizes)
        ratios = ratios * old_sizes[moved.indices].prod(axis=1) / new_sizes.prod(axis=1)

    changes: dict[str, list[Any] | NDArray[Any]] = dict(found.box_changes(moved.indices, shapes.boxes))
    if outlines:
        pairs = zip(shapes.outlines, moved.indices.tolist(), strict=True)
        changes[outlines.key] = [
            _encoded(write_outline(each, outlines.values[index])) if each else MISSING
            for each, index in pairs
        ]
    if keypoints:
        changes |= _keypoint_changes(found, keypoints, shapes, moved)
    if has_column(found, AREA_KEY):
        changes[AREA_KEY] = _areas(found.columns.values(AREA_KEY), moved, ratios, warn)
    return MovedDetections(
        found, images, routes, moved.indices, moved.moves, changes, in_fractions, moved.counts
    )


def _checked_boxes(found: Detections, warn: Warn) -> NDArray[np.float64]:
    boxes = found.boxes
    if len(boxes) and max(boxes.max(), -boxes.min()) > LARGEST_COORDINATE:
        raise FileError(
            f"{found.locate(int(abs(boxes).max(axis=1).argmax()))} has a coordinate too large to move"
        )
    if (boxes[:, 2] < boxes[:, 0]).any() or (boxes[:, 3] < boxes[:, 1]).any():
        warn(
            f"read as {found.box_format}, some boxes have a negative width or height, so their corners were "
            f"sorted; if that is not the file's format, give {option('box_format')}"
        )
        return np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return boxes


def _check_mask_sizes(
    found: Detections, outlines: ShapeColumn[Outline], images: list[Image], owners: NDArray[np.int64]
) -> None:
    for index, mask in enumerate(outlines.shapes):
        if (
            isinstance(mask, Mask)
            and (picture := images[owners[index]].picture)
            and mask.size != picture.size
        ):
            raise FileError(
                f"{found.locate(index)} has a mask of {mask.size[1]}x{mask.size[0]}, and in the manifest the "
                f"picture {quoted(picture.name)} is {picture.size[1]}x{picture.size[0]}"
            )


def _keypoint_changes(
    found: Detections, column: ShapeColumn[Keypoints], shapes: Shapes, moved: Moved
) -> dict[str, list[Any]]:
    pairs = list(zip(shapes.keypoints, moved.indices.tolist(), strict=True))
    written = [
        _encoded(write_keypoints(each, column.values[index])) if each else MISSING for each, index in pairs
    ]
    if not has_column(found, _COUNT_KEY):
        return {column.key: written}
    old = found.columns.values(_COUNT_KEY)
    counts = [
        int(each.present.sum()) if each and old[index] is not MISSING else MISSING for each, index in pairs
    ]
    return {column.key: written, _COUNT_KEY: counts}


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
