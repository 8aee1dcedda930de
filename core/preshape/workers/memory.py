"""Shares memory between workers, so that large items wait their turn instead of failing together."""

import functools
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from preshape.machine import ALWAYS_FITS, reserve_memory

# An item is taken to need so many times its largest array: a decoder's own, a converted copy, the result.
_COPIES = 3
_BYTES_PER_WORKER = 150 << 20
"""Its own copy of numba and the codecs, and an item too small to be reserved."""
_SECONDS_BETWEEN_LOOKS = 0.005
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_release: ContextVar[Callable[[], None] | None] = ContextVar("release", default=None)


def release_memory() -> None:
    """Give up what this worker has reserved, once an item is done."""
    if release := _release.get():
        release()


def affordable(limit: int) -> int:
    """How many workers fit in `limit` bytes, leaving a third for large items."""
    return max(1, limit * 2 // 3 // _BYTES_PER_WORKER)


@functools.cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks of up to 48 MB, so that each picture does not fault its pages in anew.

    That is a tenth of a photograph's time; under Dask, whose nanny has every block handed back, a quarter.
    It is a setting of the whole process, and so only for workers.
    """
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        if not mallopt(_M_MMAP_THRESHOLD, 48 << 20):
            mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that older versions take
        mallopt(_M_TRIM_THRESHOLD, 96 << 20)


class Ledger:
    """What each worker has reserved, and since when. First come, first served; the first never waits.

    A worker writes only its own two numbers, so there is no lock for a killed one to leave held.
    """

    def __init__(self, buffer: Any, limit: int) -> None:
        """`buffer` is `size(workers)` bytes of zeros that all workers see."""
        cells = memoryview(buffer).cast("B").cast("q")
        self._bytes, self._since = cells[0::2], cells[1::2]
        self._budget = limit - len(self._bytes) * _BYTES_PER_WORKER

    @staticmethod
    def size(workers: int) -> int:
        return 16 * workers

    def join(self, worker: int) -> None:
        """From now on, this thread's large arrays wait for their turn."""
        reserve_memory.set(functools.partial(self._reserve, worker))
        _release.set(functools.partial(self._release, worker))

    def _reserve(self, worker: int, size: int) -> None:
        """Wait until there is room for an array of `size` bytes, and keep it until it is released."""
        self._bytes[worker] = wanted = max(self._bytes[worker], _COPIES * (size - ALWAYS_FITS))
        self._since[worker] = self._since[worker] or time.monotonic_ns()
        while (ahead := self._reserved_before(worker)) and ahead + wanted > self._budget:
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _release(self, worker: int) -> None:
        self._since[worker] = self._bytes[worker] = 0

    def _reserved_before(self, worker: int) -> int:
        turns = list(zip(self._since.tolist(), range(len(self._bytes)), strict=True))
        return sum(self._bytes[other] for since, other in turns if since and (since, other) < turns[worker])
