"""Find the tables of boxes in a file, however they are wrapped, and put the file together around new ones."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from preshape.errors import FileError
from preshape.io.detections.images import Holders, value_at
from preshape.io.detections.layouts import (
    FAILURE_KEYS,
    OTHER_WRAPPER_KEYS,
    WRAPPER_KEYS,
    BoxLayout,
    has_score,
    recognise,
)
from preshape.io.detections.nesting import Key, folded, put, unfolded
from preshape.io.detections.tables import ParallelArrays, Place, RecordList, Table, first_values
from preshape.io.detections.verbatim import (
    Source,
    fields_of,
    is_list,
    is_object,
    items_of,
    parse,
    quoted,
    quoted_keys,
)
from preshape.io.json_text import read_json_text
from preshape.paths import extension_of

LINE_EXTENSIONS = ("jsonl", "ndjson")
_DEEPEST = 4
_IMAGE_AXIS = re.compile(rb"\[(?:\s*\[\s*\]\s*,)*+\s*\[\s*[\[\]]")
"""Matches boxes that have one: past any images with no boxes, a list that does not open with a number."""


class UnknownLayoutError(FileError):
    """Sound JSON that holds no boxes that can be found."""


@dataclass
class Replacement:
    """What takes a table's place. A table that has several is repeated, with the objects that hold it."""

    boxes: Any
    """What the table's `select` gave."""
    changed: Mapping[str, object] = field(default_factory=dict)
    """New values for fields of the objects that hold it."""
    added: Mapping[str, object] = field(default_factory=dict)
    """New fields for the innermost of them."""


@dataclass
class _Wrapper:
    fields: dict[str, Raw]
    key: str | None
    """None for an image that the detector failed on. Its table is empty, and is not written."""
    inside: "_Node"


@dataclass
class _Batch:
    """Parallel arrays with an image axis in front."""

    fields: dict[Key, Raw]
    split_keys: Collection[Key]
    images: list[ParallelArrays]


_Node = Table | _Wrapper | _Batch | list["_Node"]
_Replace = Callable[[Table], Sequence[Replacement]]


class Document:
    """JSON Lines is read as the list of its lines, so it needs no layouts of its own."""

    def __init__(self, path: str) -> None:
        self._source = Source(read_json_text(path))
        self._extension = extension_of(path)
        self.tables: list[Table] = []
        self.holders: dict[Table, Holders] = {}
        self.failures: list[Place] = []
        """The images that the detector failed on."""
        self.layout: BoxLayout | None = None
        """None while every list is empty."""
        self.wrapper_keys: set[str] = set()
        """Those of the objects that hold the tables."""
        values = self._source.values
        if not values and self._extension not in LINE_EXTENSIONS:
            raise FileError("is empty; a file with no detections holds []")
        self.is_lines = len(values) != 1 or self._extension in LINE_EXTENSIONS or _is_whole_record(values[0])
        top = Place(self._source, self.is_lines)
        self._root = self._find_in_list(values, top) if self.is_lines else self._find(values[0], top)

    @functools.cached_property
    def record_keys(self) -> dict[str, Raw]:
        """Those of all records, each with its first value."""
        return first_values(self.tables)

    @property
    def is_one_list(self) -> bool:
        """Whether all its boxes are in one table, which is not an image's entry in a list."""
        node = self._root
        while isinstance(node, _Wrapper):
            node = node.inside
        return isinstance(node, Table)

    def field(self, key: str) -> object:
        """A parsed field from beside the detections, such as COCO's "categories"; None if there is none."""
        return value_at(self._root.fields, key) if isinstance(self._root, _Wrapper) else None

    def listed_images(self) -> list[dict[str, Raw]]:
        """The fields of each of a COCO dataset's "images"."""
        root = self._root
        if not (isinstance(root, _Wrapper) and isinstance(root.inside, RecordList) and root.key != "images"):
            return []
        return listed_in(root.fields)

    def encode(self, replace: _Replace, output: str | None) -> bytes:
        """The file, with each table replaced. If the whole of it is repeated, it becomes a list."""
        versions = [version.boxes for version in _rebuild(self._root, replace)]
        value = versions[0] if len(versions) == 1 else versions
        as_lines = self._writes_lines(output) and isinstance(value, list)
        return self._source.encode(_unpacked(value) if as_lines else [value])

    def encode_lists(self, replace: Callable[[Table], object], output: str | None) -> bytes:
        """One value for each table, nested as the tables are, with nothing around them."""
        value = _outline(self._root, replace)
        as_lines = self._writes_lines(output) and isinstance(self._root, list)
        return self._source.encode(value if as_lines and isinstance(value, list) else [value])

    def _writes_lines(self, output: str | None) -> bool:
        if output is None or extension_of(output) == self._extension:
            return self.is_lines
        return extension_of(output) in LINE_EXTENSIONS

    def _find(self, raw: Raw, place: Place, holders: Holders = ()) -> _Node:
        if len(place.steps) > _DEEPEST:
            raise UnknownLayoutError(
                "is in no known layout: it has no boxes within the first levels of its lists"
            )
        if is_list(raw):
            return self._find_in_list(items_of(raw), place, holders)
        if not is_object(raw):
            raise UnknownLayoutError(
                f"{place} is {quoted(parse(raw))}, not a list or an object of detections"
            )
        fields = fields_of(raw)
        if layout := recognise(fields, parallel=True):
            return self._find_in_arrays(unfolded(fields), self._agree(layout, place), place, holders)
        match _wrapper_keys(fields):
            case [key]:
                self.wrapper_keys.update(fields)
                return _Wrapper(fields, key, self._find(fields[key], place / key, (fields, *holders)))
            case [first, second, *_]:
                raise FileError(f"{place} has both {quoted(first)} and {quoted(second)}; keep only one")
        if place.steps and _is_failure(fields):
            self.failures.append(place)
            return _Wrapper(fields, None, self._find_in_list([], place, (fields, *holders)))
        raise _unknown_layout(str(place), fields)

    def _find_in_list(self, items: list[Raw], place: Place, holders: Holders = ()) -> _Node:
        if items and _holds_tables(items[0]):
            return [self._find(item, place / position) for position, item in enumerate(items)]
        if items and (self.layout is None or self.layout.parallel):
            if not is_object(items[0]):
                raise UnknownLayoutError(
                    f"is in no known layout: {place.record(0)} is {quoted(parse(items[0]))}, "
                    'not an object; the plainest layout is {"boxes": [[x1, y1, x2, y2]], "scores": [0.9]}'
                )
            keys = _record_keys(fields_of(items[0]))
            wrapper = next((step for step in reversed(place.steps) if isinstance(step, str)), None)
            beside = holders[0] if holders else ()
            if not (layout := recognise(keys, parallel=False, wrapper=wrapper, beside=beside)):
                raise _unknown_layout(place.record(0), keys)
            self._agree(layout, place)
        return self._add(RecordList(place, items), holders)

    def _find_in_arrays(
        self, fields: dict[Key, Raw], layout: BoxLayout, place: Place, holders: Holders
    ) -> _Node:
        whole = fields[layout.box[0]]
        if not _IMAGE_AXIS.match(whole):
            return self._add(ParallelArrays(place, fields, layout), (fields, *holders))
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
        for image in images:
            self._add(image, (image.fields,))
        return _Batch(fields, split.keys(), images)

    def _add(self, table: Table, holders: Holders) -> Table:
        self.tables.append(table)
        self.holders[table] = holders
        return table

    def _agree(self, layout: BoxLayout, place: Place) -> BoxLayout:
        if self.layout is not None and self.layout is not layout:
            raise FileError(f"mixes layouts: {place} is {layout.name}, after {self.layout.name}")
        self.layout = layout
        return layout


