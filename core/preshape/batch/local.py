"""Run jobs on this machine: on processes where they win, else on threads.

Threads queue for the GIL on small files, and a crash in one decoder ends them all. Processes cost a few
milliseconds each where they can be forked, and the whole start-up where they cannot.
"""

import contextlib
import functools
import operator
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from preshape.batch.jobs import Job, Outcome, Task, attempt, remove_partial_outputs
from preshape.errors import option
from preshape.workers.threads import map_on_threads

_FILES_THAT_REPAY_SPAWNING = 256
_BYTES_THAT_HIDE_A_FORK = 4 << 20
_all_but_the_job = operator.attrgetter(*(each.name for each in fields(Outcome)[1:]))


def start_method(jobs: Sequence[Job], device: str) -> str | None:
    """How worker processes should be started, or None for threads."""
    if device == "cuda":  # a GPU's context does not survive a fork, and one for each worker would fill it
        return None
    if len(jobs) < 2 and not any(_size(job.input) > _BYTES_THAT_HIDE_A_FORK for job in jobs):
        return None
    import multiprocessing

    if chosen := multiprocessing.get_start_method(allow_none=True):
        return chosen
    # Elsewhere, and beside other threads, a forked child may find a lock held for ever.
    if sys.platform == "linux" and threading.active_count() == 1:
        return "fork"
    return "spawn" if len(jobs) >= _FILES_THAT_REPAY_SPAWNING else None


@contextlib.contextmanager
def run_locally(
    task: Task, jobs: Sequence[Job], workers: int, method: str | None, *, stack: bool = False
) -> Iterator[Iterator[Outcome]]:
    """Give an outcome per job, as each finishes. For a `stack` they come in order, and no task writes."""
    if method is None:
        with map_on_threads(functools.partial(attempt, task), jobs, workers, ordered=stack) as outcomes:
            yield outcomes
        return
    from preshape.workers.processes import Death, map_on_processes

    function = functools.partial(_attempt_briefly, task)
    with map_on_processes(
        function,
        jobs,
        workers,
        method=method,
        ordered=stack,
        clean_up=None if stack else remove_partial_outputs,
    ) as pairs:
        yield (
            _failure(job, result.cause) if isinstance(result, Death) else Outcome(job, *result)
            for job, result in pairs
        )


def _attempt_briefly(task: Task, job: Job) -> tuple[Any, ...]:
    """A plain tuple unpickles several times as fast as an outcome, and the parent unpickles them all."""
    return _all_but_the_job(attempt(task, job))


def _failure(job: Job, cause: str) -> Outcome:
    advice = {
        "SIGKILL": f"memory may have run out, so try fewer {option('jobs')}",
        "SIGTERM": "it was stopped from outside",
        "SIGBUS": "the file may have been cut short while it was read",
    }.get(cause, "the file may be damaged")
    return Outcome(job, "failed", error=f"the process that worked on it died ({cause}); {advice}")


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
