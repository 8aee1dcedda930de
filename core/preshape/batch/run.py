"""One run of a command: find the jobs, check them, run them, and write what gathers their outcomes."""

import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from preshape import atomic
from preshape.backends import load_backend
from preshape.batch import originals
from preshape.batch.collisions import pass_over_clashes, refuse_collisions, refuse_extra_output
from preshape.batch.device import DeviceChoice
from preshape.batch.discovery import Batch, describe_passed_over, discover
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome, Task
from preshape.batch.local import run_locally, start_method
from preshape.batch.pipes import regular_files, temporary_folder
from preshape.batch.request import Request, check_request, names_a_file, output_format
from preshape.batch.work import Work, is_up_to_date
from preshape.errors import ArgumentError
from preshape.machine import usable_cores
from preshape.paths import extension_of

if TYPE_CHECKING:
    from preshape.batch.sinks import Manifest, Stack


class Run:
    """Making one refuses what is wrong and writes no output; `start` does the work.

    Temporary files, and workers, last until `resources` closes.
    """

    def __init__(
        self,
        request: Request,
        formats: Formats,
        resources: contextlib.ExitStack,
        *,
        stack: bool = False,
        regroup: Callable[[Batch], None] | None = None,
        batch: Batch | None = None,
    ) -> None:
        """With `stack`, all results are rows of one array.

        `regroup` may rewrite the jobs that are found. A `batch` is used in place of finding any.
        """
        if not request.inputs and request.files_from is None and batch is None:
            raise ArgumentError("give an INPUT: a file or a folder")
        check_request(request, formats, stack)
        self._request, self._formats, self._resources, self._stacks = request, formats, resources, stack
        self._extension = output_format(request, formats, stack)
        self._output = None if request.to_standard_output else request.output
        self.result_file: str | None = None
        """Holds, once it is written, the result that is meant for standard output."""
        if request.to_standard_output and request.format is not None:
            folder = resources.enter_context(temporary_folder())
            self._output = self.result_file = os.path.join(folder, f"stdout.{self._extension}")
        self._one_output = request.to_standard_output or names_a_file(request, formats, stack)
        self._manifest = request.manifest
        if formats.manifest and self._output and not self._manifest:
            self._manifest = os.path.join(self._output, formats.manifest)
        self.batch = self._find_jobs(batch, regroup)
        self.stack: Stack | None = None
        self.total = 0
        """How many outcomes `start` gives. The first `settled` need no work, as skipped ones do not."""
        self.settled = 0

    def start(self, make_task: Callable[[DeviceChoice], Task]) -> Iterator[Outcome]:
        """Give an outcome per input. The stack and the manifest are written after the last."""
        request, batch = self._request, self.batch
        folder_format = self._extension if self._extension in self._formats.folders else None
        # A manifest needs the entries of skipped inputs too, and only the task knows the names of parts.
        asks_task = (self._manifest and not request.dry_run) or self._formats.parts
        device = DeviceChoice(request.device)
        task = make_task(device)
        pending, skipped = batch.jobs, list[Job]()
        if request.skip_existing and not asks_task:
            pending = []
            is_done = getattr(
                task, "is_up_to_date", lambda job: is_up_to_date(job.input, job.output, folder_format)
            )
            for job in batch.jobs:
                (skipped if is_done(job) else pending).append(job)
        self.settled = len(batch.unreadable) + len(skipped)
        self.total = self.settled + len(pending)

        workers = request.jobs or usable_cores()
        is_local = request.scheduler is None
        method = start_method(pending, request.device) if is_local and not request.dry_run else None
        device.files = -(-len(pending) // (workers if method else 1))
        if is_local and request.device == "cuda":
            load_backend("cuda")
        elif method == "fork":
            device.load_before_forking(len(pending), workers)
        if request.dry_run:
            return self._gather(skipped, map(Outcome, pending), None, None)

        copies = self._resources.enter_context(regular_files(*batch.pipes))
        inside = self._output if batch.holds_output and not self._one_output else None
        new_folders = originals.folders_to_mark(inside) if inside else []
        guarded = inside and not (new_folders or originals.is_marked(inside))
        work = Work(
            task,
            entries=bool(asks_task),
            rows=self._stacks,
            resume=bool(request.skip_existing and asks_task),
            folder_format=folder_format,
            parts=bool(self._formats.parts),
            copies=dict(zip(batch.pipes, copies, strict=True)),
            originals=os.path.abspath(inside) if inside and guarded else None,
        )
        if self._one_output or os.path.exists(self._output or os.curdir):
            atomic.remove_leftovers(job.output for job in batch.jobs if job.output is not None)
        manifest = self._open_manifest()
        if request.scheduler is None:
            running = run_locally(work, pending, workers, method, stack=self._stacks)
        else:
            from preshape.batch.cluster import run_on_cluster

            prepare = functools.partial(load_backend, "cuda") if request.device == "cuda" else None
            running = run_on_cluster(work, pending, request.scheduler, prepare)
        outcomes = self._resources.enter_context(running)
        originals.mark(new_folders)
        return self._resources.enter_context(
            contextlib.closing(self._gather(skipped, outcomes, manifest, work))
        )

    def _find_jobs(self, given: Batch | None, regroup: Callable[[Batch], None] | None) -> Batch:
        request, parts = self._request, self._formats.parts
        batch = given or discover(
            request, self._formats, self._extension, self._output, one_output=self._one_output
        )
        if batch.jobs and regroup:
            regroup(batch)
        if given or regroup:
            batch.jobs = [job._replace(number=number) for number, job in enumerate(batch.jobs)]
        if not batch.jobs:
            raise self._nothing_found(batch)
        if batch.pipes and request.scheduler is not None:
            raise ArgumentError(
                "`scheduler` needs files, because workers cannot read standard input or pipes"
            )
        readers: Sequence[Job] = [] if request.files_from is None else [Job(request.files_from, None)]
        if self._stacks:
            inputs = [Job(job.input, None) for job in batch.jobs]
            refuse_extra_output("output", self._output or "", [*inputs, *readers])
        else:
            pass_over_clashes(batch, parts)
            refuse_collisions([*batch.jobs, *readers], parts)
        if self._manifest:
            refuse_extra_output("manifest", self._manifest, [*batch.jobs, *readers], parts)
        return batch

    def _nothing_found(self, batch: Batch) -> ArgumentError:
        if batch.unreadable:
            return ArgumentError(f"{batch.unreadable[0].job.input}: {batch.unreadable[0].error}")
        places = filter(None, [*self._request.inputs, self._request.files_from])
        others = f"; passed over {describe_passed_over(batch.passed_over)}" if batch.passed_over else ""
        return ArgumentError(f"no inputs found in {', '.join(places)}{others}")

    def _open_manifest(self) -> "Manifest | None":
        if not (self._manifest and self._output):
            return None
        from preshape.batch.sinks import Manifest

        atomic.remove_leftovers([self._manifest])
        folder = os.path.dirname(self._output) if self._one_output else self._output
        return Manifest(self._manifest, folder, self.batch.jobs, self._resources)

    def _gather(
        self, skipped: list[Job], outcomes: Iterator[Outcome], manifest: "Manifest | None", work: Work | None
    ) -> Generator[Outcome, None, None]:
        yield from self.batch.unreadable
        yield from (Outcome(job, "skipped") for job in skipped)
        substitutes = {} if self._extension else self._formats.substitutes
        endings, passed_over = tuple(f".{each}" for each in substitutes), 0
        with contextlib.ExitStack() as files:
            if self._stacks and work and self._output:
                from preshape.batch.sinks import Stack

                self.stack = Stack(self._output, len(self.batch.jobs), files)
            for outcome in outcomes:
                if outcome.status == "passed over":
                    self.batch.passed_over[extension_of(outcome.job.input)] += 1
                    passed_over += 1
                elif outcome.status != "failed":
                    if self.stack:
                        self.stack.add(outcome)
                    if manifest:
                        manifest.add(outcome)
                    if endings and outcome.job.input.lower().endswith(endings) and outcome.status == "ok":
                        own = extension_of(outcome.job.input)
                        outcome.note(f"became .{substitutes[own]}, as .{own} cannot be written; see `format`")
                if self.result_file or (work and work.copies):
                    self._hide_temporary_paths(outcome, work)
                yield outcome
            if self.stack:
                self.stack.finish()
        if passed_over == self.total:
            raise self._nothing_found(self.batch)
        if manifest and not (self.stack and not self.stack.rows):
            with originals.kept(
                work.originals if work else None, functools.partial(self._warn, manifest.path)
            ):
                manifest.finish()

    def _warn(self, path: str, message: str) -> None:
        self.batch.warnings.append((path, message))

    def _hide_temporary_paths(self, outcome: Outcome, work: Work | None) -> None:
        names = {copy: pipe for pipe, copy in work.copies.items()} if work else {}
        if self.result_file:
            outcome.job = outcome.job._replace(output=None)
            names[self.result_file] = "standard output"
        for path, name in names.items():
            outcome.error = outcome.error and outcome.error.replace(path, name)
