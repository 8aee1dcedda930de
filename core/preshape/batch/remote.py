"""What a cluster's worker runs: the proof that it can take part, and a chunk of jobs."""

import os
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from preshape.batch.jobs import Job, Outcome, Task, attempt
from preshape.errors import UnavailableError
from preshape.version import __version__
from preshape.workers.memory import reuse_freed_memory

_SHARE_FILES = "workers need the same files under the same paths"


@dataclass(frozen=True)
class Site:
    """What a worker must find to be working on the same files as the machine that sent the jobs."""

    directory: str
    """Where relative paths start."""
    inputs: tuple[tuple[str, int], ...]
    """The path and size of an input on each file system."""
    marker: str | None
    """A file beside the outputs that exists only while the run lasts."""

    def locate(self, path: str) -> str:
        return os.path.join(self.directory, path)

    def require_marker(self) -> None:
        if self.marker is not None and not os.path.exists(self.locate(self.marker)):
            folder = os.path.dirname(self.locate(self.marker))
            raise UnavailableError(f"it does not share the output folder {folder}; {_SHARE_FILES}")


def pack(call: Callable[[], object]) -> bytes:
    """Bytes that make `call` when they are unpickled, giving its pickled result.

    The scheduler passes bytes on unread, so it needs no preshape of its own.
    """

    class Envelope:
        def __reduce__(self) -> tuple[object, ...]:
            return unpack, (__version__, pickle.dumps(call))

    return pickle.dumps(Envelope())


def unpack(version: str, call: bytes) -> bytes:
    """Other versions call this too: its name and arguments must not change."""
    if version != __version__:
        raise UnavailableError(f"it has preshape {__version__}; install {version} on every worker")
    return pickle.dumps(pickle.loads(call)())


def check_worker(site: Site, prepare: Callable[[], object] | None) -> None:
    for path, size in site.inputs:
        try:
            shared = os.stat(site.locate(path)).st_size == size
        except OSError:
            shared = False
        if not shared:
            raise UnavailableError(f"it does not see the input {site.locate(path)}; {_SHARE_FILES}")
    site.require_marker()
    if prepare:
        prepare()


def run_chunk(site: Site, task: Task, jobs: Sequence[Job]) -> tuple[list[Outcome], float]:
    """The outcomes, with paths as the user typed them, and the seconds they took."""
    reuse_freed_memory()
    started = time.perf_counter()
    outcomes = []
    for job in jobs:
        # Catches a worker that joined late without the files. It also ends the chunk after Ctrl-C, as Dask
        # cannot stop a running task.
        site.require_marker()
        located = job._replace(input=site.locate(job.input), output=job.output and site.locate(job.output))
        outcome = attempt(task, located)
        outcome.job = job
        if outcome.error and job.output and located.output:
            outcome.error = outcome.error.replace(located.output, job.output)
        outcomes.append(outcome)
    return outcomes, time.perf_counter() - started