def listed_in(fields: Mapping[str, Raw]) -> list[dict[str, Raw]]:
    """The fields of each object under "images"."""
    if (images := fields.get("images")) is None or not is_list(images):
        return []
    return [fields_of(image) for image in items_of(images) if is_object(image)]


def _record_keys(fields: dict[str, Raw]) -> list[str]:
    """A record's keys, those of an object inside it spelled as "box.x1"."""
    keys = []
    for key, value in fields.items():
        keys += [f"{key}.{inner}" for inner in fields_of(value)] if is_object(value) else [key]
    return keys


def _wrapper_keys(fields: dict[str, Raw]) -> list[str]:
    def among(keys: Sequence[str]) -> list[str]:
        return [key for key in keys if key in fields and (is_list(fields[key]) or is_object(fields[key]))]

    return among(WRAPPER_KEYS) or among(OTHER_WRAPPER_KEYS)[:1]


def _is_failure(fields: dict[str, Raw]) -> bool:
    return any(value_at(fields, key) for key in FAILURE_KEYS)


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
    if _is_whole_record(raw):
        return False
    return bool(recognise(fields, parallel=True) or _wrapper_keys(fields) or _is_failure(fields))


def _unknown_layout(subject: str, keys: Collection[str]) -> FileError:
    known = 'a known layout, such as "boxes", "box" or "bbox"'
    return UnknownLayoutError(f"{subject} has no box in {known}; its keys are {quoted_keys(keys)}")


def _rebuild(node: _Node, replace: _Replace) -> Sequence[Replacement]:
    """The values that take a node's place."""
    if isinstance(node, list):
        return [Replacement([version.boxes for each in node for version in _rebuild(each, replace)])]
    if isinstance(node, _Wrapper):
        return [
            _held_by(node.fields | ({node.key: inside.boxes} if node.key else {}), inside)
            for inside in _rebuild(node.inside, replace)
        ]
    if isinstance(node, _Batch):
        return [Replacement(_rebuild_batch(node, replace))]
    if isinstance(node, ParallelArrays):
        return [_held_by(folded(each.boxes), each) for each in replace(node)]
    return replace(node)


def _rebuild_batch(batch: _Batch, replace: _Replace) -> dict[Key, Any]:
    versions = [version for image in batch.images for version in replace(image)]
    images = [_held_by(folded(each.boxes, but=batch.fields), each).boxes for each in versions]
    keys = list(batch.split_keys)
    if len(images) > 1:  # what was said once of a single image must now be said of each
        keys += [key for key in (*versions[0].changed, *versions[0].added) if key in images[0]]
        keys += [key for key in (batch.images[0].layout.count,) if key and key in images[0]]
    shared = {key: images[0].get(key, value) if images else value for key, value in batch.fields.items()}
    return folded(shared | {key: [image[key] for image in images] for key in keys})


def _held_by(fields: dict[Any, Any], inside: Replacement) -> Replacement:
    for key, value in inside.changed.items():
        outer, _, inner = key.partition(".")
        if outer in fields and not (
            inner and isinstance(fields[outer], Raw) and not is_object(fields[outer])
        ):
            put(fields, key, value)
    fields.update(inside.added)
    return Replacement(fields, inside.changed)


def _unpacked(items: list[Any]) -> list[Any]:
    """One value for each line: `RecordList.select` packs many records into an item."""
    if items and isinstance(items[0], Raw):
        return items_of(b"[%b]" % b",".join(items))
    return items


def _outline(node: _Node, replace: Callable[[Table], object]) -> object:
    if isinstance(node, _Wrapper):
        return _outline(node.inside, replace)
    if isinstance(node, list | _Batch):
        return [_outline(each, replace) for each in (node if isinstance(node, list) else node.images)]
    return replace(node)
