"""A detection file's boxes as arrays, with what is needed to write any of them back."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.detections.columns import Columns
from preshape.io.detections.document import Document, Replacement
from preshape.io.detections.formats import BoxFormat, from_corners, rounded
from preshape.io.detections.grouping import Groups
from preshape.io.detections.images import stated_names
from preshape.io.detections.layouts import FILE_NAME_KEYS, IMAGE_KEY, BoxLayout
from preshape.io.detections.nesting import Key
from preshape.io.detections.tables import MISSING, Changes, RecordList, Table
from preshape.io.detections.verbatim import with_non_finite
from preshape.io.json_text import gc_paused


@dataclass
class Detections:
    """Every box of a file, in the file's order. An index counts through all of them."""

    boxes: NDArray[np.float64]
    """(N, 4): x1, y1, x2, y2. Of an oriented box, its bounds."""
    scores: NDArray[np.float64]
    """Empty where they were not asked for."""
    groups: Groups
    box_format: BoxFormat
    notes: list[str]
    document: Document = field(repr=False)
    columns: Columns = field(repr=False)
    layout: BoxLayout = field(repr=False)
    score_key: str = field(repr=False)
    other_arrays: Collection[Key] = field(repr=False)
    """The parallel arrays that the layout does not name, but that have an entry per box."""
    other_formats: Mapping[BoxFormat, NDArray[np.bool_]] = field(repr=False)
    """The boxes that state a format other than `box_format`."""

    @property
    def oriented(self) -> NDArray[np.float64] | None:
        """(N, 4, 2): the corners, in a layout of oriented boxes."""
        return self.columns.boxes.reshape(-1, 4, 2) if len(self.layout.box) == 8 else None

    def locate(self, index: int) -> str:
        """A box's place in the file, for a message."""
        return self.columns.locate(index)

    def labels(self, indices: Sequence[int]) -> list[str]:
        """What to call these boxes' classes: their names where the file has them."""
        keys = (*self.layout.names, *self.groups.class_keys, *self.layout.classes)
        columns = Columns(self.document.tables, keys)
        if (key := columns.first_present(keys)) is None:
            return [""] * len(indices)
        names, values = self._listed("categories", "name"), columns.values(key)
        if isinstance(megadetector_names := self.document.field("detection_categories"), dict):
            names = {number: as_text(name) for number, name in megadetector_names.items()}
        return [names.get(text := as_text(values[index]), text) for index in indices]

    def image_names(self) -> list[list[str]]:
        """For each image, the ids and file names that the file gives it."""
        keys = (IMAGE_KEY, *FILE_NAME_KEYS[:-1], *self.groups.image_keys)
        columns = Columns(self.document.tables, keys)
        files = self._listed("images", "file_name")
        names = []
        for first in np.unique(self.groups.images, return_index=True)[1]:
            texts = [as_text(columns.values(key)[first]) for key in keys]
            texts += map(as_text, stated_names(self.document.holders[columns.table_of(first)]).values())
            names.append([text for text in (files.get(texts[0]), *texts) if text])
        return names

    def box_changes(self, indices: NDArray[Any], corners: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
        """New corners for these boxes, under the file's keys and in its format. Oriented ones have four."""
        if self.oriented is not None:
            return dict(zip(self.layout.box, rounded(corners).reshape(-1, 8).T, strict=True))
        numbers = from_corners(corners, self.box_format)
        for box_format, uses_it in self.other_formats.items():
            numbers = np.where(uses_it[indices, None], from_corners(corners, box_format), numbers)
        keys, numbers = self.layout.box, rounded(numbers)
        return {keys[0]: numbers} if len(keys) == 1 else dict(zip(keys, numbers.T, strict=True))

    def select(self, table: Table, rows: Sequence[int], changes: Changes) -> Any:
        """Some rows of one of its tables, for a `Replacement`."""
        if isinstance(table, RecordList):
            return table.select(rows, changes)
        return table.select(rows, changes, self.other_arrays)

    @gc_paused()
    def encode(self, kept: NDArray[Any], changes: Changes | None, output: str | None) -> bytes:
        """The file with only the `kept` boxes, which come image by image."""
        rows, spans = self.by_table(kept)

        def replace(table: Table) -> list[Replacement]:
            own = {key: column[spans[table]] for key, column in changes.items()} if changes else {}
            return [Replacement(self.select(table, rows[spans[table]], own))]

        return self.document.encode(replace, output)

    def encode_indices(self, kept: NDArray[Any], output: str | None) -> bytes:
        """The positions of the `kept` boxes in the lists that they came from."""
        rows, spans = self.by_table(kept)
        return self.document.encode_lists(lambda table: rows[spans[table]], output)

    def by_table(self, indices: NDArray[Any]) -> tuple[list[int], dict[Table, slice]]:
        """For boxes that come table by table: the row of each in its table, and each table's share."""
        starts = self.columns.starts
        owners = np.searchsorted(starts, indices, side="right") - 1
        bounds = itertools.pairwise(np.searchsorted(owners, np.arange(len(starts))).tolist())
        spans = dict(zip(self.document.tables, itertools.starmap(slice, bounds), strict=True))
        return (indices - starts[owners]).tolist(), spans

    def _listed(self, section: str, key: str) -> dict[str, str]:
        """From id to `key`, for a list such as a COCO dataset's "categories"."""
        entries = self.document.field(section)
        return {
            as_text(entry["id"]): as_text(entry[key])
            for entry in (entries if isinstance(entries, list) else ())
            if isinstance(entry, dict) and "id" in entry and key in entry
        }


def sparse_column(size: int, positions: NDArray[Any], values: Iterable[object]) -> list[Any]:
    """A column of `Changes` with new values for only some of the boxes."""
    column: list[Any] = [MISSING] * size
    for position, value in zip(positions.tolist(), values, strict=True):
        column[position] = value
    return column


def as_text(value: object) -> str:
    """An id or a class, such that 7 and 7.0 are one."""
    value = with_non_finite(value)
    if value is MISSING or value is None:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
