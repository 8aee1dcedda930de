"""One run of a command: skip what is done, give the rest to workers, and gather their outcomes."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

from preshape.atomic import remove_leftovers
from preshape.backends import load_backend
from preshape.batch import originals
from preshape.batch.device import DeviceChoice
from preshape.batch.inventory import Inventory
from preshape.batch.jobs import Job, Outcome, Task, remove_partial_outputs
from preshape.batch.local import run_locally, start_method
from preshape.batch.pipes import regular_files
from preshape.batch.work import Work, is_up_to_date
from preshape.machine import usable_cores
from preshape.paths import extension_of

if TYPE_CHECKING:
    from preshape.batch.sinks import Stack


class Run:
    """Making one starts the workers, which last until `resources` closes."""

    def __init__(
        self, found: Inventory, make_task: Callable[[DeviceChoice], Task], resources: contextlib.ExitStack
    ) -> None:
        self._found, self._resources = found, resources
        self._device = DeviceChoice(found.request.device)
        self._work = self._wrap(make_task(self._device))
        pending, skipped = self._split()
        self.stack: Stack | None = None
        self.settled = len(found.batch.unreadable) + len(skipped)
        """How many of the outcomes need no work. They come first."""
        self.total = self.settled + len(pending)
        if found.request.device == "cuda" and found.request.scheduler is None:
            load_backend("cuda")
        if found.request.dry_run:
            rest: Iterator[Outcome] = map(Outcome, pending)
        else:
            rest = resources.enter_context(contextlib.closing(self._gather(self._start(pending))))
        self.outcomes = itertools.chain(
            found.batch.unreadable, (Outcome(job, "skipped") for job in skipped), map(self._as_typed, rest)
        )
        """One for each input. The stack and the manifest are written after the last."""

    def _wrap(self, task: Task) -> Work:
        found, request = self._found, self._found.request
        # Only the task knows the entries of a skipped input, and the names of its parts.
        entries = bool((found.manifest and not request.dry_run) or found.formats.parts)
        pipes = [] if request.dry_run else found.batch.pipes
        copies = self._resources.enter_context(regular_files(*pipes))
        inside = self._output_inside_input()
        return Work(
            task,
            entries=entries,
            rows=found.stack,
            resume=request.skip_existing and entries,
            folder_format=found.extension if found.extension in found.formats.folders else None,
            parts=bool(found.formats.parts),
            substitutes={} if found.extension else found.formats.substitutes,
            copies=dict(zip(pipes, copies, strict=True)),
            originals=os.path.abspath(inside) if inside and originals.may_be_in(inside) else None,
        )

    def _output_inside_input(self) -> str | None:
        return self._found.output if self._found.batch.holds_output and not self._found.one_output else None

    def _split(self) -> tuple[list[Job], list[Job]]:
        """The jobs to be done, and those that are known to be done already."""
        work, jobs = self._work, self._found.batch.jobs
        if work.resume or not self._found.request.skip_existing:
            return jobs, []
        is_done = getattr(work.task, "is_up_to_date", None)
        pending, skipped = list[Job](), list[Job]()
        for job in jobs:
            done = is_done(job) if is_done else is_up_to_date(job.input, job.output, work.folder_format)
            (skipped if done else pending).append(job)
        return pending, skipped

    def _start(self, jobs: list[Job]) -> Iterator[Outcome]:
        found, request = self._found, self._found.request
        if found.output and (found.one_output or os.path.exists(found.output)):
            remove_partial_outputs(found.batch.jobs)
        if found.output and found.stack:  # once the workers have stopped: the rows that were never stacked
            self._resources.callback(remove_leftovers, [found.output])
        inside = self._output_inside_input()
        unmarked = originals.folders_to_mark(inside) if inside else []
        self._device.files = len(jobs)
        if request.scheduler is None:
            workers, method = request.jobs or usable_cores(), start_method(jobs, request.device)
            if method:
                self._device.share(workers, forks=method == "fork")
            running = run_locally(self._work, jobs, workers, method, stack=found.stack)
        else:
            from preshape.batch.cluster import run_on_cluster

            prepare = functools.partial(load_backend, "cuda") if request.device == "cuda" else None
            running = run_on_cluster(self._work, jobs, request.scheduler, prepare)
        outcomes = self._resources.enter_context(running)
        originals.mark(unmarked)  # not before, as a run that cannot start must leave nothing
        return outcomes

    def _gather(self, outcomes: Iterator[Outcome]) -> Generator[Outcome, None, None]:
        found, manifest, passed_over = self._found, None, 0
        with contextlib.ExitStack() as files:
            if found.output and (found.stack or found.manifest):
                from preshape.batch.sinks import Manifest, Stack

                if found.stack:
                    self.stack = Stack(found.output, len(found.batch.jobs), files)
                if found.manifest:
                    folder = os.path.dirname(found.output) if found.one_output else found.output
                    manifest = Manifest(found.manifest, folder, found.batch.jobs, self._resources)
            sinks = [each for each in (self.stack, manifest) if each]
            for outcome in outcomes:
                if outcome.status == "passed over":
                    found.batch.passed_over[extension_of(outcome.job.input)] += 1
                    passed_over += 1
                elif outcome.status != "failed":
                    for sink in sinks:
                        sink.add(outcome)
                yield outcome
            if self.stack:
                self.stack.finish()
        if passed_over == self.total:
            raise found.nothing_found()
        if manifest and (self.stack is None or self.stack.rows):
            path = manifest.path
            with originals.kept(self._work.originals, lambda told: found.batch.warnings.append((path, told))):
                manifest.finish()

    def _as_typed(self, outcome: Outcome) -> Outcome:
        """With the user's names for temporary files."""
        found, job = self._found, outcome.job
        if outcome.error and job.input in self._work.copies:
            outcome.error = outcome.error.replace(self._work.copies[job.input], job.input)
        if found.result_file:
            outcome.job = job._replace(output=None)
            outcome.error = outcome.error and outcome.error.replace(found.result_file, "standard output")
        return outcome
