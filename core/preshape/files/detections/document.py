"""Find the tables of boxes in a file, however they are wrapped, and put the file together around new ones."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from preshape.errors import FileError
from preshape.files.detections.layouts import WRAPPER_KEYS, Layout, has_score, recognise
from preshape.files.detections.nesting import Key, folded, unfolded
from preshape.files.detections.tables import ParallelArrays, Place, RecordList, Table
from preshape.files.detections.verbatim import (
    Source,
    fields_of,
    is_list,
    is_object,
    items_of,
    parse,
    quoted,
    quoted_keys,
)
from preshape.files.json_text import read_json_text
from preshape.paths import extension_of

LINE_EXTENSIONS = ("jsonl", "ndjson")
_DEEPEST = 4
_IMAGE_AXIS = re.compile(rb"\[(?:\s*\[\s*\]\s*,)*+\s*\[\s*[\[\]]")
"""Matches boxes that have one: past any images with no boxes, a list that does not open with a number."""


@dataclass
class _Wrapper:
    fields: dict[str, Raw]
    key: str
    inside: "_Node"


@dataclass
class _Batch:
    """Parallel arrays with an image axis in front."""

    fields: dict[Key, Raw]
    split_keys: Collection[Key]
    images: list[ParallelArrays]


_Node = Table | _Wrapper | _Batch | list["_Node"]


class Document:
    """JSON Lines is read as the list of its lines, so it needs no layouts of its own."""

    def __init__(self, path: str) -> None:
        self._source = Source(read_json_text(path))
        self._extension = extension_of(path)
        self.tables: list[Table] = []
        self.layout: Layout | None = None
        """None while every list is empty."""
        self.first_keys: Collection[str] = ()
        """Those of the first record, if the file has records."""
        self.wrapper_keys: set[str] = set()
        """Those of the objects that hold the tables."""
        values = self._source.values
        if not values and self._extension not in LINE_EXTENSIONS:
            raise FileError("is empty; a file with no detections holds []")
        self.is_lines = len(values) != 1 or self._extension in LINE_EXTENSIONS or _is_whole_record(values[0])
        top = Place(self._source, self.is_lines)
        self._root = self._find_in_list(values, top) if self.is_lines else self._find(values[0], top)

    def field(self, key: str) -> object:
        """A parsed field from beside the detections, such as COCO's "categories"; None if there is none."""
        present = isinstance(self._root, _Wrapper) and self._root.fields.get(key)
        return parse(present) if present else None

    def encode(self, replace: Callable[[Table], object], output: str | None) -> bytes:
        """The file, with each table replaced."""
        value = _rebuild(self._root, replace)
        as_lines = self._writes_lines(output)
        return self._source.encode(value if as_lines and isinstance(value, list) else [value])

    def encode_lists(self, replace: Callable[[Table], object], output: str | None) -> bytes:
        """One value for each table, nested as the tables are, with nothing around them."""
        value = _outline(self._root, replace)
        as_lines = self._writes_lines(output) and isinstance(self._root, list)
        return self._source.encode(value if as_lines and isinstance(value, list) else [value])

    def _writes_lines(self, output: str | None) -> bool:
        if output is None or extension_of(output) == self._extension:
            return self.is_lines
        return extension_of(output) in LINE_EXTENSIONS

    def _find(self, raw: Raw, place: Place) -> _Node:
        if len(place.steps) > _DEEPEST:
            raise FileError("is in no known layout: it has no boxes within the first levels of its lists")
        if is_list(raw):
            return self._find_in_list(items_of(raw), place)
        if not is_object(raw):
            raise FileError(f"{place} is {quoted(parse(raw))}, not a list or an object of detections")
        fields = fields_of(raw)
        if layout := recognise(fields, parallel=True):
            return self._find_in_arrays(unfolded(fields), self._agree(layout, place), place)
        match _wrapper_keys(fields):
            case [key]:
                self.wrapper_keys.update(fields)
                return _Wrapper(fields, key, self._find(fields[key], place / key))
            case [first, second, *_]:
                raise FileError(f"{place} has both {quoted(first)} and {quoted(second)}; keep only one")
        raise _unknown_layout(str(place), fields)

    def _find_in_list(self, items: list[Raw], place: Place) -> _Node:
        if items and _holds_tables(items[0]):
            return [self._find(item, place / position) for position, item in enumerate(items)]
        if items and (self.layout is None or self.layout.parallel):
            if not is_object(items[0]):
                raise FileError(
                    f"is in no known layout: {place.record(0)} is {quoted(parse(items[0]))}, "
                    'not an object; the plainest layout is {"boxes": [[x1, y1, x2, y2]], "scores": [0.9]}'
                )
            keys = self.first_keys = _record_keys(fields_of(items[0]))
            wrapper = next((step for step in reversed(place.steps) if isinstance(step, str)), None)
            if not (layout := recognise(keys, parallel=False, wrapper=wrapper)):
                raise _unknown_layout(place.record(0), keys)
            self._agree(layout, place)
        self.tables.append(table := RecordList(place, items))
        return table

    def _find_in_arrays(self, fields: dict[Key, Raw], layout: Layout, place: Place) -> _Node:
        whole = fields[layout.box[0]]
        if not _IMAGE_AXIS.match(whole):
            self.tables.append(table := ParallelArrays(place, fields, layout))
            return table
        count = len(items_of(whole))
        lists = {key: items_of(value) for key, value in fields.items() if is_list(value)}
        split = {key: items for key, items in lists.items() if len(items) == count}
        for key in (*layout.score, layout.class_key(fields), layout.count):
            if key in lists and key not in split:
                raise FileError(
                    f"{place} has boxes for {count:,} images, and {quoted(key)} for {len(lists[key]):,}"
                )
        shared = {key: value for key, value in fields.items() if key not in lists}
        if count > 1 and layout.count in shared:
            raise FileError(f"{place} has boxes for {count:,} images, and one {quoted(layout.count)}")
        own = (unfolded({key: items[image] for key, items in split.items()}) for image in range(count))
        images = [ParallelArrays(place / image, shared | each, layout) for image, each in enumerate(own)]
        self.tables += images
        return _Batch(fields, split.keys(), images)

    def _agree(self, layout: Layout, place: Place) -> Layout:
        if self.layout is not None and self.layout is not layout:
            raise FileError(f"mixes layouts: {place} is {layout.name}, after {self.layout.name}")
        self.layout = layout
        return layout


