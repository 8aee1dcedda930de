"""Map a function over worker processes, in chunks. A worker that dies costs only the item that it was on.

The standard pools cannot do that: one hangs when a worker dies, and the other gives up all its work.
"""

import contextlib
import heapq
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, Generic, TypeVar

from preshape.errors import UnavailableError
from preshape.machine import shared_memory_limit, usable_cores
from preshape.workers.child import IDLE, STOP_SIGNALS, Reply, Setup, as_numbers, serve
from preshape.workers.memory import Ledger, affordable

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK_SECONDS = 0.04
_CHUNK_BYTES = 1 << 20
_LARGEST_CHUNK = 256
_CHUNKS_AHEAD = 4
_DESCRIPTORS_PER_WORKER = 4
_MOST_WORKERS_ON_WINDOWS = 60


@dataclass(frozen=True)
class Death:
    """Takes the place of the result of the item that a worker died on."""

    cause: str
    """Such as SIGSEGV."""


@contextlib.contextmanager
def map_on_processes(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int,
    *,
    method: str,
    ordered: bool = False,
    clean_up: Callable[[list[Item]], None] | None = None,
) -> Iterator[Iterator[tuple[Item, Result | Death]]]:
    """Give each item with its result, as chunks finish or `ordered` as the items are.

    `method` is one of multiprocessing's ways to start a process. An exception is raised again. The function
    may be called twice for an item, if a worker dies before it has replied. Leaving the block kills the
    workers; `clean_up` is given the items that dead workers were on.
    """
    pool = _Pool(
        function, items, min(workers, len(items), _most_workers()), method, clean_up or (lambda _: None)
    )
    try:
        pool.start()
        yield pool.in_order() if ordered else pool.as_finished()
    finally:
        pool.stop()


def _most_workers() -> int:
    if sys.platform == "win32":
        return _MOST_WORKERS_ON_WINDOWS
    descriptors = os.sysconf("SC_OPEN_MAX") // _DESCRIPTORS_PER_WORKER - 4
    return max(1, min(affordable(shared_memory_limit()), descriptors))


@dataclass
class _Worker:
    number: int
    process: Any
    connection: Any
    chunks: deque[range] = field(default_factory=deque)
    """The positions that it has been sent and has not replied to."""


