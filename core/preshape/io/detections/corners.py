"""From a file's numbers to corners: settle their format, and check it against the pictures' stated sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections.columns import ROTATED, Columns
from preshape.io.detections.document import Document
from preshape.io.detections.formats import BoxFormat, to_corners
from preshape.io.detections.images import StatedSize, stated_size, value_at
from preshape.io.detections.layouts import IMAGE_KEY, MODE_KEYS, MODES, Layout
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import quoted, quoted_keys

_Formats = dict[BoxFormat, NDArray[np.bool_]]

_USUAL_OVERHANG = 0.05
"""Of a picture's side. Detectors that do not clip their boxes overhang by a little."""


def read_corners(
    document: Document, columns: Columns, layout: Layout, given: BoxFormat | None, warn: Warn
) -> tuple[NDArray[np.float64], BoxFormat, _Formats]:
    """The corners, the file's format, and which boxes state another."""
    stated = _stated_formats(document, columns, layout, given, warn)
    all_state_one = bool(stated) and np.logical_or.reduce(list(stated.values())).all()
    choices = ", ".join(layout.formats)
    if (box_format := next(iter(stated)) if all_state_one else given or layout.box_format) is None:
        raise FileError(
            f"the keys of record 0 do not say how to read {quoted_keys(layout.box)}; "
            f"give {option('box_format')}, one of {choices}"
        )
    if box_format not in layout.formats:
        raise FileError(
            f"{option('box_format', box_format)} contradicts the keys {quoted_keys(layout.box)} ({choices})"
        )
    others = {other: uses_it for other, uses_it in stated.items() if other != box_format}
    corners = to_corners(columns.boxes, box_format)
    for other, uses_it in others.items():
        corners = np.where(uses_it[:, None], to_corners(columns.boxes, other), corners)
    return corners, box_format, others


def _stated_formats(
    document: Document, columns: Columns, layout: Layout, given: BoxFormat | None, warn: Warn
) -> _Formats:
    """For each format that a key such as "bbox_mode" states, the boxes that it is stated of."""
    if key := columns.first_present(MODE_KEYS):
        values, codes = columns.values(key), columns.codes(key, optional=True)
    elif key := next((key for key in MODE_KEYS if key in document.wrapper_keys), None):
        values = []
        for table in document.tables:
            found = (value_at(fields, key) for fields in document.holders[table] if key in fields)
            values += [next(found, MISSING)] * table.size
        codes = np.unique(list(map(str, values)), return_inverse=True)[1]
    else:
        return {}
    formats: _Formats = {}
    for first in np.sort(np.unique(codes, return_index=True)[1]).tolist():
        if (value := values[first]) is MISSING or value is None:
            continue
        subject = f"{columns.locate(first)} has {quoted(key)}: {quoted(value)}"
        if (name := str(value).lower().removeprefix("boxmode.").removesuffix(".0")) not in MODES:
            if given is None:
                warn(
                    f"{subject}, which is no known format; if the boxes are misread, "
                    f"give {option('box_format')}"
                )
            break
        if (box_format := MODES[name]) is None:
            raise FileError(f"{subject}, {ROTATED}")
        if given not in (None, box_format):
            raise FileError(f"{subject}, which is {box_format} and contradicts {option('box_format', given)}")
        if box_format in layout.formats:
            formats[box_format] = formats.get(box_format, False) | (codes == codes[first])
    return formats


def warn_of_overruns(
    document: Document,
    columns: Columns,
    corners: NDArray[np.float64],
    images: NDArray[np.int64],
    box_format: BoxFormat,
    warn: Warn,
) -> None:
    """Corners that are read as a width and a height give themselves away by passing the picture's edge."""
    if (sizes := _sizes_of_boxes(document, columns, images)) is None:
        return
    excess = np.maximum(corners[:, 2:], corners[:, :2]) - sizes
    numbers = columns.boxes
    fits_as_corners = box_format in ("xywh", "cxcywh") and bool(
        (numbers[:, 2:] <= sizes + 1).all() and (numbers[:, :2] <= numbers[:, 2:]).all()
    )
    overruns = (excess > (1 if fits_as_corners else 1 + _USUAL_OVERHANG * sizes)).any(axis=1)
    if overruns.any():
        advice = f"if that is not the file's format, give {option('box_format')}"
        warn(
            f"read as {box_format}, some boxes overrun the stated size of their image, first "
            f"{columns.locate(int(overruns.argmax()))}; "
            + (f"as corners all would fit: try {option('box_format', 'xyxy')}" if fits_as_corners else advice)
        )


def _sizes_of_boxes(document: Document, columns: Columns, images: NDArray[np.int64]) -> NDArray[Any] | None:
    """(N, 2): the width and height of each box's picture, infinite where the file does not say."""
    if listed := document.listed_images():
        by_id = {
            id_: image for image in listed if isinstance(id_ := value_at(image, "id"), int | float | str)
        }
        ids, firsts = columns.values(IMAGE_KEY), np.unique(images, return_index=True)[1].tolist()
        sizes = [stated_size([by_id.get(ids[first], {})]) for first in firsts]
        owners = images
    else:
        sizes = [stated_size(document.holders[table]) for table in document.tables if table.size]
        owners = columns.tables()
    return np.array([_limits(size) for size in sizes])[owners] if any(sizes) else None


def _limits(stated: StatedSize | None) -> tuple[float, float]:
    if stated is None or not min(stated.size) > 0:
        return np.inf, np.inf
    return stated.size[::-1] if stated.is_ordered else (max(stated.size), max(stated.size))
