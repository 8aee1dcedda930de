"""Share one large call between the cores that the process may use."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent import futures

from preshape.machine import usable_cores

# Waking a thread takes some 50 microseconds, so each must have several times that to do.
_LEAST_BYTES_PER_THREAD = 1 << 20
LEAST_BYTES_TO_SPREAD = 2 * _LEAST_BYTES_PER_THREAD
# Several, so that a core that is late or shared takes fewer of them.
_PARTS_PER_THREAD = 4


def spread(run: Callable[[int, int], object], units: int, size: int) -> None:
    """Call `run(start, stop)` on ranges that cover `units`, which together move about `size` bytes."""
    most = min(units, size // _LEAST_BYTES_PER_THREAD)
    if most < 2 or (threads := min(most, usable_cores())) < 2:
        run(0, units)
        return
    parts = min(most, _PARTS_PER_THREAD * threads)
    remaining, task = iter(range(parts)), [run]
    errors: list[BaseException] = []

    def work(busy: "threading.Lock") -> None:
        with busy:
            try:
                for part in remaining:
                    task[0](units * part // parts, units * (part + 1) // parts)
            except BaseException as error:
                errors.append(error)

    locks = [threading.Lock() for _ in range(threads)]
    # Once the main thread has ended, or where no thread can be started, the caller takes every part.
    with contextlib.suppress(RuntimeError):
        for lock in locks[1:]:
            _pool().submit(work, lock)
    work(locks[0])
    for lock in locks:
        with lock:  # a helper that starts after this finds no part left
            pass
    task.clear()  # or a helper that is still queued would keep the result in memory
    if errors:
        raise errors[0]


@functools.cache
def _pool() -> futures.Executor:
    return futures.ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="preshape")


if hasattr(os, "register_at_fork"):  # a forked child, such as a data loader's, has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
