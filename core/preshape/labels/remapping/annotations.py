"""A detection file's objects, with every shape that they have, before their pictures are known."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, Note, PreshapeError, Warn, ignore, option
from preshape.io.detections import BoxFormat, Detections, read_detections
from preshape.io.detections.columns import Columns
from preshape.io.detections.document import Document
from preshape.io.detections.formats import LARGEST_COORDINATE, bounds_of, could_be_fractions
from preshape.io.detections.images import StatedSize
from preshape.io.detections.layouts import CVAT_ANGLE_KEY, FILE_NAME_KEYS, BoxLayout, Units
from preshape.io.detections.oriented import rotated_corners
from preshape.io.detections.reading import open_document
from preshape.io.detections.shapes import (
    KEYPOINT_READERS,
    OUTLINE_READERS,
    WHOLE_BODY_PARTS,
    Keypoints,
    Mask,
    OrientedBox,
    Outline,
    Polygons,
    Shapes,
    read_part_box,
)
from preshape.io.detections.tables import RecordList
from preshape.io.detections.verbatim import quoted
from preshape.io.json_text import gc_paused
from preshape.labels.masks import strips_of
from preshape.labels.remapping.finding import Image, list_images
from preshape.labels.shapes import AREA_KEY, ShapeColumn, has_column, read_shapes, warn_of_other_geometry
from preshape.plans.geometry import Size

ID_KEY = "id"
COUNT_KEY = "num_keypoints"
_ATTRIBUTES_KEY = CVAT_ANGLE_KEY.partition(".")[0]
_PART_BOX_READERS = {f"{part}_box": read_part_box for part in WHOLE_BODY_PARTS}
_KEYS = (
    *(*FILE_NAME_KEYS[:-1], ID_KEY, AREA_KEY, COUNT_KEY, _ATTRIBUTES_KEY),
    *(*OUTLINE_READERS, *KEYPOINT_READERS, *_PART_BOX_READERS, *(f"{p}_valid" for p in WHOLE_BODY_PARTS)),
)


@dataclass(frozen=True)
class ImageShapes:
    """One image's part of a file. It is small, so that a worker can be sent it."""

    shapes: Shapes
    stated_size: StatedSize | None
    in_fractions: bool
    class_names: Sequence[str] = ()
    fault: str | None = None
    """Why one of its records cannot be moved."""

    def in_pixels(self, size: Size) -> Shapes:
        return self.shapes.scaled(np.array(size[::-1])) if self.in_fractions else self.shapes


@dataclass(frozen=True)
class Annotations:
    found: Detections
    images: list[Image]
    owners: NDArray[np.int64]
    """For each object, its image; or the count of images, if it has no shape or no image."""
    shapes: Shapes
    """With the first of the `keypoints`."""
    outlines: ShapeColumn[Any] | None
    keypoints: list[ShapeColumn[Keypoints]]
    part_boxes: list[ShapeColumn[list[float]]]
    angles: dict[int, float]
    """Of the boxes that CVAT turned."""
    in_fractions: bool
    faults: dict[int, str]
    """For each object that cannot be moved, why."""

    def by_image(self, class_names: Sequence[str] = ()) -> Iterator[ImageShapes]:
        order = np.argsort(self.owners, kind="stable")
        ends = np.searchsorted(self.owners[order], np.arange(len(self.images) + 1)).tolist()
        for image, (start, stop) in zip(self.images, itertools.pairwise(ends), strict=True):
            own = order[start:stop].tolist()
            fault = next(filter(None, map(self.faults.get, own)), None) if self.faults else None
            names = [class_names[index] for index in own] if class_names else ()
            yield ImageShapes(self.shapes.select(own), image.size, self.in_fractions, names, fault)


def decide_units(paths: Iterable[str], box_format: BoxFormat | None) -> Units | None:
    """For the files of a run whose layout does not define its units: fractions, if no coordinate is past 2.

    None if it has no such boxes. A file that cannot be read fails later.
    """
    units: Units | None = None
    first = None
    for path in paths:
        with contextlib.suppress(PreshapeError, OSError):
            if (layout := (document := open_document(path)).layout) is None or layout.units:
                continue
            if not could_be_fractions(_first_numbers(document, layout)):  # spares reading a large file twice
                return "pixels"
            if not len(boxes := read_detections(path, ignore, box_format=box_format, scored=False).boxes):
                continue
            if not could_be_fractions(boxes):
                return "pixels"
            first, units = first or path, "fractions" if (boxes % 1).any() else units
    if first and not units:
        raise ArgumentError(
            f"every coordinate is 0, 1 or 2, as in {first}, so they may be pixels or fractions; "
            f"give {option('units')}"
        )
    return units


def _first_numbers(document: Document, layout: BoxLayout) -> NDArray[np.float64]:
    """Those of the first few boxes, after a row of zeros."""
    tables = [table for table in document.tables if table.size][:1]
    tables = [
        RecordList(each.place, each.records[:64]) if isinstance(each, RecordList) else each for each in tables
    ]
    return np.append(0, Columns(tables, (), layout, as_labels=True).boxes)


