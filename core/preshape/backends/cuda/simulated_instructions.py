"""`instructions` in plain Python, for the simulator. What would corrupt memory on a GPU raises here."""

import bisect
import ctypes
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from preshape.backends import host

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Space:
    """The ranges of host memory that the running kernel may touch."""

    def __init__(self) -> None:
        self.allow([])

    def allow(self, ranges: list[tuple[int, int]], origin: int = 0) -> None:
        self._origin = origin
        ranges = sorted(ranges)
        self._starts = [start for start, _ in ranges]
        self._stops = np.maximum.accumulate([0] + [stop for _, stop in ranges]).tolist()

    def _checked(self, address: int, kind: Any) -> tuple[int, int]:
        size, address = np.dtype(kind).itemsize, address + self._origin
        if address % size or address + size > self._stops[bisect.bisect(self._starts, address)]:
            raise IndexError(f"an access of {size} bytes at {address:#x} is misaligned or out of bounds")
        return address, size

    def load(self, address: int, kind: Any) -> Any:
        value = np.frombuffer(ctypes.string_at(*self._checked(address, kind)), kind)[0]
        return int(value) if isinstance(value, np.integer) else value

    def store(self, address: int, value: Any, kind: Any) -> None:
        address, size = self._checked(address, kind)
        ctypes.memmove(address, kind(value).tobytes(), size)


SHARED_START = 1024
GLOBAL, SHARED = Space(), Space()
load, load_shared, store, store_shared = GLOBAL.load, SHARED.load, GLOBAL.store, SHARED.store
_atomic = threading.Lock()


def inlined(function: _Function) -> _Function:
    return function


def shared_start() -> int:
    return SHARED_START


def raise_to(address: int, value: int) -> None:
    with _atomic:
        store(address, max(load(address, np.int32), value), np.int32)


def multiply(left: Any, right: Any) -> Any:
    return left * right


def ratio(left: Any, right: Any) -> Any:
    return left / right


def divide(left: int, right: int) -> int:
    if left < 0 or right < 0:
        raise ArithmeticError(f"an unsigned division of {left} by {right}")
    return left // right


def narrow(value: int) -> int:
    return int(np.int32(value))


def advance(base: int, index: int, stride: int) -> int:
    return base + narrow(index) * narrow(stride)


def unchanged(value: Any) -> Any:
    return value


def count_bits(word: int) -> int:
    return word.bit_count()


def cast(value: Any, kind: Any) -> Any:
    if issubclass(kind, np.floating):
        return np.array(value).astype(kind)[()]
    return int(kind(value) if isinstance(value, int) else host.convert(np.array([value]), np.dtype(kind))[0])


def from_half(bits: int) -> np.float32:
    return np.float32(np.uint16(bits).view(np.float16))


def to_half(value: np.float32) -> int:
    return int(np.float16(value).view(np.uint16))
