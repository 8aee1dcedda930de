"""The outlines and keypoints of a detection file's boxes."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from preshape.errors import FileError, Warn
from preshape.io.detections import Detections
from preshape.io.detections.layouts import MODE_KEYS
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import quoted

Shape = TypeVar("Shape")

AREA_KEY = "area"
_GEOMETRIC = re.compile(
    r"mask|point|polygon|segm|landmark|contour|cent(er|re|roid)|box|obb|xy|(image|img)_(width|height|size)"
)
_NOT_COORDINATES = re.compile(r"(score|conf|confidence|count|name|label|id|path|file)s?$|^num_")


@dataclass(frozen=True)
class ShapeColumn(Generic[Shape]):
    key: str
    values: list[Any]
    """As the file has them."""
    shapes: list[Shape | None]


def read_shapes(
    found: Detections, readers: Mapping[str, Callable[[Any], Shape | None]], only: Iterable[int] | None = None
) -> ShapeColumn[Shape] | None:
    """The shapes under the first key that has any, of all boxes or `only` some.

    COCO defines its keys, so a bad value there is an error. Elsewhere the key may mean something else.
    """
    indices = range(len(found.boxes)) if only is None else list(only)
    for key, read in readers.items():
        if not has_column(found, key):
            continue
        values = found.columns.values(key)
        shapes: list[Shape | None] = [None] * len(values)
        try:
            for index in indices:
                if values[index] is not MISSING:
                    shapes[index] = read(values[index])
        except ValueError as error:
            if found.layout.is_coco and key == next(iter(readers)):
                where = f"{found.locate(index)} has {quoted(key)}: {quoted(values[index])}"
                raise FileError(f"{where}, but {error}") from None
        else:
            if any(shapes):
                return ShapeColumn(key, values, shapes)
    return None


def has_column(found: Detections, key: str) -> bool:
    """Whether the key was read, and has a value for each box and not one for a whole image."""
    return bool(found.columns.first_present([key])) and (
        not found.layout.parallel or key in found.other_arrays
    )


def warn_of_other_geometry(found: Detections, handled: Collection[str], warn: Warn) -> None:
    """Fields that are not understood are kept, and some of them will no longer fit their boxes."""
    own = {key.partition(".")[0] for key in (*found.layout.box, *MODE_KEYS, *handled)}
    keys = sorted(map(str, found.other_arrays)) if found.layout.parallel else found.document.first_keys
    for key in dict.fromkeys(key.partition(".")[0] for key in keys):
        if key in own or not _GEOMETRIC.search(key.lower()) or _NOT_COORDINATES.search(key.lower()):
            continue
        is_known_empty = found.columns.first_present([key]) and not any(found.columns.values(key))
        if not is_known_empty:
            warn(f"{quoted(key)} is kept as it is, so if it holds coordinates they no longer fit the boxes")