@gc_paused()
def read_annotations(
    path: str,
    warn: Warn,
    box_format: BoxFormat | None = None,
    units: Units | None = None,
    usual: Units | None = None,
    drop_strays: bool = False,
) -> Annotations:
    """The units are `units`, or else the layout's, or else the run's `usual` ones.

    `drop_strays` leaves out the objects of images that the file does not list, and does not refuse it.
    """
    found = read_detections(path, warn, box_format=box_format, scored=False, other_keys=_KEYS)
    for note in found.notes if len(found.boxes) else ():
        warn(Note(note))
    in_fractions = (units or found.layout.units or usual) == "fractions"
    if not units and in_fractions and not found.layout.units and len(found.boxes):
        warn(Note("the coordinates are taken as fractions of the picture"))
    elif not units and not in_fractions and found.layout.units and could_be_fractions(found.boxes):
        warn(
            Note(f"COCO is in pixels, though no box passes 2; {option('units', 'fractions')} reads fractions")
        )
    images, owners = list_images(found, warn if drop_strays else None)
    faults: dict[int, str] = {}
    outlines = next(read_shapes(found, OUTLINE_READERS, faults), None)
    keypoints = list(read_shapes(found, KEYPOINT_READERS, faults))
    part_boxes = list(read_shapes(found, _PART_BOX_READERS, faults))
    moved_keys = [column.key for column in (outlines, *keypoints, *part_boxes) if column]
    warn_of_other_geometry(found, [*moved_keys, *("segmentation", "keypoints") * found.layout.is_coco], warn)

    shapes = Shapes(
        found.boxes.copy(), outlines.shapes if outlines else (), keypoints[0].shapes if keypoints else ()
    )
    if shapeless := _fill_missing_boxes(found, shapes, faults):
        owners[shapeless] = len(images)
        count = f" ({len(shapeless):,} such in all)" if len(shapeless) > 1 else ""
        warn(f"{found.locate(shapeless[0])} has no box, polygon or keypoint, so it is left out{count}")
    _check_boxes(found, shapes.boxes, faults, warn)
    shapes, angles = _with_oriented_boxes(found, shapes)
    return Annotations(
        found, images, owners, shapes, outlines, keypoints, part_boxes, angles, in_fractions, faults
    )


def _fill_missing_boxes(found: Detections, shapes: Shapes, faults: dict[int, str]) -> list[int]:
    """With the bounds of the object's other shapes. Gives the objects that have none."""
    if not len(missing := np.flatnonzero(np.isnan(shapes.boxes[:, 0]))):
        return []
    key, shapeless = found.layout.box[0], []
    stated = Columns(found.document.tables, [key]).values(key)
    for index in missing.tolist():
        one = shapes.select([index])
        points = [np.empty((0, 2)), *(each.points[each.present] for each in one.keypoints if each)]
        for outline in one.outlines:
            if isinstance(outline, Mask):
                points.append(strips_of(outline).reshape(-1, 2))
            elif isinstance(outline, Polygons):
                points += outline.rings
        shapes.boxes[index] = bounds_of(every) if len(every := np.concatenate(points)) else 0
        if stated[index] and not len(every):
            faults[index] = (
                f"{found.locate(index)} has {quoted(key)}: {quoted(stated[index])}, not four finite numbers"
            )
        elif not len(every) and index not in faults:
            shapeless.append(index)
    return shapeless


def _check_boxes(found: Detections, boxes: NDArray[np.float64], faults: dict[int, str], warn: Warn) -> None:
    """Sorts their corners in place."""
    if len(boxes) and max(boxes.max(), -boxes.min()) > LARGEST_COORDINATE:
        for index in np.flatnonzero(abs(boxes).max(axis=1) > LARGEST_COORDINATE).tolist():
            faults[index], boxes[index] = f"{found.locate(index)} has a coordinate too large to move", 0
    if (boxes[:, 2] < boxes[:, 0]).any() or (boxes[:, 3] < boxes[:, 1]).any():
        warn(
            f"read as {found.box_format}, some boxes have a negative width or height, so their corners were "
            f"sorted; if that is not the file's format, give {option('box_format')}"
        )
        boxes[:] = bounds_of(boxes.reshape(-1, 2, 2))


def _with_oriented_boxes(found: Detections, shapes: Shapes) -> tuple[Shapes, dict[int, float]]:
    """Ultralytics' four corners, or CVAT's rotation. An outline is turned already, so it needs none."""
    if found.oriented is not None:
        corners = found.oriented.clip(-LARGEST_COORDINATE, LARGEST_COORDINATE)
        return Shapes(shapes.boxes, list(map(OrientedBox, corners)), shapes.keypoints), {}
    angles = {}
    has_attributes = has_column(found, _ATTRIBUTES_KEY)
    for index, angle in enumerate(found.columns.inner_values(CVAT_ANGLE_KEY) if has_attributes else ()):
        is_turned = type(angle) in (int, float) and 0 < abs(angle) < LARGEST_COORDINATE
        if is_turned and not (shapes.outlines and shapes.outlines[index]):
            angles[index] = float(angle)
    if not angles:
        return shapes, {}
    outlines: list[Outline | None] = list(shapes.outlines) or [None] * len(shapes.boxes)
    for index, angle in angles.items():
        outlines[index] = OrientedBox(rotated_corners(shapes.boxes[index], angle))
    return Shapes(shapes.boxes, outlines, shapes.keypoints), angles
