"""What surrounds an operation, wherever it runs: an error, or an input that changes, fails one job."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from preshape.atomic import HeldBack
from preshape.errors import (
    FileError,
    Note,
    UnavailableError,
    UnsuitableFileError,
    describe_error,
    option,
    warnings_go_to,
)
from preshape.paths import STANDARD_OUTPUT, extension_of
from preshape.run.device import DeviceChoice
from preshape.run.publishing import Claim, Publisher
from preshape.run.record import Entry, Stamp, stamp_of
from preshape.run.results import Result
from preshape.run.stack import Rows, StackFiles
from preshape.run.task import Job, Task

GROUP = 32
"""So many quick jobs are finished together: they share an append to the record, and each step's code stays in
the processor's caches. More would leave another run longer to take one of their names."""

# Plain tuples, as named ones take as long to make and pickle as a thumbnail takes to resize.
Done = tuple[Result | dict[str, Any], Entry | None, Rows | None]
"""The result or a precedent's facts, and the entry only where a manifest or a stack needs it."""
_Attempt = tuple[Job, Job, Task, HeldBack, Stamp | None]
"""The job as it was typed and as it is found here, and what its operation left."""


@dataclass(kw_only=True)
class Work(Publisher):
    """Calls the operation for each of some jobs, and publishes what it made."""

    device: DeviceChoice
    substitutes: Mapping[str, str] = field(default_factory=dict)
    stack: StackFiles | None = None
    directory: str = ""
    """On a cluster, where relative paths start."""

    def __call__(self, jobs: Iterable[Job]) -> list[Done]:
        finished: list[Done] = []
        group: list[_Attempt] = []
        try:
            for typed in jobs:
                self.require_run()
                job = self.located(typed)
                result, held = Result(typed.input, typed.output), HeldBack(job.output)
                task = Task(job, result, self.device, self.stack and Rows(self.stack, job.row))
                group.append((typed, job, task, held, self._operate(job, task, held)))
                # Only a job's own output is known to have a name that no other job's has.
                if len(group) == GROUP or task.rows or len(held.files) > (job.output in held.files):
                    finished += self._finish(group)
                    group = []
            return finished + self._finish(group)
        except BaseException:
            for *_, held, _ in group:
                held.discard()
            raise

    def _operate(self, job: Job, task: Task, held: HeldBack) -> Stamp | None:
        """The sources' stamp from before they were read, or None if the job has failed."""
        token = warnings_go_to.set(task.warn)
        try:
            stamp = stamp_of(task.sources + task.sidecars)
            try:
                with held:
                    self.operation(task)
            except Exception:
                _require_unchanged(task, stamp)  # a change explains any error
                raise
        except UnavailableError:
            raise
        except Exception as error:
            _fail(job, task.result, error)
            return None
        finally:
            warnings_go_to.reset(token)
        return stamp

    def _finish(self, group: list[_Attempt]) -> list[Done]:
        finished: list[Done] = []
        claims, claimants = list[Claim](), list[int]()
        for typed, job, task, held, stamp in group:
            done: Done = task.result, None, None
            try:
                if stamp is not None:
                    _require_unchanged(task, stamp)
                    entry = self.entry_of(typed if typed.input in self.copies else job, stamp, task.lines)
                    if task.rows:
                        task.rows.finish()
                    elif job.output != STANDARD_OUTPUT:
                        self.claim(job, entry, held, task.warn, task.unwritten)
                        claims.append((job, entry, held, task.warn))
                        claimants.append(len(finished))
                    if self.manifest or self.stack:
                        done = task.result, entry, task.rows
            except Exception as error:
                held.discard()
                _fail(job, task.result, error)
            finished.append(done)
        for number, failure in self.commit(claims) if claims else ():
            (job, _, held, _), result = claims[number], group[claimants[number]][2].result
            held.discard()
            _fail(job, result, failure)
            finished[claimants[number]] = result, None, None
        for _, job, task, _, _ in group if self.substitutes else ():
            if task.result.status == "ok" and (own := extension_of(job.input)) in self.substitutes:
                cause = f"as .{own} cannot be written; see {option('format')}"
                task.warn(Note(f"became .{self.substitutes[own]}, {cause}"))
        return finished

    def located(self, job: Job) -> Job:
        if job.input in self.copies:
            sources = tuple(self.copies.get(each, each) for each in job.sources)
            return job._replace(input=self.copies[job.input], sources=sources)
        if not self.directory:
            return job
        paths = (job.input, job.origin or job.input, *job.sources)
        source, origin, *others = (os.path.join(self.directory, each) for each in paths)
        output = job.output if job.output == STANDARD_OUTPUT else os.path.join(self.directory, job.output)
        sidecars = tuple(os.path.join(self.directory, each) for each in job.sidecars)
        return job._replace(
            input=source, output=output, sources=tuple(others), sidecars=sidecars, origin=origin
        )


def _require_unchanged(task: Task, stamp: Stamp) -> None:
    if stamp_of(task.sources + task.sidecars) != stamp:
        raise FileError("changed while it was read; run again once it is written")


def _fail(job: Job, result: Result, error: Exception) -> None:
    message = describe_error(error, job.input).replace(job.input, result.input)
    message = message.replace(job.output, result.output or job.output)
    result.fail(message, ignored=job.optional and isinstance(error, UnsuitableFileError))