class _Pool(Generic[Item, Result]):
    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        count: int,
        method: str,
        clean_up: Callable[[list[Item]], None],
    ) -> None:
        self._items, self._count, self._clean_up = items, count, clean_up
        self._context: Any = multiprocessing.get_context(method)
        self._forks = method == "fork"
        positions, reservations = self._shared(8 * count), self._shared(Ledger.size(count))
        cores = max(1, usable_cores() // count)
        self._setup = Setup(
            function,
            items if self._forks else None,
            positions,
            reservations,
            shared_memory_limit(),
            cores,
            list(warnings.filters),
        )
        self._positions, self._ledger = as_numbers(positions), Ledger(reservations, self._setup.memory)
        self._workers: dict[Any, _Worker] = {}
        self._unsent = [(0, len(items))]
        """A heap of ranges, so that what comes back undone goes out first."""
        self._chunk_size = 1
        self._idle_deaths = 0

    def start(self) -> None:
        if not self._forks and sys.platform != "win32":
            from multiprocessing import resource_tracker

            # Started along with the first worker, it would end the hold on signals.
            resource_tracker.ensure_running()
        for number in range(self._count):
            try:
                self._send(self._start_worker(number), len(self._items))
            except OSError:  # the system allows no more processes
                if not self._workers:
                    raise
                break

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.process.kill()
        unfinished = [self._bury(worker) for worker in list(self._workers.values())]
        self._clean_up([self._items[position] for position in unfinished if position is not None])

    def as_finished(self) -> Iterator[tuple[Item, Result | Death]]:
        for start, results in self._replies(lambda: len(self._items)):
            yield from zip(self._items[start : start + len(results)], results, strict=True)

    def in_order(self) -> Iterator[tuple[Item, Result | Death]]:
        early: dict[int, list[Any]] = {}
        turn = 0

        def horizon() -> int:
            return turn + _CHUNKS_AHEAD * self._count * self._chunk_size

        for start, results in self._replies(horizon):
            early[start] = results
            while ready := early.pop(turn, None):
                yield from zip(self._items[turn : turn + len(ready)], ready, strict=True)
                turn += len(ready)

    def _replies(self, horizon: Callable[[], int]) -> Iterator[tuple[int, list[Any]]]:
        """A first position and its results, one or more. No chunk is sent that starts beyond `horizon`."""
        while True:
            # Quick items get a second chunk in waiting, so that a worker is not idle while we read.
            for depth in range(1 if self._chunk_size == 1 else 2):
                for worker in self._workers.values():
                    if len(worker.chunks) <= depth:
                        self._send(worker, horizon())
            if not any(worker.chunks for worker in self._workers.values()):
                return
            for connection in wait(list(self._workers)):
                worker = self._workers[connection]
                try:
                    message = worker.connection.recv_bytes()
                except (EOFError, OSError):
                    yield from self._replace(worker)
                    continue
                reply: Reply = pickle.loads(message)
                chunk = worker.chunks.popleft()
                if reply.results:
                    self._take_back(chunk[len(reply.results) :])
                    self._resize_chunks(reply, len(message))
                    yield chunk.start, reply.results
                if reply.error:
                    raise reply.error

    def _send(self, worker: _Worker, horizon: int) -> None:
        if not self._unsent or self._unsent[0][0] >= horizon:
            return
        # Shorter towards the end, so that workers finish together.
        fair_share = sum(stop - start for start, stop in self._unsent) // (2 * self._count)
        unsent = range(*heapq.heappop(self._unsent))
        chunk = unsent[: max(1, min(self._chunk_size, fair_share))]
        self._take_back(unsent[len(chunk) :])
        worker.chunks.append(chunk)
        items = () if self._forks else self._items[chunk.start : chunk.stop]
        with contextlib.suppress(OSError):  # it is dead, which reading will show
            worker.connection.send((chunk.start, chunk.stop, items))

    def _take_back(self, positions: range) -> None:
        if positions:
            heapq.heappush(self._unsent, (positions.start, positions.stop))

    def _resize_chunks(self, reply: Reply, size: int) -> None:
        self._idle_deaths = 0
        growth = min(_CHUNK_SECONDS / max(reply.seconds, 1e-6), _CHUNK_BYTES / size)
        self._chunk_size = max(1, min(_LARGEST_CHUNK, int(len(reply.results) * growth)))

    def _start_worker(self, number: int) -> _Worker:
        ours, theirs = self._context.Pipe()
        self._positions[number] = IDLE
        inherited = [ours, *self._workers] if self._forks else []
        process = self._context.Process(target=serve, args=(self._setup, number, theirs, inherited))
        with theirs, _signals_held():
            process.start()
            self._workers[ours] = _Worker(number, process, ours)
        return self._workers[ours]

    def _replace(self, worker: _Worker) -> Iterator[tuple[int, list[Any]]]:
        position = self._bury(worker)
        cause = _describe_exit(worker.process.exitcode)
        for chunk in worker.chunks:
            if position is not None and position in chunk:
                self._take_back(range(chunk.start, position))
                chunk = range(position + 1, chunk.stop)
            self._take_back(chunk)
        if position is not None:
            self._clean_up([self._items[position]])
            yield position, [Death(cause)]
        else:
            self._idle_deaths += 1
            if self._idle_deaths > 2 * self._count:
                raise UnavailableError(f"worker processes keep dying before they do any work ({cause})")
        if self._unsent:
            self._start_worker(worker.number)

    def _bury(self, worker: _Worker) -> int | None:
        """Wait for its end, and give the position of the item that it was on."""
        worker.process.join()
        del self._workers[worker.connection]
        worker.connection.close()
        self._ledger.release(worker.number)
        position = self._positions[worker.number]
        return position if any(position in chunk for chunk in worker.chunks) else None

    def _shared(self, size: int) -> Any:
        return mmap.mmap(-1, size) if self._forks else self._context.RawArray("B", size)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A new process inherits the hold, and ends it once it has its own handlers."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _describe_exit(code: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(-code).name
    return f"exit code {code}"
