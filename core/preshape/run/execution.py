"""After a run's checks: skip what is current, give the rest to workers, and gather the results."""

import contextlib
import posixpath
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from preshape.atomic import HeldBack, marker_beside, remove_leftovers
from preshape.errors import FileError
from preshape.paths import STANDARD_OUTPUT, count_by_folder, extension_of
from preshape.run.formats import Formats
from preshape.run.options import Options
from preshape.run.pools import open_pool
from preshape.run.publishing import no_record
from preshape.run.record import Entry, Record, has_record
from preshape.run.results import Report, Result
from preshape.run.resuming import WithOwnedOutputs, current_entry, wanted_entry, with_owned_outputs
from preshape.run.stack import RecordList, Rows, Stack, StackFiles, Stacking
from preshape.run.task import Job
from preshape.run.work import Work
from preshape.workers.feeder import WorkerCrashed, feed

_Finished = tuple[int, Result, Entry | None, Rows | None]
"""With the job's number."""


class Execution:
    """The workers stop, and the manifest is written, when `resources` closes."""

    def __init__(
        self, work: Work, options: Options, formats: Formats, report: Report, resources: contextlib.ExitStack
    ) -> None:
        self._work, self._options, self._formats = work, options, formats
        self._report, self._resources = report, resources
        self._record, self._manifest = Record(work.folder), None
        if work.records:
            try:
                self._record.load(compacts=not options.dry_run)
            except (OSError, FileError) as error:
                work.records, self._record = False, Record(work.folder)
                report.warn(no_record(error))
        elif options.output:  # one that is there already must not come to describe other files
            work.records = has_record(work.folder)
        if report.manifest and not options.dry_run:
            from preshape.run.manifest import Manifest

            self._manifest = Manifest(report.manifest, work.folder, self._record, formats.subfolder)
            resources.callback(self._manifest.finish)

    def results(self, jobs: Sequence[Job], failures: list[Result]) -> Iterator[Result]:
        """Those that need no work come first."""
        self._remove_leftovers(jobs)
        pending, skipped = jobs, list[Job]()
        positions: Sequence[int] = range(len(jobs))
        if self._record and self._options.skip_existing:
            positions = array("q")
            for position, job in enumerate(jobs):
                if self._skips(position, wanted_entry(self._work, job)):
                    skipped.append(job)
                else:
                    positions.append(position)
            pending = [jobs[position] for position in positions]
        if self._manifest:
            self._withdraw(
                dict(zip((self._work.name_of(job.output) for job in pending), positions, strict=True))
            )
        finished = self._start(pending, len(failures) + len(skipped))
        yield from failures
        yield from (Result(job.input, job.output, "skipped") for job in skipped)
        for number, result, entry, _ in finished:
            if self._manifest and entry:
                self._manifest.add(positions[number], entry)
            yield result

    def stacked(self, jobs: Sequence[Job], failures: list[Result], stacking: Stacking) -> Iterator[Result]:
        """To the record, a stack is one job that is made from all the inputs."""
        work, output = self._work, jobs[0].output
        self._remove_leftovers(jobs[:1])
        whole, entry = self._stack_job(jobs)
        if not failures and self._skips(0, entry):
            self._start([], len(jobs))
            yield from (Result(job.input, output, "skipped") for job in jobs)
            return
        if self._options.dry_run:
            yield from failures
            yield from (result for _, result, _, _ in self._start(jobs, len(failures)))
            return
        partial = self._resources.enter_context(marker_beside(output))
        in_place = stacking.one_row_each and extension_of(output) == "npy"
        work.stack = StackFiles(output, partial if in_place else None)
        is_list = extension_of(output) == "json"
        stack = RecordList(output, partial) if is_list else Stack(output, partial, len(jobs), stacking.fills)
        finished = self._start([job._replace(row=row) for row, job in enumerate(jobs)], len(failures))
        yield from failures
        for _, result, own, rows in finished:
            if own and rows:
                stack.add(rows, result.input)
                entry.lines.extend(_as_rows(own, len(entry.lines)) if work.records or work.manifest else ())
            yield result
        with HeldBack(output) as held:
            if not (written := stack.finish()):
                return
            self._withdraw({work.name_of(output): 0})
            # One that lacks an input is made again, so that the failure is told again.
            entry = entry._replace(options=None) if self._report.failed else entry
            work.publish(whole, entry, held, self._report.warn)
        self._report.stack = None if written is True else written
        if self._manifest:
            self._manifest.add(0, entry)

    def _stack_job(self, jobs: Sequence[Job]) -> tuple[Job, Entry]:
        work, whole = self._work, Job(jobs[0].input, jobs[0].output)
        if work.records:
            sources = tuple(job.input for job in jobs)
            whole = whole._replace(sources=sources, data=[*map(work.from_folder, sources)])
        entry = wanted_entry(work, whole)._replace(input="")
        entry = entry._replace(options=None) if work.copies else entry
        return with_owned_outputs(whole, self._record, entry), entry

    def _skips(self, position: int, wanted: Entry) -> bool:
        if not (self._options.skip_existing and (entry := current_entry(self._record, wanted))):
            return False
        if entry.input != wanted.input and not self._options.dry_run:
            entry = entry._replace(input=wanted.input, input_name=wanted.input_name, stamp=wanted.stamp)
            if note := self._work.append([entry]):
                self._report.warn(note)
        if self._manifest:
            self._manifest.add(position, entry)
        return True

    def _withdraw(self, positions: dict[str, int]) -> None:
        whole_of = posixpath.dirname if self._work.clips else self._formats.whole_of
        if self._manifest and positions:
            self._manifest.withdraw(lambda name: positions.get(whole_of(name)))

    def _remove_leftovers(self, jobs: Sequence[Job]) -> None:
        """Those of a killed run; and at the end those of killed workers, before the manifest is settled."""
        if not self._options.dry_run and jobs and jobs[0].output != STANDARD_OUTPUT:
            folders = count_by_folder(outputs := [job.output for job in jobs])
            remove_leftovers(outputs, folders)
            self._resources.callback(remove_leftovers, outputs, folders)

    def _start(self, jobs: Sequence[Job], settled: int) -> Iterator[_Finished]:
        work, options = self._work, self._options
        finished: Iterator[tuple[int, Any]] = enumerate(({}, None, None) for _ in jobs)
        if jobs and not options.dry_run:
            work.device.plan_for(len(jobs), options.jobs)
            self._resources.callback(work.end)
            owning = WithOwnedOutputs(jobs, self._record, work) if self._record and not work.stack else jobs
            pool, items = open_pool(work, owning, options)
            finished = feed(self._resources.enter_context(pool), items, ordered=work.stack is not None)
        if options.on_start:
            options.on_start(settled + len(jobs), settled)
        return _with_results(finished, jobs)


def _with_results(finished: Iterable[tuple[int, Any]], jobs: Sequence[Job]) -> Iterator[_Finished]:
    for number, done in finished:
        if isinstance(done, WorkerCrashed):
            yield number, Result(*jobs[number][:2]).fail(done.cause), None, None
            continue
        result, entry, rows = done
        if isinstance(result, dict):
            facts, result = result, Result(*jobs[number][:2])
            vars(result).update(facts)
        yield number, result, entry, rows


def _as_rows(entry: Entry, first: int) -> Iterator[dict[str, Any]]:
    for index, line in enumerate(entry.lines, first):
        yield line | {"input": entry.input, "input_name": entry.input_name, "index": index, "kind": "row"}
