"""Run jobs on this machine's threads. Codecs and kernels release the GIL, so threads fill the cores."""

import contextlib
import queue
import threading
from collections.abc import Iterator, Sequence

from preshape.batch.jobs import Job, Outcome, Task, attempt

_WAITING_OUTCOMES = 1024


@contextlib.contextmanager
def run_on_threads(task: Task, jobs: Sequence[Job], workers: int) -> Iterator[Iterator[Outcome]]:
    """Give an outcome per job, as each finishes."""
    remaining = iter(jobs)
    finished: queue.Queue[Outcome | BaseException] = queue.Queue(_WAITING_OUTCOMES)
    stopped = threading.Event()

    def work() -> None:
        try:
            while not stopped.is_set() and (job := next(remaining, None)):
                finished.put(attempt(task, job))
        except BaseException as error:
            finished.put(error)

    def collect() -> Iterator[Outcome]:
        for _ in jobs:
            result = finished.get()
            if isinstance(result, BaseException):
                raise result
            yield result

    # Daemons, and never the main thread: Ctrl-C must not wait for a long call into a codec.
    for _ in range(min(workers, len(jobs))):
        threading.Thread(target=work, daemon=True).start()
    try:
        yield collect()
    finally:
        stopped.set()
