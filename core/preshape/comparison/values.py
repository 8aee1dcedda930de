"""How two runs of values differ: how many, by how much, and where."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.array import Readable

Locate = Callable[[tuple[int, ...]], str]
"""Puts an index into words."""

_BLOCK = 1 << 18
_EXACT_IN_FLOAT64 = 2**53


@dataclass(frozen=True)
class Tolerance:
    absolute: float = 0
    relative: float = 0

    def admits(self, error: Any, reference: Any) -> Any:
        """For unequal values, one or an array of them: `error <= absolute + relative * |reference|`."""
        allowed = self.absolute + self.relative * abs(reference)
        return (error <= allowed) & (error < math.inf) & (allowed > 0)


@dataclass
class Tally:
    """An error with no size, such as that of a NaN beside a number, is infinite."""

    tolerance: Tolerance = Tolerance()
    total: int = 0
    differing: int = 0
    """Those beyond the tolerance."""
    max_error: float = 0
    squared_error: float = 0
    worst: tuple[str, object, object] | None = None
    """The place and the values of the largest error beyond the tolerance."""
    worst_error: float = -1

    @property
    def rms_error(self) -> float:
        return math.sqrt(self.squared_error / max(self.total, 1))

    def add_arrays(self, a: NDArray[Any], b: NDArray[Any], locate: Locate = lambda at: str(list(at))) -> None:
        """The arrays have one shape."""
        self.total += a.size
        for positions, left, right in _unequal_values(a, b):
            errors, beyond = self._measure(left, right)
            self.max_error = max(self.max_error, _as_python(errors.max()))
            with np.errstate(over="ignore"):
                self.squared_error += float(np.square(errors, dtype=np.float64).sum())
            if count := int(np.count_nonzero(beyond)):
                self.differing += count
                at = np.flatnonzero(beyond)[errors[beyond].argmax()]
                if (error := _as_python(errors[at])) > self.worst_error:
                    index = tuple(map(int, np.unravel_index(positions[at], a.shape)))
                    self.worst_error, self.worst = error, (locate(index), left[at], right[at])

    def add_unequal(self, a: object, b: object, error: float, place: Callable[[], str]) -> None:
        """One pair, which the caller has counted in `total`."""
        self.max_error = max(self.max_error, error)
        if error == math.inf or not self.tolerance.admits(error, b):
            self.differing += 1
            if error > self.worst_error:
                self.worst_error, self.worst = error, (place(), a, b)

    def errors_beyond(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
        """Each value's error, and 0 where it is within the tolerance."""
        result = np.zeros(a.size)
        for positions, left, right in _unequal_values(a, b):
            errors, beyond = self._measure(left, right)
            result[positions[beyond]] = errors[beyond]
        return result.reshape(a.shape)

    def _measure(self, a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Each pair's error, and whether it is beyond the tolerance."""
        if not (is_numeric(a) and is_numeric(b)):
            return np.full(a.shape, np.inf), np.ones(a.shape, bool)
        common = np.result_type(a, b, np.uint8)
        wide = np.promote_types(common, np.float64)
        with np.errstate(all="ignore"):
            if common.kind in "iu":  # the difference wraps round, but read as unsigned it is exact
                errors = np.subtract(np.maximum(a, b), np.minimum(a, b), dtype=common).view(
                    f"u{common.itemsize}"
                )
            else:
                errors = np.abs(np.subtract(a, b, dtype=wide)).astype(np.float64)
                errors[np.isnan(errors)] = np.inf
            return errors, ~self.tolerance.admits(errors, b.astype(wide))


def is_numeric(array: Readable) -> bool:
    return array.dtype.kind in "biufc"


def _unequal_values(
    a: NDArray[Any], b: NDArray[Any]
) -> Iterator[tuple[NDArray[np.intp], NDArray[Any], NDArray[Any]]]:
    """For each block with any: their flat positions, and their values on both sides."""
    start = 0
    for left, right in np.nditer(
        (a, b), ("external_loop", "buffered", "zerosize_ok"), order="C", buffersize=_BLOCK
    ):
        positions = np.flatnonzero(_unequal(left, right))
        if len(positions):
            yield positions + start, left[positions], right[positions]
        start += len(left)


def _unequal(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    if a.dtype.names and a.dtype.names == b.dtype.names:
        fields = [_unequal(a[name], b[name]).reshape(len(a), -1).any(axis=1) for name in a.dtype.names]
        return np.asarray(np.any(fields, axis=0))
    if a.dtype.kind != b.dtype.kind and (_is_past_float64(a) or _is_past_float64(b)):
        a, b = a.astype(object), b.astype(object)  # Python compares an integer with a float exactly
    return np.asarray((a != b) & ((a == a) | (b == b)))


def _is_past_float64(values: NDArray[Any]) -> bool:
    is_wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8
    return is_wide and max(int(values.max()), -int(values.min())) > _EXACT_IN_FLOAT64


def _as_python(value: Any) -> float:
    number: float = value.item()
    return number
