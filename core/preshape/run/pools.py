"""Where a run's jobs are done: on processes where they win, else on threads, or on a cluster if one is named.

Threads queue for the GIL on small files, and a crash in one decoder ends them all. Processes cost a few
milliseconds each where they can be forked, and the whole start-up where they cannot.
"""

import contextlib
import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Iterator, Sequence

from preshape.atomic import marker_beside
from preshape.backends import require_gpu
from preshape.errors import UnavailableError
from preshape.machine import usable_cores
from preshape.paths import STANDARD_OUTPUT, split_name
from preshape.run.options import Options
from preshape.run.shortcuts import do_jobs
from preshape.run.stack import StackFiles
from preshape.run.task import Job
from preshape.run.work import Work
from preshape.workers.feeder import Pool
from preshape.workers.threads import ThreadPool

_MIN_FILES_FOR_SPAWNING = 256
_MIN_BYTES_FOR_SUBPROCESS = 4 << 20
_SHARE_FILES = "workers need the same files under the same paths"


def open_pool(
    work: Work, jobs: Sequence[Job], options: Options
) -> tuple[contextlib.AbstractContextManager[Pool], Sequence[object]]:
    """The pool, and what to feed it for each job."""
    if options.scheduler is not None:
        return _cluster(work, jobs, options.scheduler), jobs
    do, workers = functools.partial(do_jobs, work), min(options.jobs or usable_cores(), len(jobs))
    if method := start_method(jobs, options.device, options.spawn):
        from preshape.workers.processes import ProcessPool

        work.device.share(workers, forks=method == "fork")
        with contextlib.suppress(OSError, NotImplementedError):  # no more processes, or no semaphores
            if method != "fork":
                return ProcessPool(do, workers, method), jobs
            # A forked worker has the jobs already, and needs only their numbers.
            pool = ProcessPool(lambda numbers: do(map(jobs.__getitem__, numbers)), workers, method)
            return pool, range(len(jobs))
    return ThreadPool(do, workers), jobs


def start_method(jobs: Sequence[Job], device: str, may_spawn: bool) -> str | None:
    """How worker processes should be started, or None for threads."""
    if device == "cuda":  # a GPU's context does not survive a fork, and one for each worker would fill it
        return None
    if len(jobs) < 2 and not any(_size(job.input) > _MIN_BYTES_FOR_SUBPROCESS for job in jobs):
        return None
    import multiprocessing

    if multiprocessing.current_process().daemon:  # such as a data loader's, which may have no children
        return None
    if may_spawn and (chosen := multiprocessing.get_start_method(allow_none=True)):
        return chosen
    # Elsewhere, and beside other threads, a forked child may find a lock held for ever.
    if sys.platform == "linux" and threading.active_count() == 1:
        return "fork"
    return "spawn" if may_spawn and len(jobs) >= _MIN_FILES_FOR_SPAWNING else None


@contextlib.contextmanager
def _cluster(work: Work, jobs: Sequence[Job], address: str) -> Iterator[Pool]:
    """Only paths and options travel, so each worker must first prove that it sees the same files."""
    from preshape.workers.cluster import connect

    locate = functools.partial(os.path.join, os.getcwd())
    writes = jobs[0].output != STANDARD_OUTPUT
    with marker_beside(jobs[0].output) if writes else contextlib.nullcontext() as marker:
        work = dataclasses.replace(
            work,
            directory=os.getcwd(),
            folder=locate(work.folder),
            marker=marker and locate(marker),
            stack=work.stack and StackFiles(locate(work.stack.output), None),
        )
        samples = [(locate(path), size) for path, size in _sample_inputs(jobs)]
        with connect(functools.partial(do_jobs, work), address) as pool:
            pool.count_workers()
            pool.call_on_every_worker(
                functools.partial(_check_worker, samples, work.marker, work.device.name)
            )
            yield pool


def _check_worker(inputs: Sequence[tuple[str, int]], marker: str | None, device: str) -> None:
    for path, size in inputs:
        if _size(path) != size:
            raise UnavailableError(f"it does not see the input {path}; {_SHARE_FILES}")
    if marker and not os.path.exists(marker):
        raise UnavailableError(
            f"it does not share the output folder {os.path.dirname(marker)}; {_SHARE_FILES}"
        )
    if device == "cuda":
        require_gpu()


def _sample_inputs(jobs: Sequence[Job]) -> list[tuple[str, int]]:
    """The path and size of an input on each file system."""
    by_device = {}
    for path in {split_name(job.input)[0]: job.input for job in jobs}.values():
        with contextlib.suppress(OSError):
            status = os.stat(path)
            by_device[status.st_dev] = path, status.st_size
    return list(by_device.values())


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return -1
