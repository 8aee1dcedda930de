"""Work on this machine's threads. Codecs and kernels release the GIL, so threads fill the cores."""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from preshape.batch.jobs import Job, Outcome, Task, attempt

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAITING_RESULTS = 1024
# Waking for each result would take the GIL from the workers thousands of times a second.
_GATHERING_SECONDS = 0.02


def run_on_threads(
    task: Task, jobs: Sequence[Job], workers: int
) -> contextlib.AbstractContextManager[Iterator[Outcome]]:
    """Give an outcome per job, as each finishes."""
    return map_on_threads(functools.partial(attempt, task), jobs, workers)


@contextlib.contextmanager
def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, *, ordered: bool = False
) -> Iterator[Iterator[Result]]:
    """Give a result per item. Leaving the block starts no further item, and waits for none."""
    positions = iter(range(len(items)))
    finished: queue.Queue[tuple[int, Result] | BaseException] = queue.Queue(_WAITING_RESULTS)
    stopped = threading.Event()

    def work() -> None:
        try:
            while not stopped.is_set() and (position := next(positions, None)) is not None:
                finished.put((position, function(items[position])))
        except BaseException as error:
            finished.put(error)

    def collect() -> Iterator[Result]:
        early: dict[int, Result] = {}
        for turn in range(len(items)):
            while turn not in early:
                if finished.empty() and len(items) - turn > 2 * workers:
                    time.sleep(_GATHERING_SECONDS)
                if isinstance(arrival := finished.get(), BaseException):
                    raise arrival
                early[arrival[0] if ordered else turn] = arrival[1]
            yield early.pop(turn)

    try:
        # Daemons, and never the main thread: Ctrl-C must not wait for a long call into a codec.
        for _ in range(min(workers, len(items))):
            threading.Thread(target=work, daemon=True).start()
        yield collect()
    finally:
        stopped.set()
