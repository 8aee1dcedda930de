"""From the parsed values of each key to checked arrays.

Every check first runs over a whole column at C speed; only a failure is traced to its record in Python.
"""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.files.detections.tables import MISSING, Table
from preshape.files.detections.verbatim import quoted, undisguised

_NUMBER_TYPES = {int, float}


class Columns:
    """Some keys of every box in a file, the tables end to end."""

    def __init__(self, tables: Sequence[Table], keys: Iterable[str]) -> None:
        self._tables = tables
        self.starts = np.cumsum([0, *(table.size for table in tables)])
        self.size = int(self.starts[-1])
        wanted = tuple(dict.fromkeys(keys))
        self._values: dict[str, list[Any]] = {key: [] for key in wanted}
        for table in tables:
            for key, values in zip(wanted, table.columns(wanted), strict=True):
                self._values[key] += values

    def locate(self, index: int) -> str:
        table = int(np.searchsorted(self.starts, index, side="right")) - 1
        return self._tables[table].place.record(index - int(self.starts[table]))

    def release(self) -> None:
        """Let go of the parsed values; `locate` still works."""
        self._values.clear()

    def tables(self) -> NDArray[np.int64]:
        """For each box, the number of its table among those that are not empty."""
        sizes = np.diff(self.starts)
        return np.repeat(np.arange(np.count_nonzero(sizes)), sizes[sizes > 0])

    def values(self, key: str) -> list[Any]:
        """A dot in a key that was not asked for steps into the objects of one that was."""
        if key in self._values:
            return self._values[key]
        outer, inner = key.split(".")
        return [each.get(inner, MISSING) if type(each) is dict else MISSING for each in self._values[outer]]

    def first_present(self, keys: Iterable[str]) -> str | None:
        return next((key for key in keys if self.values(key).count(MISSING) < self.size), None)

    def boxes(self, keys: Sequence[str]) -> NDArray[np.float64]:
        """(N, 4), from one key that holds four numbers or from four keys."""
        if len(keys) > 1:
            return np.stack([self._coordinate(key) for key in keys], axis=1)
        values = self.values(keys[0])
        if set(map(type, values)) <= {list} and set(map(len, values)) <= {4}:
            numbers = _as_finite_floats(list(itertools.chain.from_iterable(values)))
            if numbers is not None:
                return numbers.reshape(-1, 4)
        raise self.fault(keys[0], _is_box, "not four finite numbers")

    def scores(self, key: str) -> NDArray[np.float64]:
        if (numbers := _as_finite_floats(self.values(key))) is not None:
            return numbers
        if all(map(_is_score, self.values(key))):
            return np.array([undisguised(value) for value in self.values(key)], np.float64)
        raise self.fault(key, _is_score, "not a number")

    def codes(self, key: str, advice: str = "") -> NDArray[np.int64]:
        """Equal values get equal numbers, counted from 0 in order of first appearance."""
        codes: dict[object, int] = defaultdict(itertools.count().__next__)
        try:
            numbers = np.fromiter(map(codes.__getitem__, self.values(key)), np.int64, self.size)
        except TypeError:  # a list or an object
            pass
        else:
            if MISSING not in codes:
                return numbers
        raise self.fault(key, _is_id, "not a number, a string or null", advice)

    def fault(self, key: str, is_good: Callable[[Any], bool], problem: str, advice: str = "") -> FileError:
        """The error for the first value that is not good."""
        index, value = next(pair for pair in enumerate(self.values(key)) if not is_good(pair[1]))
        found = f"no {quoted(key)}" if value is MISSING else f"{quoted(key)}: {quoted(value)}, {problem}"
        return FileError(f"{self.locate(index)} has {found}{advice and '; '}{advice}")

    def _coordinate(self, key: str) -> NDArray[np.float64]:
        if (numbers := _as_finite_floats(self.values(key))) is None:
            raise self.fault(key, _is_finite, "not a finite number")
        return numbers


def _as_finite_floats(values: list[Any]) -> NDArray[np.float64] | None:
    if not set(map(type, values)) <= _NUMBER_TYPES:  # NumPy would take "0.5", true and null
        return None
    try:
        numbers = np.fromiter(values, np.float64, len(values))
    except OverflowError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _is_finite(value: Any) -> bool:
    return type(value) in _NUMBER_TYPES and bool(abs(value) <= sys.float_info.max)


def _is_box(value: Any) -> bool:
    return type(value) is list and len(value) == 4 and all(map(_is_finite, value))


def _is_score(value: Any) -> bool:
    return _is_finite(value) or undisguised(value) in (math.inf, -math.inf)


def _is_id(value: Any) -> bool:
    return value is not MISSING and not isinstance(value, list | dict)
