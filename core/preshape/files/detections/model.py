"""A detection file's boxes as arrays, with what is needed to write any of them back."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.files.detections.columns import Columns
from preshape.files.detections.document import Document
from preshape.files.detections.layouts import IMAGE_KEY, LIKELY_IMAGE_KEYS, BoxFormat, Layout
from preshape.files.detections.nesting import Key
from preshape.files.detections.tables import MISSING, RecordList, Table
from preshape.files.detections.verbatim import collector_paused, undisguised


@dataclass
class Detections:
    """Every box of a file, in the file's order. An index counts through all of them."""

    boxes: NDArray[np.float64]
    """(N, 4): x1, y1, x2, y2."""
    scores: NDArray[np.float64]
    images: NDArray[np.int64]
    """Numbered from 0 in order of first appearance."""
    classes: NDArray[np.int64] | None
    """Numbered likewise. None where the file has none, or they were not asked for."""
    box_format: BoxFormat
    notes: list[str]
    _document: Document = field(repr=False)
    _columns: Columns = field(repr=False)
    _layout: Layout = field(repr=False)
    _score_key: str = field(repr=False)
    _other_arrays: Collection[Key] = field(repr=False)

    def locate(self, index: int) -> str:
        """A box's place in the file, for a message."""
        return self._columns.locate(index)

    def labels(self, indices: Sequence[int]) -> list[str]:
        """What to call these boxes' classes: their names where the file has them."""
        keys = (*self._layout.names, *self._layout.classes)
        columns = Columns(self._document.tables, keys)
        if (key := columns.first_present(keys)) is None:
            return [""] * len(indices)
        names, values = self._listed("categories", "name"), columns.values(key)
        return [names.get(text := _as_text(values[index]), text) for index in indices]

    def image_names(self) -> list[list[str]]:
        """For each image, the ids and file names that the file gives it."""
        keys = (IMAGE_KEY, *LIKELY_IMAGE_KEYS)
        columns = Columns(self._document.tables, keys)
        files = self._listed("images", "file_name")
        names = []
        for first in np.unique(self.images, return_index=True)[1]:
            texts = [_as_text(columns.values(key)[first]) for key in keys]
            names.append([text for text in (files.get(texts[0]), *texts) if text])
        return names

    @collector_paused()
    def encode(self, kept: NDArray[Any], scores: NDArray[Any] | None, output: str | None) -> bytes:
        """The file with only the `kept` boxes, which come image by image; `scores` are their new scores."""
        rows = self._rows_by_table(kept)
        new_scores: dict[Table, dict[int, Raw]] = {table: {} for table in rows}
        if scores is not None:
            with np.errstate(over="ignore"):
                changed = scores != self.scores[kept].astype(scores.dtype)
            texts = iter(scores[changed].astype("S").tolist())
            for table, changed_rows in self._rows_by_table(kept[changed]).items():
                new_scores[table] = {row: Raw(next(texts)) for row in changed_rows}

        def select(table: Table) -> object:
            if isinstance(table, RecordList):
                return table.select(rows[table], self._score_key, new_scores[table])
            return table.select(rows[table], self._score_key, new_scores[table], self._other_arrays)

        return self._document.encode(select, output)

    def encode_indices(self, kept: NDArray[Any], output: str | None) -> bytes:
        """The positions of the `kept` boxes in the lists that they came from."""
        return self._document.encode_lists(self._rows_by_table(kept).__getitem__, output)

    def _rows_by_table(self, kept: NDArray[Any]) -> dict[Table, list[int]]:
        starts, tables = self._columns.starts, self._document.tables
        owners = np.searchsorted(starts, kept, side="right") - 1
        rows = (kept - starts[owners]).tolist()
        bounds = itertools.pairwise(np.searchsorted(owners, np.arange(len(starts))).tolist())
        return {table: rows[start:stop] for table, (start, stop) in zip(tables, bounds, strict=True)}

    def _listed(self, section: str, key: str) -> dict[str, str]:
        """From id to `key`, for a list such as a COCO dataset's "categories"."""
        entries = self._document.field(section)
        return {
            _as_text(entry["id"]): _as_text(entry[key])
            for entry in (entries if isinstance(entries, list) else ())
            if isinstance(entry, dict) and "id" in entry and key in entry
        }


def _as_text(value: object) -> str:
    value = undisguised(value)
    if value is MISSING or value is None:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
