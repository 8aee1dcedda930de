"""Share one large call between the cores that the process may use."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from preshape.machine import usable_cores

# Waking a thread takes some 50 microseconds, so each must have several times that to do.
_LEAST_BYTES_PER_THREAD = 1 << 20


def spread(run: Callable[[int, int], object], units: int, size: int) -> None:
    """Call `run(start, stop)` on ranges that cover `units`, which together move about `size` bytes."""
    parts = min(units, size // _LEAST_BYTES_PER_THREAD)
    if parts < 2 or (parts := min(parts, usable_cores())) < 2:
        run(0, units)
        return
    ranges = [(units * part // parts, units * (part + 1) // parts) for part in range(parts)]
    futures = [_pool().submit(run, *each) for each in ranges[1:]]
    run(*ranges[0])
    for future, each in zip(futures, ranges[1:], strict=True):
        if future.cancel():  # the pool is busy with other callers
            run(*each)
        else:
            future.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="preshape")


if hasattr(os, "register_at_fork"):  # a forked child, such as a data loader's, has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
