"""From a file's numbers to corners: settle their format, and check it against the pictures' stated sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections.columns import ROTATED, Columns
from preshape.io.detections.document import Document
from preshape.io.detections.formats import BoxFormat, bounds_of, to_corners
from preshape.io.detections.images import StatedSize, stated_size, value_at
from preshape.io.detections.layouts import CVAT_ANGLE_KEY, IMAGE_KEY, MODE_KEYS, MODES, BoxLayout
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import quoted, quoted_keys

_Formats = dict[BoxFormat, NDArray[np.bool_]]

_FEWEST_FLIPPED = 3
_USUAL_OVERHANG = 0.05
"""Of a picture's side. Detectors that do not clip their boxes overhang by a little."""


def read_corners(
    document: Document, columns: Columns, layout: BoxLayout, given: BoxFormat | None
) -> tuple[NDArray[np.float64], BoxFormat, _Formats]:
    """The corners, the file's format, and which boxes state another."""
    stated = _stated_formats(document, columns, layout, given)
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
    if len(layout.box) == 8:
        return bounds_of(columns.boxes.reshape(-1, 4, 2)), box_format, {}
    others = {other: uses_it for other, uses_it in stated.items() if other != box_format}
    corners = to_corners(columns.boxes, box_format)
    for other, uses_it in others.items():
        corners = np.where(uses_it[:, None], to_corners(columns.boxes, other), corners)
    if given is None and not stated and len(layout.formats) > 1:
        _refuse_sides_read_as_corners(columns.boxes, corners, box_format)
    return corners, box_format, others


def _refuse_sides_read_as_corners(
    numbers: NDArray[Any], corners: NDArray[Any], box_format: BoxFormat
) -> None:
    """A few boxes may have been drawn backwards, but a width read as a corner turns many of them."""
    flipped = np.count_nonzero((corners[:, 2] < corners[:, 0]) | (corners[:, 3] < corners[:, 1]))
    if flipped >= max(_FEWEST_FLIPPED, len(corners) / 4) and (numbers[:, 2:] >= 0).all():
        raise FileError(
            f"read as {box_format}, {flipped:,} of {len(corners):,} boxes have a negative width or height; "
            f"give {option('box_format')}, such as {option('box_format', 'xywh')}"
        )


def _stated_formats(
    document: Document, columns: Columns, layout: BoxLayout, given: BoxFormat | None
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
                raise FileError(f"{subject}, which is no known format; give {option('box_format')}")
            break
        if (box_format := MODES[name]) is None:
            raise FileError(f"{subject}, {ROTATED}")
        if given not in (None, box_format):
            raise FileError(f"{subject}, which is {box_format} and contradicts {option('box_format', given)}")
        if box_format in layout.formats:
            formats[box_format] = formats.get(box_format, False) | (codes == codes[first])
    return formats


def check_overruns(
    document: Document,
    columns: Columns,
    corners: NDArray[np.float64],
    images: NDArray[np.int64],
    box_format: BoxFormat,
    is_given: bool,
    warn: Warn,
) -> None:
    """Corners that are read as a width and a height give themselves away by passing the picture's edge."""
    if (
        is_given
        or columns.boxes.shape[1] > 4
        or (sizes := _sizes_of_boxes(document, columns, images)) is None
    ):
        return
    ends, numbers = np.maximum(corners[:, 2:], corners[:, :2]), columns.boxes
    fits_as_corners = box_format in ("xywh", "cxcywh") and bool(
        (numbers[:, 2:] <= sizes + 1).all() and (numbers[:, :2] <= numbers[:, 2:]).all()
    )
    overruns = far = (ends - sizes > 1 + _USUAL_OVERHANG * sizes).any(axis=1)
    if fits_as_corners:
        overruns = (ends - sizes > 1).any(axis=1)
    else:  # the size may be the one from before an EXIF turn
        overruns = overruns & np.isin(images, images[(ends - sizes[:, ::-1] > 1).any(axis=1)])
    # CVAT's numbers are those of a box before its turn, and need not lie in the picture.
    if overruns.any() and not any(columns.inner_values(CVAT_ANGLE_KEY)):
        advice = f"if that is not the file's format, give {option('box_format')}"
        message = (
            f"read as {box_format}, some boxes overrun the stated size of their image, first "
            f"{columns.locate(int(overruns.argmax()))}; "
            + (f"as corners all would fit: try {option('box_format', 'xyxy')}" if fits_as_corners else advice)
        )
        if fits_as_corners and np.count_nonzero(far) > 1:
            raise FileError(f"{message}, or confirm {option('box_format', box_format)}")
        warn(message)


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
