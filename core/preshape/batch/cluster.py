"""Run jobs on a Dask cluster whose workers share the file system. Only paths and options travel."""

import functools
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, nullcontext, suppress

from preshape.atomic import marker_beside
from preshape.batch.connection import Connection, connect
from preshape.batch.jobs import Job, Outcome, Task, remove_partial_outputs
from preshape.batch.remote import Site, check_worker, run_chunk
from preshape.errors import UnavailableError

LARGEST_CHUNK = 256
_CHUNKS_PER_THREAD = 2
_CHUNKS_PER_SECOND = 100
_SHORTEST_CHUNK_SECONDS = 0.5
_SECONDS_BETWEEN_COUNTS = 1


@contextmanager
def run_on_cluster(
    task: Task, jobs: Sequence[Job], address: str, prepare: Callable[[], object] | None = None
) -> Iterator[Iterator[Outcome]]:
    """Check the cluster, then give an outcome per job, as each chunk finishes.

    `prepare` runs on every worker first, and raises `UnavailableError` where the task cannot run.
    """
    output = jobs[0].output if jobs else None
    with connect(address) as connection, marker_beside(output) if output else nullcontext() as marker:
        site = Site(os.getcwd(), _sample_inputs(jobs), marker)
        connection.count_threads()
        connection.call_on_every_worker(functools.partial(check_worker, site, prepare))
        try:
            yield _feed(connection, functools.partial(run_chunk, site, task), jobs)
        except UnavailableError:
            remove_partial_outputs(jobs)
            raise
        remove_partial_outputs(jobs)


def chunk_size(remaining: int, threads: int, seconds_per_file: float | None) -> int:
    """Long enough to spare the scheduler, and shorter towards the end so that workers finish together."""
    if seconds_per_file is None:
        return 1
    seconds = max(_SHORTEST_CHUNK_SECONDS, threads / _CHUNKS_PER_SECOND)
    fair_share = remaining // (_CHUNKS_PER_THREAD * threads)
    return max(1, min(LARGEST_CHUNK, fair_share, int(seconds / max(seconds_per_file, 1e-6))))


def _feed(
    connection: Connection,
    run: Callable[[Sequence[Job]], tuple[list[Outcome], float]],
    jobs: Sequence[Job],
) -> Iterator[Outcome]:
    """Dask retries a lost chunk by itself. The files of a chunk that it gives up on are suspects.

    Dask blames all that a dead worker held, so a suspect is tried with nothing else in flight.
    """
    in_flight: dict[Future[tuple[list[Outcome], float] | None], Sequence[Job]] = {}
    suspects: deque[Job] = deque()
    on_trial: Job | None = None
    sent, threads, next_count = 0, 0, 0.0
    seconds_per_file: float | None = None

    def send(chunk: Sequence[Job]) -> None:
        in_flight[connection.submit(functools.partial(run, chunk))] = chunk

    while in_flight or suspects or sent < len(jobs):
        if time.monotonic() >= next_count:
            threads = connection.count_threads()
            next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        if not in_flight:
            on_trial = suspects.popleft() if suspects else None
            if on_trial:
                send([on_trial])
        while (
            not (suspects or on_trial) and sent < len(jobs) and len(in_flight) < _CHUNKS_PER_THREAD * threads
        ):
            size = chunk_size(len(jobs) - sent, threads, seconds_per_file)
            send(jobs[sent : sent + size])
            sent += size
        for future in wait(in_flight, _SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED).done:
            chunk = in_flight.pop(future)
            if result := future.result():
                outcomes, seconds = result
                seconds_per_file = seconds / len(chunk)
                yield from outcomes
            elif on_trial:
                cause = "kills every worker that tries it; see the workers' logs and their memory limit"
                yield Outcome(on_trial, "failed", error=cause)
            else:
                suspects.extend(chunk)


def _sample_inputs(jobs: Sequence[Job]) -> tuple[tuple[str, int], ...]:
    by_device = {}
    folders_seen = set()
    for job in jobs:
        if (folder := os.path.dirname(job.input)) not in folders_seen:
            with suppress(OSError):
                status = os.stat(job.input)
                by_device[status.st_dev] = (job.input, status.st_size)
                folders_seen.add(folder)
    return tuple(by_device.values())
