"""The two ways a file lists boxes: a record for each, or parallel arrays. Both give columns and drop rows."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, cast

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.detections.layouts import BoxLayout
from preshape.io.detections.nesting import Key, put
from preshape.io.detections.verbatim import (
    Source,
    fields_of,
    is_list,
    is_object,
    items_of,
    parse,
    quoted,
)

MISSING = msgspec.UNSET
"""What a column holds for a box that lacks the key."""

Chunk = tuple[int, dict[str, list[Any]]]
"""A count of boxes, and a column for each key that any of them has."""

Changes = Mapping[str, list[Any] | NDArray[Any]]
"""For some keys, a new value for each box that is written. `MISSING` leaves a box's value as it is."""

_RECORDS_AT_ONCE = 2048
_MOST_KEYS = 256
"""Past this many, the keys of records are data, and no fields."""
_FIELD_NAME = re.compile(r'[^"\\\0-\x1f]*')
"""What msgspec can decode by name."""
_split_records = msgspec.json.Decoder(dict[str, Raw]).decode_lines


@dataclass(frozen=True)
class Place:
    """Where something stands in a file. It is put into words only for an error."""

    source: Source
    in_lines: bool
    steps: tuple[int | str, ...] = ()

    def __truediv__(self, step: int | str) -> "Place":
        return Place(self.source, self.in_lines, (*self.steps, step))

    def __str__(self) -> str:
        steps, parts = self.steps, []
        if self.in_lines and steps:
            parts.append(f"line {self.source.line_of(int(steps[0]))}")
            steps = steps[1:]
        parts += [f"image {step}" if isinstance(step, int) else quoted(step) for step in steps]
        return " of ".join(reversed(parts)) or "the file"

    def record(self, row: int) -> str:
        if self.steps:
            return f"record {row} of {self}"
        return f"record {row} ({self / row})" if self.in_lines else f"record {row}"


class RecordList:
    def __init__(self, place: Place, records: list[Raw]) -> None:
        self.place, self.records, self.size = place, records, len(records)

    def chunks(self, keys: tuple[str, ...]) -> Iterator[Chunk]:
        """A few thousand records at a time, so that their parsed values stay in the processor's cache."""
        for start in range(0, self.size, _RECORDS_AT_ONCE):
            records = self.records[start : start + _RECORDS_AT_ONCE]
            text = b"\n".join(records)
            try:  # records nearly always have the first one's keys, so the others need no columns
                first = fields_of(records[0])
                present = tuple(key for key in keys if key in first)
                rows = _decoder_of(keys, present).decode_lines(text)
            except msgspec.ValidationError:
                present, rows = keys, [self._decode(keys, start + row) for row in range(len(records))]
            columns = {key: list(map(attrgetter(_attribute(keys, key)), rows)) for key in present}
            if present is keys:
                columns = {key: each for key, each in columns.items() if each.count(MISSING) < len(rows)}
            yield len(rows), columns

    def select(self, rows: Sequence[int], changes: Changes) -> list[Raw]:
        """The records in `rows`. Changed ones are encoded at once, many to an item, to save memory."""
        records = [self.records[row] for row in rows]
        if not changes:
            return records
        encoded = []
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            some = slice(start, start + _RECORDS_AT_ONCE)
            fields: list[dict[str, Any]] = _split_records(b"\n".join(records[some]))
            for key, column in changes.items():
                for record, value in zip(fields, _as_list(column[some]), strict=True):
                    if value is MISSING:
                        continue
                    if "." in key:
                        put(record, key, value)
                    else:
                        record[key] = value
            encoded.append(Raw(msgspec.json.encode(fields)[1:-1]))
        return encoded

    def _decode(self, keys: tuple[str, ...], row: int) -> object:
        record = self.records[row]
        if not is_object(record):
            raise FileError(f"{self.place.record(row)} is {quoted(parse(record))}, not an object")
        try:
            return _decoder_of(keys, keys).decode(record)
        except msgspec.ValidationError:  # a number past float64, which Python reads as infinite
            fields = parse(record)
            return _decoder_of(keys, keys).type(*(fields.get(key, MISSING) for key in keys))


