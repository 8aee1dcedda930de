"""The outlines and keypoints of a detection file's boxes."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from preshape.errors import Warn
from preshape.io.detections import Detections
from preshape.io.detections.columns import Columns
from preshape.io.detections.layouts import GEOMETRIC, MODE_KEYS
from preshape.io.detections.tables import MISSING
from preshape.io.detections.verbatim import quoted

Shape = TypeVar("Shape")

AREA_KEY = "area"
_COCO_KEYS = ("segmentation", "keypoints")
_NOT_COORDINATES = re.compile(r"(score|conf|confidence|count|name|label|id|path|file)s?$|^num_")


@dataclass(frozen=True)
class ShapeColumn(Generic[Shape]):
    key: str
    values: list[Any]
    """As the file has them."""
    shapes: list[Shape | None]


def read_shapes(
    found: Detections,
    readers: Mapping[str, Callable[[Any], Shape | None]],
    faults: dict[int, str],
    only: Iterable[int] | None = None,
) -> Iterator[ShapeColumn[Shape]]:
    """The shapes under each key that has any, of all boxes or `only` some.

    COCO defines its keys, so a bad value there is added to the `faults`, by its box. Elsewhere the key may
    mean something else.
    """
    indices = range(len(found.boxes)) if only is None else list(only)
    for key, read in readers.items():
        if not has_column(found, key):
            continue
        values = found.columns.values(key)
        shapes: list[Shape | None] = [None] * len(values)
        for index in indices:
            try:
                shapes[index] = None if values[index] is MISSING else read(values[index])
            except ValueError as error:
                if not (found.layout.is_coco and key in _COCO_KEYS):
                    break
                faults[index] = (
                    f"{found.locate(index)} has {quoted(key)}: {quoted(values[index])}, but {error}"
                )
        else:
            if any(shapes):
                yield ShapeColumn(key, values, shapes)


def has_column(found: Detections, key: str) -> bool:
    """Whether the key was read, and has a value for each box and not one for a whole image."""
    return bool(found.columns.first_present([key])) and (
        not found.layout.parallel or key in found.other_arrays
    )


def warn_of_other_geometry(found: Detections, handled: Collection[str], warn: Warn) -> None:
    """Fields that are not understood are kept, and some of them will no longer fit their boxes."""
    own = {key.partition(".")[0] for key in (*found.layout.box, *MODE_KEYS, *handled)}
    keys = sorted(found.other_arrays, key=str) if found.layout.parallel else found.document.record_keys
    suspects = [
        key
        for key in keys
        if key not in own and GEOMETRIC.search(name := str(key).lower()) and not _NOT_COORDINATES.search(name)
    ]
    is_read = all(found.columns.first_present([key]) for key in suspects)
    columns = found.columns if is_read else Columns(found.document.tables, suspects)
    for key in suspects:
        if any(map(_holds_something, columns.values(key))):
            warn(f"{quoted(str(key))} is kept as it is, so if it holds coordinates they no longer fit")


def _holds_something(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_holds_something, value.values() if isinstance(value, dict) else value))
    return bool(value) and value is not True
