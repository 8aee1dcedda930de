"""Read a detection file: settle what its keys mean, and say so."""

import contextlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections.columns import Columns, combined_codes
from preshape.io.detections.corners import read_corners, warn_of_overruns
from preshape.io.detections.document import Document
from preshape.io.detections.formats import BoxFormat
from preshape.io.detections.layouts import (
    CLASS_WORDS,
    IMAGE_KEY,
    LAYOUTS,
    LIKELY_IMAGE_KEYS,
    MODE_KEYS,
    Layout,
)
from preshape.io.detections.model import Detections
from preshape.io.detections.parallel import sort_other_lists
from preshape.io.detections.verbatim import gc_paused, quoted, quoted_keys
from preshape.io.kinds import kind_of


@gc_paused()
def read_detections(
    path: str,
    warn: Warn,
    *,
    box_format: BoxFormat | None = None,
    group_by: str | None = None,
    by_class: bool = True,
    scored: bool = True,
    other_keys: Sequence[str] = (),
) -> Detections:
    """`box_format` overrides the layout's. `group_by` is a key that splits images further.

    Without `scored`, ground truth is read too. `other_keys` are read into the result's `columns`.
    """
    kind_of(path, ("JSON",))
    document = Document(path)
    layout = document.layout or LAYOUTS[0]
    suspects = []
    if scored and not group_by and not layout.parallel:
        suspects = [key for key in LIKELY_IMAGE_KEYS if key in document.first_keys]
    class_keys = layout.classes if by_class else ()
    keys = [*(layout.score if scored else ()), *class_keys, *suspects, IMAGE_KEY, *MODE_KEYS, *other_keys]
    keys += [key for key in (group_by, layout.frame) if key is not None]
    columns = Columns(document.tables, keys, layout)

    score_key = _score_key(layout, columns) if scored else layout.score[0]
    boxes, box_format, other_formats = read_corners(document, columns, layout, box_format, warn)
    scores = columns.scores(score_key) if scored else np.empty(0)
    class_key = columns.first_present(class_keys)
    classes = (
        None
        if class_key is None
        else columns.codes(class_key, f"{option('class_agnostic', True)} ignores classes")
    )
    image_keys = [IMAGE_KEY] if columns.first_present([IMAGE_KEY]) and group_by != IMAGE_KEY else []
    images = combined_codes([columns.tables(), *map(columns.codes, image_keys)])
    warn_of_overruns(document, columns, boxes, images, box_format, warn)
    if layout.frame not in (None, group_by) and columns.first_present([frame := str(layout.frame)]):
        images = combined_codes([images, columns.codes(frame, optional=True)])
        image_keys.append(frame)
    # A key that stands beside each list of boxes has nothing left to split.
    if group_by is not None and (group_by not in document.wrapper_keys or columns.first_present([group_by])):
        images = combined_codes(
            [images, columns.codes(group_by, f"{option('group_by')} needs it in every record")]
        )
        image_keys.append(group_by)
    _warn_of_mixed_images(columns, images, suspects, warn)
    for key in filter(None, (class_key, *image_keys)):
        if pair := columns.near_duplicates(key):
            warn(f"{quoted(key)} has both {' and '.join(map(quoted, pair))}, whose boxes never interact")

    filtered, whole = sort_other_lists(document.tables, warn)
    if by_class and class_key is None:
        _warn_of_unread_classes([*document.first_keys, *map(str, filtered)], layout, warn)
    formats = " and ".join([box_format, *other_formats])
    classes_by = "all one class" if class_key is None else f"classes by {quoted(class_key)}"
    notes = [_describe(document, [formats, classes_by] if scored else [formats], image_keys)]
    if document.failures:
        count, first = len(document.failures), document.failures[0]
        notes.append(f"the detector failed on {count:,} of the images, first on {first}")
    if filtered:
        notes.append(f"filtered with the boxes: {quoted_keys(filtered)}")
    if whole:
        notes.append(f"left whole, as not one entry per box: {quoted_keys(whole)}")
    source = document, columns, layout, score_key, set(filtered), other_formats
    return Detections(boxes, scores, images, classes, box_format, notes, *source)


def _score_key(layout: Layout, columns: Columns) -> str:
    key = columns.first_present(layout.score)
    if key is None and columns.size:
        reason = "ground truth has none, and " if layout.wrapper else ""
        raise FileError(
            f"has no scores: {columns.locate(0)} has no {quoted(layout.score[0])}, nor has any other; "
            f"{reason}NMS needs a detector's scores"
        )
    return key or layout.score[0]


def _warn_of_mixed_images(
    columns: Columns, images: NDArray[np.int64], keys: Sequence[str], warn: Warn
) -> None:
    for key in keys:
        with contextlib.suppress(FileError):  # the key is no id after all
            if combined_codes([images, columns.codes(key)]).max() > images.max():
                warn(
                    f"boxes that differ in {quoted(key)} count as one image; "
                    f"{option('group_by', key)} separates them"
                )
                return


def _warn_of_unread_classes(keys: Sequence[str], layout: Layout, warn: Warn) -> None:
    if unread := [key for key in keys if any(word in key.lower() for word in CLASS_WORDS)]:
        warn(
            f"{quoted(unread[0])} is not read as the class, so all boxes suppress each other; "
            f"rename it {quoted(layout.classes[0])}, or accept this with {option('class_agnostic', True)}"
        )


def _describe(document: Document, facts: Sequence[str], image_keys: Sequence[str]) -> str:
    if document.layout is None:
        return "holds no detections"
    parts = [f"layout: {document.layout.name}{' in JSON Lines' if document.is_lines else ''}", *facts]
    if image_keys:
        parts.append(f"images by {' and '.join(map(quoted, image_keys))}")
    return ", ".join(parts)
