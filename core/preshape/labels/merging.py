"""Keep a merged box's other fields true: its outline becomes the union, and its area follows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections import Detections
from preshape.io.detections.formats import areas_of, rounded
from preshape.io.detections.model import sparse_column
from preshape.io.detections.oriented import ring_areas
from preshape.io.detections.shapes import (
    KEYPOINT_READERS,
    OUTLINE_READERS,
    Mask,
    Outline,
    Polygons,
    write_outline,
)
from preshape.io.detections.tables import MISSING, Changes
from preshape.io.detections.verbatim import quoted
from preshape.labels.masks import area_of, unite_masks
from preshape.labels.shapes import AREA_KEY, has_column, read_shapes, warn_of_other_geometry

MERGED_KEYS = (AREA_KEY, *OUTLINE_READERS)
"""What `read_detections` must be asked for, beside the boxes."""


def grown_fields(
    found: Detections, kept: NDArray[Any], grown: NDArray[np.float64], owners: NDArray[Any], warn: Warn
) -> Changes:
    """A box that took in no other keeps its spelling. Keypoints stay those of the best box."""
    old = (found.boxes if found.oriented is None else found.oriented)[kept]
    positions = np.flatnonzero((grown != old).any(axis=tuple(range(1, old.ndim))))
    new_boxes = found.box_changes(kept[positions], grown[positions])
    changes = {key: sparse_column(len(kept), positions, each.tolist()) for key, each in new_boxes.items()}
    united_key, united, areas = _united_outlines(found, kept, owners)
    if united_key:
        changes[united_key] = sparse_column(len(kept), np.array(list(united), int), united.values())
    if has_column(found, AREA_KEY):
        stated, changes[AREA_KEY] = found.columns.values(AREA_KEY), [MISSING] * len(kept)
        before, after = _areas(old[positions]), _areas(grown[positions])
        for position, was, now in zip(positions.tolist(), before, after, strict=True):
            if type(area := stated[kept[position]]) in (int, float) and abs(area) < 1e100:
                areas.setdefault(position, now * (area / was if was else 1))
        for position, area in areas.items():
            if stated[kept[position]] is not MISSING:
                changes[AREA_KEY][position] = area if type(area) is int else rounded(np.array(area)).item()
    if len(positions):
        warn_of_other_geometry(found, [*KEYPOINT_READERS, *filter(None, [united_key])], warn)
    return changes


def merged_groups(kept: NDArray[Any], owners: NDArray[Any]) -> dict[int, list[int]]:
    """By position among the `kept`, each box that took in others, and then those."""
    members = defaultdict(list)
    for index in np.flatnonzero((owners >= 0) & (owners != np.arange(len(owners)))).tolist():
        members[int(owners[index])].append(index)
    return {at: [best, *members[best]] for at, best in enumerate(kept.tolist()) if best in members}


def _areas(boxes: NDArray[np.float64]) -> Any:
    return (areas_of(boxes) if boxes.ndim == 2 else ring_areas(boxes)).tolist()


def _united_outlines(
    found: Detections, kept: NDArray[Any], owners: NDArray[Any]
) -> tuple[str | None, dict[int, object], dict[int, float]]:
    """The outlines' key, and the new outlines and their areas by position among the `kept`."""
    if not any(has_column(found, key) for key in OUTLINE_READERS):
        return None, {}, {}
    groups, faults = merged_groups(kept, owners), dict[int, str]()
    merged = (index for group in groups.values() for index in group)
    column = next(read_shapes(found, OUTLINE_READERS, faults, merged), None)
    if faults:
        raise FileError(faults[min(faults)])
    if column is None:
        return None, {}, {}
    outlines, areas = dict[int, object](), dict[int, float]()
    for position, group in groups.items():
        if not (having := [index for index in group if column.shapes[index]]):
            continue
        if (union := _union([shape for index in having if (shape := column.shapes[index])])) is None:
            raise FileError(
                f"{found.locate(group[0])} cannot be merged with the boxes that it overlaps, as they differ "
                f"in the form or size of their {quoted(column.key)}; leave out {option('merge')}"
            )
        outlines[position] = write_outline(union[0], column.values[having[0]])
        if union[1] is not None:
            areas[position] = union[1]
    return column.key, outlines, areas


def _union(group: Sequence[Outline]) -> tuple[Polygons | Mask, float | None] | None:
    masks = [each for each in group if isinstance(each, Mask)]
    if not masks:
        from preshape.labels.polygons import unite_polygons

        return unite_polygons([each for each in group if isinstance(each, Polygons)])
    if len(masks) < len(group) or len({mask.size for mask in masks}) > 1:
        return None
    return (union := unite_masks(masks)), area_of(union)
