"""Read a detection file: settle what its keys mean, and say so."""

import contextlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.files.detections.columns import Columns
from preshape.files.detections.document import Document
from preshape.files.detections.layouts import (
    CLASS_WORDS,
    IMAGE_KEY,
    LAYOUTS,
    LIKELY_IMAGE_KEYS,
    BoxFormat,
    Layout,
)
from preshape.files.detections.model import Detections
from preshape.files.detections.parallel import sort_other_lists
from preshape.files.detections.verbatim import collector_paused, quoted, quoted_keys


@collector_paused()
def read_detections(
    path: str,
    warn: Warn,
    *,
    box_format: BoxFormat | None = None,
    group_by: str | None = None,
    by_class: bool = True,
) -> Detections:
    """`box_format` overrides the layout's. `group_by` is a key that splits images further."""
    document = Document(path)
    layout = document.layout or LAYOUTS[0]
    suspects = (
        [] if group_by or layout.parallel else [k for k in LIKELY_IMAGE_KEYS if k in document.first_keys]
    )
    class_keys = layout.classes if by_class else ()
    keys = [*layout.score, *class_keys, *suspects, IMAGE_KEY, *([] if group_by is None else [group_by])]
    columns = Columns(document.tables, keys, layout)

    score_key = _score_key(layout, columns)
    box_format = _box_format(layout, box_format)
    boxes = _as_corners(columns.boxes, box_format)
    scores = columns.scores(score_key)
    class_key = columns.first_present(class_keys)
    classes = None if class_key is None else columns.codes(class_key, "`class_agnostic=True` ignores classes")
    image_keys = [IMAGE_KEY] if columns.first_present([IMAGE_KEY]) and group_by != IMAGE_KEY else []
    images = _combined([columns.tables(), *map(columns.codes, image_keys)])
    # A key that stands beside each list of boxes has nothing left to split.
    if group_by is not None and (group_by not in document.wrapper_keys or columns.first_present([group_by])):
        images = _combined([images, columns.codes(group_by, "`group_by` needs it in every record")])
        image_keys.append(group_by)
    _warn_of_mixed_images(columns, images, suspects, warn)
    for key in filter(None, (class_key, *image_keys)):
        if pair := columns.look_alikes(key):
            warn(f"{quoted(key)} has both {' and '.join(map(quoted, pair))}, whose boxes never interact")

    filtered, whole = sort_other_lists(document.tables, warn)
    if by_class and class_key is None:
        _warn_of_unread_classes([*document.first_keys, *map(str, filtered)], layout, warn)
    notes = [_describe(document, box_format, class_key, image_keys)]
    if filtered:
        notes.append(f"filtered with the boxes: {quoted_keys(filtered)}")
    if whole:
        notes.append(f"left whole, as not one entry per box: {quoted_keys(whole)}")
    return Detections(
        boxes, scores, images, classes, box_format, notes, document, columns, layout, score_key, set(filtered)
    )


def _score_key(layout: Layout, columns: Columns) -> str:
    key = columns.first_present(layout.score)
    if key is None and columns.size:
        reason = "ground truth has none, and " if layout.wrapper else ""
        raise FileError(
            f"has no scores: {columns.locate(0)} has no {quoted(layout.score[0])}, nor has any other; "
            f"{reason}NMS needs a detector's scores"
        )
    return key or layout.score[0]


def _box_format(layout: Layout, given: BoxFormat | None) -> BoxFormat:
    choices = ", ".join(layout.formats)
    if (chosen := given or layout.box_format) is None:
        raise FileError(
            f"the keys of record 0 do not say how to read {quoted_keys(layout.box)}; "
            f"give `box_format`, one of {choices}"
        )
    if chosen not in layout.formats:
        raise FileError(f"`box_format={chosen}` contradicts the keys {quoted_keys(layout.box)} ({choices})")
    return chosen


def _as_corners(boxes: NDArray[np.float64], box_format: BoxFormat) -> NDArray[np.float64]:
    first, second = boxes[:, :2], boxes[:, 2:]
    with np.errstate(over="ignore"):
        match box_format:
            case "xyxy":
                return boxes
            case "yxyx":
                return boxes[:, [1, 0, 3, 2]]
            case "xywh":
                return np.hstack([first, first + second])
            case "cxcywh":
                return np.hstack([first - second / 2, first + second / 2])


def _combined(codes: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """One number for each combination, again from 0 in order of first appearance."""
    combined = codes[0]
    for other in codes[1:]:
        if not combined.any():
            combined = other
        elif other.any():
            pairs = combined * (other.max() + 1) + other
            _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
            combined = np.argsort(np.argsort(firsts))[inverse]
    return combined


def _warn_of_mixed_images(
    columns: Columns, images: NDArray[np.int64], keys: Sequence[str], warn: Warn
) -> None:
    for key in keys:
        with contextlib.suppress(FileError):  # the key is no id after all
            if _combined([images, columns.codes(key)]).max() > images.max():
                warn(f"boxes that differ in {quoted(key)} count as one image; `group_by={key}` parts them")
                return


def _warn_of_unread_classes(keys: Sequence[str], layout: Layout, warn: Warn) -> None:
    if unread := [key for key in keys if any(word in key.lower() for word in CLASS_WORDS)]:
        warn(
            f"{quoted(unread[0])} is not read as the class, so all boxes suppress each other; "
            f"rename it {quoted(layout.classes[0])}, or accept this with `class_agnostic=True`"
        )


def _describe(document: Document, box_format: str, class_key: str | None, image_keys: Sequence[str]) -> str:
    if document.layout is None:
        return "holds no detections"
    parts = [f"layout: {document.layout.name}{' in JSON Lines' if document.is_lines else ''}", box_format]
    parts.append("all one class" if class_key is None else f"classes by {quoted(class_key)}")
    if image_keys:
        parts.append(f"images by {' and '.join(map(quoted, image_keys))}")
    return ", ".join(parts)
