"""Read a detection file: settle what its keys mean, and say so."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import Raw

from preshape.errors import FileError, Warn
from preshape.io.detections.columns import Columns, combined_codes
from preshape.io.detections.corners import check_overruns, read_corners
from preshape.io.detections.document import Document, listed_in
from preshape.io.detections.formats import BoxFormat
from preshape.io.detections.grouping import Groups, find_groups, possible_group_keys
from preshape.io.detections.layouts import IMAGE_KEY, LAYOUTS, MODE_KEYS, BoxLayout
from preshape.io.detections.model import Detections
from preshape.io.detections.parallel import sort_other_lists
from preshape.io.detections.verbatim import Source, fields_of, is_object, quoted, quoted_keys
from preshape.io.json_text import gc_paused, read_json_text
from preshape.io.kinds import kind_of

_HEAD_SIZE = 1 << 16
_OTHER_FORMATS = {
    "labelme labels": rb'"shape_type"|"imagePath"',
    "Label Studio's own JSON": rb'"from_name"|"rectanglelabels"|"completed_by"',
    "VIA labels": rb'"_via_\w+"|"shape_attributes"',
    "Create ML labels": rb'"coordinates"\s*:\s*\{\s*"[xy]"',
    "Cityscapes labels": rb'"imgHeight"',
    "Supervisely labels": rb'"classTitle"',
    "BDD100K labels": rb'"box2d"|"poly2d"',
    "GeoJSON": rb'"FeatureCollection"',
}
"""What gives away the label formats that are JSON, but no layout of boxes."""


@gc_paused()
def open_document(path: str) -> Document:
    kind_of(path, ("JSON",))
    try:
        return Document(path)
    except FileError as error:
        if "valid JSON" not in str(error):
            with open(path, "rb") as file:
                head = file.read(_HEAD_SIZE)
            for name, signature in _OTHER_FORMATS.items():
                if re.search(signature, head):
                    raise FileError(
                        f"holds {name}, not a known layout of boxes; export them as COCO"
                    ) from None
        raise


def read_listed_images(path: str) -> list[dict[str, Raw]]:
    """The fields of a COCO dataset's "images". It need have no annotations."""
    kind_of(path, ("JSON",))
    values = Source(read_json_text(path)).values
    return listed_in(fields_of(values[0])) if len(values) == 1 and is_object(values[0]) else []


@gc_paused()
def read_detections(
    path: str,
    warn: Warn,
    *,
    box_format: BoxFormat | None = None,
    group_by: str | None = None,
    class_key: str | None = None,
    by_class: bool = True,
    scored: bool = True,
    other_keys: Sequence[str] = (),
) -> Detections:
    """`box_format` overrides the layout's. `group_by` splits images further, and `class_key` names classes.

    Without `scored`, ground truth is read too, and only lists and ids tell images apart. `other_keys` are
    read into the result's `columns`.
    """
    document = open_document(path)
    layout = document.layout or LAYOUTS[0]
    filtered, whole = sort_other_lists(document.tables, warn)
    keys = [IMAGE_KEY, *MODE_KEYS, *other_keys]
    others = possible_group_keys(document, filtered, layout) if scored else []
    if scored:
        keys += [*layout.score, *layout.classes, *filter(None, (group_by, class_key))]
    columns = Columns(document.tables, [*keys, *others], layout, as_labels=not scored)

    score_key = _score_key(layout, columns) if scored else layout.score[0]
    boxes, stated_format, other_formats = read_corners(document, columns, layout, box_format)
    facts = [" and ".join([stated_format, *other_formats])] if len(layout.box) < 8 else []
    if scored:
        scores = columns.scores(score_key)
        rule = {"group_by": group_by, "class_key": class_key}
        groups = find_groups(document, columns, layout, others, warn, by_class=by_class, **rule)
        facts.append(f"classes by {_listed(groups.class_keys)}" if groups.class_keys else "all one class")
    else:
        scores, ids = np.empty(0), [IMAGE_KEY] if columns.first_present([IMAGE_KEY]) else []
        groups = Groups(combined_codes([columns.tables(), *map(columns.codes, ids)]), None, ids, [], {})
    if groups.image_keys:
        facts.append(f"images by {_listed(groups.image_keys)}")
    check_overruns(document, columns, boxes, groups.images, stated_format, box_format is not None, warn)

    notes = [_describe(document, facts)]
    if document.failures:
        count, first = len(document.failures), document.failures[0]
        notes.append(f"the detector failed on {count:,} of the images, first on {first}")
    if filtered:
        notes.append(f"filtered with the boxes: {quoted_keys(filtered)}")
    if whole:
        notes.append(f"left whole, as not one entry per box: {quoted_keys(whole)}")
    source = document, columns, layout, score_key, set(filtered), other_formats
    return Detections(boxes, scores, groups, stated_format, notes, *source)


def _score_key(layout: BoxLayout, columns: Columns) -> str:
    key = columns.first_present(layout.score)
    if key is None and columns.size:
        reason = "ground truth has none, and " if layout.wrapper else ""
        raise FileError(
            f"has no scores: {columns.locate(0)} has no {quoted(layout.score[0])}, nor has any other; "
            f"{reason}NMS needs a detector's scores"
        )
    return key or layout.score[0]


def _listed(keys: Sequence[str]) -> str:
    return " and ".join(map(quoted, keys))


def _describe(document: Document, facts: Sequence[str]) -> str:
    if document.layout is None:
        return "holds no detections"
    return ", ".join(
        [f"layout: {document.layout.name}{' in JSON Lines' if document.is_lines else ''}", *facts]
    )
