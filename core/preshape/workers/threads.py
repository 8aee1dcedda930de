"""A pool of threads, which fill the cores when the work is in codecs and kernels."""

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from preshape.machine import usable_memory
from preshape.workers.feeder import ChunkFunction, Reply, feed, run_chunk
from preshape.workers.memory import Ledger, affordable

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    """Fewer threads run where memory is short. After an exception, leaving the block waits for none."""

    chunk_seconds = 0.002

    def __init__(self, function: ChunkFunction, workers: int) -> None:
        limit = usable_memory()
        self._function, self._count = function, max(1, min(workers, affordable(limit)))
        ledger, numbers = Ledger(bytearray(Ledger.size(self._count)), limit), itertools.count()
        context = contextvars.copy_context()

        def start() -> None:
            for variable, value in context.items():
                variable.set(value)
            ledger.join(next(numbers))

        self._executor = ThreadPoolExecutor(self._count, initializer=start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._executor.shutdown(wait=error is None, cancel_futures=True)

    def count_workers(self) -> int:
        return self._count

    def submit(self, items: Sequence[Any]) -> Future[Reply]:
        return self._executor.submit(run_chunk, self._function, items, self.chunk_seconds)

    def describe_crash(self) -> str:
        return "its thread could not start"


@contextlib.contextmanager
def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, *, ordered: bool = False
) -> Iterator[Iterator[Result]]:
    """Give a result per item, as each finishes or `ordered` as the items are. Exceptions are raised again."""
    with ThreadPool(functools.partial(map, function), min(workers, len(items))) as pool:
        yield (result for _, result in feed(pool, items, ordered=ordered))
