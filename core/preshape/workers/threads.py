"""Map a function over threads, which fill the cores when it spends its time in codecs and kernels."""

import contextlib
import functools
import itertools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from preshape.machine import reserve_memory, usable_memory
from preshape.workers.memory import Ledger, affordable

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD_PER_THREAD = 4
"""How many items each thread may begin beyond the results that the caller has taken."""


@contextlib.contextmanager
def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, *, ordered: bool = False
) -> Iterator[Iterator[Result]]:
    """Give a result per item, as each finishes or `ordered` as the items are. An exception is raised again.

    Fewer threads run where memory is short. Leaving the block starts no further item, and waits for none.
    """
    limit = usable_memory()
    count = min(workers, len(items), affordable(limit))
    ledger = Ledger(bytearray(Ledger.size(count)), limit)
    waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    finished: queue.SimpleQueue[tuple[int, Result] | BaseException] = queue.SimpleQueue()
    stopped = threading.Event()
    positions = iter(range(len(items)))

    def work(worker: int) -> None:
        reserve_memory.set(functools.partial(ledger.reserve, worker))
        try:
            while (position := waiting.get()) is not None and not stopped.is_set():
                finished.put((position, function(items[position])))
                ledger.release(worker)
        except BaseException as error:
            ledger.release(worker)
            finished.put(error)

    def release(number: int) -> None:
        for position in itertools.islice(positions, number):
            waiting.put(position)

    def collect() -> Iterator[Result]:
        early: dict[int, Result] = {}
        for turn in range(len(items)):
            while turn not in early:
                if isinstance(arrival := finished.get(), BaseException):
                    raise arrival
                early[arrival[0] if ordered else turn] = arrival[1]
            release(1)
            yield early.pop(turn)

    try:
        release(AHEAD_PER_THREAD * count)
        for started in range(count):
            try:
                # Daemons, and never the main thread: Ctrl-C must not wait for a long call into a codec.
                threading.Thread(target=work, args=[started], daemon=True).start()
            except RuntimeError:  # the system allows no more threads
                if not started:
                    raise
                break
        yield collect()
    finally:
        stopped.set()
        for _ in range(count):
            waiting.put(None)
