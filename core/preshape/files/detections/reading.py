"""Read a detection file into arrays, keeping what is needed to write any of its boxes back."""

import contextlib
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.files.detections.columns import Columns
from preshape.files.detections.document import Document
from preshape.files.detections.layouts import IMAGE_KEY, LAYOUTS, LIKELY_IMAGE_KEYS, BoxFormat, Layout
from preshape.files.detections.parallel import sort_other_lists
from preshape.files.detections.tables import MISSING, RecordList, Table
from preshape.files.detections.verbatim import quoted, quoted_keys, undisguised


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
    _other_arrays: Sequence[str] = field(repr=False)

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


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed JSON holds no cycles, and looking for them would take a fifth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def read_detections(
    path: str,
    warn: Callable[[str], None],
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

    filtered, whole = sort_other_lists(document.tables)
    notes = [_describe(document, box_format, class_key, image_keys)]
    if filtered:
        notes.append(f"filtered with the boxes: {quoted_keys(filtered)}")
    if whole:
        notes.append(f"left whole, as not one entry per box: {quoted_keys(whole)}")
    return Detections(
        boxes, scores, images, classes, box_format, notes, document, columns, layout, score_key, filtered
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
    columns: Columns, images: NDArray[np.int64], keys: Sequence[str], warn: Callable[[str], None]
) -> None:
    for key in keys:
        with contextlib.suppress(FileError):  # the key is no id after all
            if _combined([images, columns.codes(key)]).max() > images.max():
                warn(f"boxes that differ in {quoted(key)} count as one image; `group_by={key}` parts them")
                return


def _describe(document: Document, box_format: str, class_key: str | None, image_keys: Sequence[str]) -> str:
    if document.layout is None:
        return "holds no detections"
    parts = [f"layout: {document.layout.name}{' in JSON Lines' if document.is_lines else ''}", box_format]
    parts.append("all one class" if class_key is None else f"classes by {quoted(class_key)}")
    if image_keys:
        parts.append(f"images by {' and '.join(map(quoted, image_keys))}")
    return ", ".join(parts)


def _as_text(value: object) -> str:
    value = undisguised(value)
    if value is MISSING or value is None:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