def _record_keys(fields: dict[str, Raw]) -> list[str]:
    """A record's keys, those of an object inside it spelled as "box.x1"."""
    keys = []
    for key, value in fields.items():
        keys += [f"{key}.{inner}" for inner in fields_of(value)] if is_object(value) else [key]
    return keys


def _wrapper_keys(fields: dict[str, Raw]) -> list[str]:
    return [key for key in WRAPPER_KEYS if key in fields and (is_list(fields[key]) or is_object(fields[key]))]


def _is_whole_record(raw: Raw) -> bool:
    if not is_object(raw):
        return False
    fields = fields_of(raw)
    if has_score(recognise(fields, parallel=True), fields):
        return False
    keys = _record_keys(fields)
    return has_score(recognise(keys, parallel=False), keys)


def _holds_tables(raw: Raw) -> bool:
    """Whether a list's item is an image with its own boxes, rather than one box."""
    if not is_object(raw):
        return is_list(raw) and all(is_list(item) or is_object(item) for item in items_of(raw)[:1])
    fields = fields_of(raw)
    return not _is_whole_record(raw) and bool(recognise(fields, parallel=True) or _wrapper_keys(fields))


def _unknown_layout(subject: str, keys: Collection[str]) -> FileError:
    known = 'a known layout, such as "boxes", "box" or "bbox"'
    return FileError(f"{subject} has no box in {known}; its keys are {quoted_keys(keys)}")


def _rebuild(node: _Node, replace: Callable[[Table], Any]) -> object:
    if isinstance(node, list):
        return [_rebuild(each, replace) for each in node]
    if isinstance(node, _Wrapper):
        return node.fields | {node.key: _rebuild(node.inside, replace)}
    if isinstance(node, _Batch):
        images = [folded(replace(image), but=node.fields) for image in node.images]
        joined = {key: [image[key] for image in images] for key in node.split_keys}
        return folded({key: images[0].get(key, value) for key, value in node.fields.items()} | joined)
    return folded(replace(node)) if isinstance(node, ParallelArrays) else replace(node)


def _outline(node: _Node, replace: Callable[[Table], object]) -> object:
    if isinstance(node, _Wrapper):
        return _outline(node.inside, replace)
    if isinstance(node, list | _Batch):
        return [_outline(each, replace) for each in (node if isinstance(node, list) else node.images)]
    return replace(node)
