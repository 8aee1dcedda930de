"""Feeds items to any pool of workers, in chunks. A worker that dies costs at most the item that killed it."""

import heapq
import queue
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any, NamedTuple, Protocol

from preshape.workers.memory import release_memory

LARGEST_CHUNK = 256
CHUNKS_PER_WORKER = 2
"""In flight: one at work, and one waiting so that the worker is not idle while its reply is read."""
CHUNKS_AHEAD = 4
"""For each worker, beyond the results that a caller who wants them in order has taken."""
_SECONDS_BETWEEN_COUNTS = 1
_OVERRUN = 2.5

ChunkFunction = Callable[[Iterator[Any]], Iterable[Any]]
"""Gives a result for each item, in order. It sees a whole chunk, so that it can share work between them."""


class Reply(NamedTuple):
    results: list[Any]
    """Of the first items: a chunk that proves slow is cut short, for others to share."""
    seconds: float


class WorkerCrashed(NamedTuple):
    """Takes the place of the result of an item that kills the worker that tries it."""

    cause: str


class Pool(Protocol):
    chunk_seconds: float
    """How long a chunk should last to repay sending it."""

    def count_workers(self) -> int:
        """Called before each wait, and so at least once a second."""

    def submit(self, items: Sequence[Any]) -> Future[Reply]:
        """Calls `run_chunk` on a worker. The future raises `BrokenExecutor` if a worker dies under it."""

    def describe_crash(self) -> str:
        """The latest."""


def run_chunk(function: ChunkFunction, items: Sequence[Any], chunk_seconds: float) -> Reply:
    started = time.perf_counter()

    def while_there_is_time() -> Iterator[Any]:
        deadline = started + _OVERRUN * chunk_seconds
        for item in items:
            yield item
            if time.perf_counter() > deadline:
                return
            release_memory()

    try:
        return Reply(list(function(while_there_is_time())), time.perf_counter() - started)
    finally:
        release_memory()


def chunk_size(remaining: int, workers: int, chunk_seconds: float, item_seconds: float | None) -> int:
    """Shorter towards the end, so that workers finish together."""
    if item_seconds is None:
        return 1
    fair_share = remaining // (CHUNKS_PER_WORKER * workers)
    return max(1, min(LARGEST_CHUNK, fair_share, int(chunk_seconds / max(item_seconds, 1e-7))))


def feed(pool: Pool, items: Sequence[Any], *, ordered: bool = False) -> Iterator[tuple[int, Any]]:
    """Each item's position and result, as chunks finish or `ordered`. An exception is raised again.

    A death takes other chunks with it, so their items are tried again, each with nothing else in flight.
    """
    unsent = [(0, len(items))] if items else []  # a heap, so that what comes back undone goes out first
    in_flight: dict[Future[Reply], range] = {}
    finished: queue.SimpleQueue[Future[Reply]] = queue.SimpleQueue()
    suspects: deque[int] = deque()
    early: dict[int, Any] = {}
    turn, remaining, on_trial = 0, len(items), False
    item_seconds: float | None = None

    def send(chunk: range) -> None:
        future = pool.submit(items[chunk.start : chunk.stop])
        in_flight[future] = chunk
        future.add_done_callback(finished.put)

    def take_back(positions: range) -> None:
        if positions:
            heapq.heappush(unsent, (positions.start, positions.stop))

    while remaining:
        workers = pool.count_workers()
        if not in_flight and (on_trial := bool(suspects)):
            send(range(first := suspects.popleft(), first + 1))
        size = chunk_size(remaining, workers, pool.chunk_seconds, item_seconds)
        horizon = turn + CHUNKS_AHEAD * workers * size if ordered else len(items)
        room = 0 if suspects or on_trial else CHUNKS_PER_WORKER * workers
        while unsent and unsent[0][0] < horizon and len(in_flight) < room:
            positions = range(*heapq.heappop(unsent))
            take_back(positions[size:])
            send(positions[:size])
        try:
            future = finished.get(timeout=_SECONDS_BETWEEN_COUNTS)
        except queue.Empty:
            continue
        chunk = in_flight.pop(future)
        try:
            results, seconds = future.result()
            item_seconds = seconds / len(results)
        except BrokenExecutor:
            if not on_trial:
                suspects.extend(chunk)
                continue
            results = [WorkerCrashed(pool.describe_crash())]
        take_back(chunk[len(results) :])
        remaining -= len(results)
        if not ordered:
            yield from enumerate(results, chunk.start)
            continue
        early.update(enumerate(results, chunk.start))
        del future, results
        while turn in early:
            yield turn, early.pop(turn)
            turn += 1
