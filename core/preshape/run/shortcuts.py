"""Small jobs that an operation can do from bytes to bytes, as it has done one like them before.

A shortcut has no word for a warning or an error. Any job that would need one goes the long way instead.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from preshape.atomic import HeldBack
from preshape.errors import PreshapeError
from preshape.io.sources import READING
from preshape.run.publishing import Claim
from preshape.run.record import stamp_of
from preshape.run.task import Job, give_up
from preshape.run.work import GROUP, Done, Work

_MOST_BYTES = 1 << 18
"""Of an input. A larger one gains nothing that shows, and would be read twice if it had no precedent."""

_Attempt = tuple[Job, Job, Any]
"""A job as it was typed and as it is found here; and None, or its stamp, its output and its precedent."""


def do_jobs(work: Work, jobs: Iterable[Job]) -> list[Done]:
    """The function that threads, processes and a cluster all call on chunks of the jobs."""
    if work.copies or work.stack:
        return work(jobs)
    finished: list[Done] = []
    for has_shortcut, run in itertools.groupby(_attempts(work, jobs), lambda each: each[2] is not None):
        if not has_shortcut:
            finished += work(typed for typed, _, _ in run)
            continue
        while group := list(itertools.islice(run, GROUP)):
            finished += _publish(work, group) or work(typed for typed, _, _ in group)
    return finished


def _attempts(work: Work, jobs: Iterable[Job]) -> Iterator[_Attempt]:
    for typed in jobs:
        job, made = work.located(typed) if work.directory else typed, None
        if shortcut := work.operation.shortcut_for(job):
            try:
                descriptor = os.open(job.input, READING)
                try:
                    status = os.fstat(descriptor)
                    data = os.read(descriptor, status.st_size) if status.st_size <= _MOST_BYTES else b""
                finally:
                    os.close(descriptor)
                if len(data) == status.st_size and (found := shortcut(data)):
                    made = (status.st_size, status.st_mtime_ns, status.st_ctime_ns), *found
            except Exception:  # which the operation will meet too, and report
                pass
        yield typed, job, made


def _publish(work: Work, group: list[_Attempt]) -> list[Done] | None:
    claims: list[Claim] = []
    finished: list[Done] = []
    work.require_run()
    try:
        for _, job, (stamp, data, precedent) in group:
            if stamp_of((job.input,)) != stamp:
                return None
            entry, held = work.entry_of(job, stamp, precedent.lines), HeldBack(job.output)
            claims.append((job, entry, held, give_up))
            work.claim(job, entry, held, give_up, data)
            finished.append((precedent.facts, entry if work.manifest else None, None))
        return None if work.commit(claims) else finished
    except (PreshapeError, OSError):
        return None
    finally:
        for _, _, held, _ in claims:
            if held.files:
                held.discard()
