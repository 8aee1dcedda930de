"""What a worker process runs: chunks of items from its parent, until the parent ends it or is gone."""

import ctypes
import functools
import os
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from preshape.atomic import abandon_writes
from preshape.machine import core_share, reserve_memory
from preshape.workers.memory import Ledger, reuse_freed_memory

IDLE = -1
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_LONGEST_CHUNK_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1  # from prctl.h


class Setup(NamedTuple):
    """What all workers of one pool are given."""

    function: Callable[[Any], Any]
    items: Sequence[Any] | None
    """All of them, for a forked worker. Any other is sent each chunk's."""
    positions: Any
    """Shared memory with the position of the item that each worker is on, or `IDLE`."""
    reservations: Any
    memory: int
    cores: int
    warning_filters: list[Any]


class Reply(NamedTuple):
    results: list[Any]
    """Of the first items of the chunk: a chunk that proves slow is cut short, for others to share."""
    seconds: float
    error: Exception | None


def serve(setup: Setup, worker: int, parent: Connection, inherited: Sequence[Connection]) -> NoReturn:
    """`inherited` are the parent's own ends of its pipes, which would hide its death if they stayed open."""
    for connection in inherited:
        connection.close()
    _follow_parent()
    chunks: queue.SimpleQueue[tuple[int, int, Sequence[Any]]] = queue.SimpleQueue()
    # Reading all the time, so that the parent can never wait to send while this process waits to reply.
    threading.Thread(target=_receive, args=[parent, chunks], daemon=True).start()
    positions, ledger = as_numbers(setup.positions), Ledger(setup.reservations, setup.memory)
    reuse_freed_memory()
    warnings.filters = setup.warning_filters  # a spawned process starts with the defaults
    core_share.set(setup.cores)
    reserve_memory.set(functools.partial(ledger.reserve, worker))
    while True:
        start, stop, items = chunks.get()
        items = items if setup.items is None else setup.items[start:stop]
        results, error, started = [], None, time.perf_counter()
        try:
            for position, item in enumerate(items, start):
                positions[worker] = position
                results.append(setup.function(item))
                ledger.release(worker)
                if time.perf_counter() - started > _LONGEST_CHUNK_SECONDS:
                    break
        except Exception as raised:
            error = raised
        try:
            parent.send(Reply(results, time.perf_counter() - started, error))
        except OSError:
            _exit()
        positions[worker] = IDLE


def as_numbers(buffer: Any) -> "memoryview[int]":
    return memoryview(buffer).cast("B").cast("q")


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and on Linux die with it even during a call that holds the GIL."""
    for number in STOP_SIGNALS:
        ignored = number == signal.SIGINT or signal.getsignal(number) == signal.SIG_IGN
        signal.signal(number, signal.SIG_IGN if ignored else signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _receive(parent: Connection, chunks: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            chunks.put(parent.recv())
    finally:
        _exit()


def _exit() -> NoReturn:
    abandon_writes()
    os._exit(1)
