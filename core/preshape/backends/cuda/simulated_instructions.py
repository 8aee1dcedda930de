"""`instructions` in plain Python, for the simulator. What would corrupt memory on a GPU raises here."""

import bisect
import ctypes
import operator
import threading
from collections.abc import Callable
from functools import partial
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

    def _checked(self, address: int, kind: Any, count: int = 1) -> tuple[int, int]:
        size, address = np.dtype(kind).itemsize * count, address + self._origin
        if address % min(size, 16) or address + size > self._stops[bisect.bisect(self._starts, address)]:
            raise IndexError(f"an access of {size} bytes at {address:#x} is misaligned or out of bounds")
        return address, size

    def load(self, address: int, kind: Any) -> Any:
        value = np.frombuffer(ctypes.string_at(*self._checked(address, kind)), kind)[0]
        return int(value) if isinstance(value, np.integer) else value

    def store(self, address: int, value: Any, kind: Any) -> None:
        address, size = self._checked(address, kind)
        ctypes.memmove(address, kind(value).tobytes(), size)

    def load_several(self, count: int, address: int, kind: Any) -> tuple[Any, ...]:
        values = np.frombuffer(ctypes.string_at(*self._checked(address, kind, count)), kind)
        return tuple(values.tolist() if issubclass(kind, np.integer) else values)

    def store_four(self, address: int, a: Any, b: Any, c: Any, d: Any, kind: Any) -> None:
        address, size = self._checked(address, kind, 4)
        ctypes.memmove(address, np.array([a, b, c, d], kind).tobytes(), size)

    def update(self, operation: Callable[[int, int], int], address: int, value: int, kind: Any) -> Any:
        with _atomic:
            before = self.load(address, kind)
            self.store(address, operation(before, value), kind)
        return before


SHARED_START = 1024
GLOBAL, SHARED = Space(), Space()
load, load_shared, store, store_shared = GLOBAL.load, SHARED.load, GLOBAL.store, SHARED.store
load_two, load_four = partial(GLOBAL.load_several, 2), partial(GLOBAL.load_several, 4)
load_four_shared, store_four = partial(SHARED.load_several, 4), GLOBAL.store_four
atomic_or, atomic_or_shared = partial(GLOBAL.update, operator.or_), partial(SHARED.update, operator.or_)
atomic_add_shared = partial(SHARED.update, operator.add)
_atomic = threading.Lock()


def barrier() -> None:
    thread: Any = threading.current_thread()
    thread.syncthreads()


def start_copy(shared: int, address: int) -> None:
    store_shared(shared, load(address, np.complex128), np.complex128)


def finish_copies() -> None:
    """A simulated copy is finished when it has started."""


def keep_rolled() -> None:
    """Only the compiler unrolls."""


def registers(count: int, kind: Any) -> Callable[[], Any]:
    return lambda: [None] * count


def inlined(function: _Function) -> _Function:
    return function


def shared_start() -> int:
    return SHARED_START


def raise_to(address: int, value: int) -> None:
    GLOBAL.update(max, address, value, np.int32)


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


def shift_down(value: int, bits: int) -> int:
    return narrow(value) >> bits


def advance(base: int, index: int, stride: int) -> int:
    return base + narrow(index) * narrow(stride)


def unchanged(value: Any) -> Any:
    return value


def count_bits(word: int) -> int:
    return word.bit_count()


def reinterpret(value: Any, kind: Any) -> Any:
    bits = (value % 2**64).to_bytes(8, "little") if isinstance(value, int) else value.tobytes() + bytes(4)
    result = np.frombuffer(bits, kind, 1)[0]
    return int(result) if isinstance(result, np.integer) else result


def cast(value: Any, kind: Any) -> Any:
    if issubclass(kind, np.floating):
        return np.array(value).astype(kind)[()]
    values = np.array([value % 2**64], np.uint64) if isinstance(value, int) else np.array([value])
    return int(host.convert(values, np.dtype(kind))[0])


def from_half(bits: int) -> np.float32:
    return np.float32(np.uint16(bits).view(np.float16))


def to_half(value: Any) -> int:
    return int(np.float16(value).view(np.uint16))