class ParallelArrays:
    def __init__(self, place: Place, fields: dict[Key, Raw], layout: BoxLayout) -> None:
        self.place, self.fields, self.layout = place, fields, layout
        self.lists = {key: items_of(value) for key, value in fields.items() if is_list(value)}
        box_key = layout.box[0]
        for key in (box_key, *layout.score):
            if key in fields and key not in self.lists:
                raise FileError(f"{place} has {quoted(key)}: {quoted(parse(fields[key]))}, not a list")
        self.rows = len(self.lists[box_key])
        self.class_key = layout.class_key(fields)
        self.own_keys = (box_key, *layout.score, *layout.per_box, *filter(None, [self.class_key]))
        for key in self.own_keys:
            if key in self.lists and len(self.lists[key]) != self.rows:
                raise self.length_fault(key)
        self.size = self._count_detections()

    def chunks(self, keys: tuple[str, ...]) -> Iterator[Chunk]:
        if self.size:
            yield self.size, {key: self._column(key) for key in keys if key in self.fields}

    def select(self, rows: Sequence[int], changes: Changes, others: Collection[Key]) -> dict[Key, Any]:
        """The same object, with only `rows` of its own arrays and of the `others`."""
        fields: dict[Key, Any] = dict(self.fields)
        for key, items in self.lists.items():
            if (key in self.own_keys or key in others or key in changes) and len(items) == self.rows:
                fields[key] = [items[row] for row in rows]
                if key in changes:
                    pairs = zip(fields[key], _as_list(changes[str(key)]), strict=True)
                    fields[key] = [old if new is MISSING else new for old, new in pairs]
        return self._recounted(fields)

    def join(self, selections: Sequence[dict[Key, Any]], but: Collection[Key]) -> dict[Key, Any]:
        """The first selection, which is this table's, with the boxes of the others after its own."""
        fields = dict(selections[0])
        filled = [each for each in selections if each[self.layout.box[0]]]
        for key in {key for each in filled for key, value in each.items() if isinstance(value, list)}:
            if key != self.layout.count and key not in but:
                if not all(isinstance(each.get(key), list) for each in filled):
                    raise FileError(
                        f"cannot be joined: only some images have {quoted(str(key))} for each box"
                    )
                fields[key] = [item for each in filled for item in each[key]]
        return self._recounted(fields)

    def labels(self) -> list[Any]:
        """Each box's class; empty where the table has none."""
        return self._column(self.class_key) if self.class_key else []

    def length_fault(self, key: Key) -> FileError:
        length = len(self.lists[key])
        return FileError(
            f"{self.place.record(min(length, self.rows))} is incomplete, as the arrays differ in length: "
            f"{quoted(self.layout.box[0])} has {self.rows:,} and {quoted(str(key))} has {length:,}"
        )

    def _column(self, key: str) -> list[Any]:
        values = parse(self.fields[key])
        if key in self.lists and len(values) == self.rows:
            del values[self.size :]
            return cast(list[Any], values)
        is_boxed = key in self.lists and len(values) == 1  # torchvision's "image_id": [42]
        return [values[0] if is_boxed else values] * self.size

    def _recounted(self, fields: dict[Key, Any]) -> dict[Key, Any]:
        if (key := self.layout.count) is not None and key in self.fields:
            count = type(self._stated_count(key))(len(fields[self.layout.box[0]]))  # TensorFlow's is a float
            fields[key] = [count] if key in self.lists else count
        return fields

    def _stated_count(self, key: str) -> Any:
        return parse(self.lists[key][0] if len(self.lists.get(key, ())) == 1 else self.fields[key])

    def _count_detections(self) -> int:
        if (key := self.layout.count) is None or key not in self.fields:
            return self.rows
        count = self._stated_count(key)
        if type(count) not in (int, float) or not 0 <= count <= self.rows or count % 1:
            raise FileError(
                f"{self.place} has {quoted(key)}: {quoted(count)}, not a whole number from 0 to {self.rows:,}"
            )
        return int(count)


Table = RecordList | ParallelArrays


def first_values(tables: Iterable[Table]) -> dict[str, Raw]:
    """The keys of all records, each with the first value that it has."""
    records = itertools.chain.from_iterable(t.records for t in tables if isinstance(t, RecordList))
    values: dict[str, Raw] = {}
    while (some := list(itertools.islice(records, _RECORDS_AT_ONCE))) and len(values) < _MOST_KEYS:
        values = values or _new_fields(some[:1], values)
        try:
            _decoder_of_only(tuple(values)).decode_lines(b"\n".join(some))
        except msgspec.ValidationError:
            values |= _new_fields(some, values)
    return dict(itertools.islice(values.items(), _MOST_KEYS))


def _new_fields(records: list[Raw], known: Collection[str]) -> dict[str, Raw]:
    fields: dict[str, Raw] = {}
    for record in filter(is_object, records):
        for key, value in fields_of(record).items():
            if key not in known and key not in fields and _FIELD_NAME.fullmatch(key):
                fields[key] = value
    return fields


class _Absent:
    """The type of a key that must not be there: no JSON value has it."""


def _as_list(column: list[Any] | NDArray[Any]) -> list[Any]:
    return cast(list[Any], column.tolist()) if isinstance(column, np.ndarray) else column


def _attribute(keys: tuple[str, ...], key: str) -> str:
    return f"key{keys.index(key)}"


@functools.lru_cache(64)
def _decoder_of_only(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Parses nothing, and refuses a record that has any other key."""
    names = {f"key{number}": key for number, key in enumerate(keys)}
    fields = [(name, Raw, None) for name in names]
    record = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(record)


@functools.lru_cache(64)
def _decoder_of(keys: tuple[str, ...], present: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Decodes the `present` keys of a record, refuses the rest of `keys`, and skips any others."""
    names = {_attribute(keys, key): key for key in keys}
    fields = [(name, Any if key in present else _Absent, MISSING) for name, key in names.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=names, gc=False))
