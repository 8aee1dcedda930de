"""From the parsed values of each key to checked arrays.

Every check first runs over a whole column at C speed; only a failure is traced to its record in Python.
"""

import functools
import itertools
import math
import operator
import struct
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.detections.layouts import ANGLE_KEYS, CVAT_ANGLE_KEY, BoxLayout
from preshape.io.detections.nesting import Key
from preshape.io.detections.tables import MISSING, Chunk, RecordList, Table
from preshape.io.detections.verbatim import quoted, with_non_finite

ROTATED = "so it is a rotated box; give such boxes by their four corners, as Ultralytics does"

_NUMBER_TYPES = {int, float}
_FEW_BOXES = 1024
_STRAY_ENDS = " \t\r\n\0."


class Columns:
    """Some keys of every box in a file, the tables end to end. With a `layout`, the boxes' numbers too.

    With `as_labels`, CVAT's angles are allowed, and COCO's boxes are NaN where they are not four numbers.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        keys: Iterable[Any],
        layout: BoxLayout | None = None,
        as_labels: bool = False,
    ) -> None:
        self._tables, self._as_labels = tables, as_labels
        self.starts = np.cumsum([0, *(table.size for table in tables)])
        self.size = int(self.starts[-1])
        # Beside parallel arrays, a single angle is the picture's and not the boxes'.
        self._angle_keys = [
            key
            for key in ANGLE_KEYS
            if any(isinstance(t, RecordList) or key in t.lists for t in tables)
            and not (as_labels and key == CVAT_ANGLE_KEY)
        ]
        box_keys = (*layout.box, layout.rotation, *self._angle_keys) if layout else ()
        self.boxes = np.empty((self.size if box_keys else 0, max(4, len(layout.box) if layout else 0)))
        self._values: dict[Key, list[Any]] = {}
        self._distinct: dict[str, list[object]] = {}
        keys = tuple(dict.fromkeys(keys))
        wanted = tuple(dict.fromkeys((*keys, *(key.partition(".")[0] for key in box_keys if key))))
        start = 0
        for count, chunk in _merged_chunks(tables, wanted):
            if layout:  # at once, as their lists of floats would be most of the memory
                self.boxes[start : start + count] = self._read_boxes(chunk, layout, start, count)
            for key in keys:
                if key in chunk:
                    values = self._values.setdefault(key, [])
                    values += [MISSING] * (start - len(values)) + chunk[key]
            start += count
        for values in self._values.values():
            values += [MISSING] * (self.size - len(values))

    def locate(self, index: int) -> str:
        table = int(np.searchsorted(self.starts, index, side="right")) - 1
        return self._tables[table].place.record(index - int(self.starts[table]))

    def table_of(self, index: int) -> Table:
        return self._tables[int(np.searchsorted(self.starts, index, side="right")) - 1]

    def tables(self) -> NDArray[np.int64]:
        """For each box, the number of its table among those that are not empty."""
        sizes = np.diff(self.starts)
        return np.repeat(np.arange(np.count_nonzero(sizes)), sizes[sizes > 0])

    def values(self, key: Key) -> list[Any]:
        return self._values[key] if key in self._values else [MISSING] * self.size

    def inner_values(self, key: str) -> list[Any]:
        """For a key such as "attributes.rotation", whose first part was read."""
        return _column_of({key.partition(".")[0]: self.values(key.partition(".")[0])}, key, self.size)

    def first_present(self, keys: Iterable[Any]) -> str | None:
        return next((key for key in keys if key in self._values), None)

    def scores(self, key: str) -> NDArray[np.float64]:
        if (numbers := _as_finite_floats(self.values(key))) is not None:
            return numbers
        if all(map(_is_score, self.values(key))):
            return np.array([with_non_finite(value) for value in self.values(key)], np.float64)
        raise self._fault(key, self.values(key), _is_score, "not a number")

    def codes(self, key: str, advice: str = "", *, optional: bool = False) -> NDArray[np.int64]:
        """Equal values get equal numbers, counted from 0 in order of first appearance."""
        try:
            numbers, distinct = codes_of(self.values(key))
        except TypeError:  # a list or an object
            pass
        else:
            if optional or MISSING not in distinct:
                self._distinct[key] = distinct
                return numbers
        is_good = (lambda value: value is MISSING or _is_id(value)) if optional else _is_id
        raise self._fault(key, self.values(key), is_good, "not a number, a string or null", advice)

    def near_duplicates(self, key: str) -> tuple[object, object] | None:
        """Two values that `codes` told apart by spelling alone, such as "Car" and "car", or 1 and "1"."""
        values = self._distinct.get(key, [])
        if str not in map(type, values):
            return None
        seen: dict[str, object] = {}
        for value in values:
            plain = unicodedata.normalize("NFKC", str(value)).casefold().strip(_STRAY_ENDS)
            if (other := seen.setdefault(plain, value)) is not value:
                return other, value
        return None

    def _read_boxes(
        self, chunk: dict[str, list[Any]], layout: BoxLayout, start: int, count: int
    ) -> NDArray[np.float64]:
        if layout.rotation and (turns := _column_of(chunk, layout.rotation, count)).count(MISSING) < count:
            raise self._fault(layout.rotation, turns, lambda value: value is MISSING, ROTATED, start=start)
        for key in self._angle_keys:
            if key.partition(".")[0] in chunk:
                angles = _column_of(chunk, key, count)
                if angles.count(MISSING) < count and not all(map(_is_upright, angles)):
                    raise self._fault(key, angles, _is_upright, ROTATED, start=start)
        keys = layout.box
        columns = [_column_of(chunk, key, count) for key in keys]
        if len(keys) == 1:
            if set(map(type, columns[0])) == {list} and set(map(len, columns[0])) == {4}:
                numbers = _as_finite_floats(functools.reduce(operator.iadd, columns[0], []))
                if numbers is not None:
                    return numbers.reshape(count, 4)
            has_five = any(type(value) is list and len(value) == 5 for value in columns[0])
            if self._as_labels and layout.is_coco and not has_five:
                return np.array([each if _is_box(each) else [np.nan] * 4 for each in columns[0]], np.float64)
            advice = "a fifth, such as a rotated box's angle, is not supported" if has_five else ""
            raise self._fault(keys[0], columns[0], _is_box, "not four finite numbers", advice, start)
        sides = []
        for key, values in zip(keys, columns, strict=True):
            if (numbers := _as_finite_floats(values)) is None:
                raise self._fault(key, values, _is_finite, "not a finite number", start=start)
            sides.append(numbers)
        return np.stack(sides, axis=1)

    def _fault(
        self,
        key: str,
        values: list[Any],
        is_good: Callable[[Any], bool],
        problem: str,
        advice: str = "",
        start: int = 0,
    ) -> FileError:
        """The error for the first value that is not good."""
        index, value = next(pair for pair in enumerate(values, start) if not is_good(pair[1]))
        found = f"no {quoted(key)}" if value is MISSING else f"{quoted(key)}: {quoted(value)}, {problem}"
        return FileError(f"{self.locate(index)} has {found}{advice and '; '}{advice}")


def codes_of(values: Sequence[object]) -> tuple[NDArray[np.int64], list[object]]:
    """A number for each value, counted from 0 in order of first appearance, and the distinct values."""
    codes: dict[object, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), list(codes)


def combined_codes(codes: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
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


def _merged_chunks(tables: Iterable[Table], keys: tuple[str, ...]) -> Iterator[Chunk]:
    """Small chunks with the same keys are joined, as a video has a table for every frame."""
    size, merged = 0, dict[str, list[Any]]()
    for table in tables:
        for count, chunk in table.chunks(keys):
            if 0 < size < _FEW_BOXES and chunk.keys() == merged.keys():
                size += count
                for key, values in chunk.items():
                    merged[key] += values
                continue
            if size:
                yield size, merged
            size, merged = count, chunk
    if size:
        yield size, merged


def _column_of(chunk: dict[str, list[Any]], key: str, count: int) -> list[Any]:
    outer, _, inner = key.partition(".")
    values = chunk.get(outer) or [MISSING] * count
    return (
        [each.get(inner, MISSING) if type(each) is dict else MISSING for each in values] if inner else values
    )


def _as_finite_floats(values: list[Any]) -> NDArray[np.float64] | None:
    try:  # not through NumPy, which is slower, and would take "0.5" and null
        numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    except (struct.error, OverflowError):
        return None
    maybe_bools = np.flatnonzero((numbers == 0) | (numbers == 1)).tolist()
    if bool in map(type, map(values.__getitem__, maybe_bools)):
        return None
    return numbers if np.isfinite(numbers).all() else None


def _is_finite(value: Any) -> bool:
    return type(value) in _NUMBER_TYPES and bool(abs(value) <= sys.float_info.max)


def _is_box(value: Any) -> bool:
    return type(value) is list and len(value) == 4 and all(map(_is_finite, value))


def _is_upright(angle: Any) -> bool:
    return type(angle) not in _NUMBER_TYPES or bool(angle == 0)


def _is_score(value: Any) -> bool:
    return _is_finite(value) or with_non_finite(value) in (math.inf, -math.inf)


def _is_id(value: Any) -> bool:
    return value is not MISSING and not isinstance(value, list | dict)
