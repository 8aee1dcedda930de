"""What surrounds an operation, wherever it runs: its outputs appear together, guarded and recorded."""

import contextlib
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from preshape.atomic import NO_ROOM, HeldBack
from preshape.errors import (
    FileError,
    Note,
    UnavailableError,
    UnsuitableFileError,
    Warn,
    describe_error,
    option,
    warnings_go_to,
)
from preshape.io.picture import WRITE_EXTENSIONS
from preshape.io.picture.world import warn_of_old_world_file
from preshape.paths import STANDARD_INPUT, STANDARD_OUTPUT, RelativePaths, extension_of
from preshape.run import record
from preshape.run.device import DeviceChoice
from preshape.run.record import Entry, Output, Stamp, checksum_of, stamp_of
from preshape.run.results import Result
from preshape.run.stack import Rows, StackFiles
from preshape.run.task import Job, Operation, Task

_publishing = threading.Lock()


class Done(NamedTuple):
    result: Result
    entry: Entry | None = None
    """Only where a manifest or a stack needs it."""
    rows: Rows | None = None


@dataclass
class Work:
    """The function that threads, processes and a cluster all map over the jobs."""

    operation: Operation
    device: DeviceChoice
    folder: str
    """Of the outputs: empty, or with a separator at its end."""
    guards: bool
    """Whether a file that this input did not make must stay."""
    records: bool = False
    manifest: str | None = None
    """From `folder`."""
    clips: str | None = None
    """The format, where each job's output is a folder of files."""
    substitutes: Mapping[str, str] = field(default_factory=dict)
    copies: Mapping[str, str] = field(default_factory=dict)
    """A regular file for each input that is a pipe."""
    stack: StackFiles | None = None
    directory: str = ""
    marker: str | None = None
    """On a cluster: where relative paths start, and a file that exists only while the run lasts."""

    def __post_init__(self) -> None:
        self.from_folder, self._is_over = RelativePaths(self.folder), False
        self._appender = record.Appender(self.folder)
        self._options = checksum_of(self.operation.options())

    def __call__(self, typed: Job) -> Done:
        self._require_run()
        job, result = self._located(typed), Result(typed.input, typed.output)
        task = Task(job, result, self.device, self.stack and Rows(self.stack, job.row))
        token = warnings_go_to.set(task.warn)
        try:
            with HeldBack(job.output) as held:
                stamp = self._operate(task)
                entry = self.entry_of(typed if job.input in self.copies.values() else job, stamp, task.lines)
                if task.rows:
                    task.rows.finish()
                elif job.output != STANDARD_OUTPUT:
                    self.publish(job, entry, held, task.warn)
        except UnavailableError:
            raise
        except Exception as error:
            message = describe_error(error, job.input)
            for real, named in ((job.input, typed.input), (job.output, typed.output)):
                message = message.replace(real, named)
            result.fail(message, ignored=job.optional and isinstance(error, UnsuitableFileError))
            return Done(result)
        finally:
            warnings_go_to.reset(token)
        if self.substitutes and (own := extension_of(job.input)) in self.substitutes:
            task.warn(
                Note(f"became .{self.substitutes[own]}, as .{own} cannot be written; see {option('format')}")
            )
        return Done(result, entry if self.manifest or self.stack else None, task.rows)

    def entry_of(self, job: Job, stamp: Stamp, lines: list[dict[str, Any]]) -> Entry:
        """Its outputs are filled in as they are published."""
        whole = self.name_of(job.output) + (f"/*.{self.clips}" if self.clips else "")
        for line in lines:
            if "output" in line:
                line["output"] = self.name_of(line["output"])
        source = job.origin or job.input
        if source in self.copies:
            source, options = STANDARD_INPUT, None
        else:
            source = self.from_folder(source)
            options = self._options if job.data is None else checksum_of(job.data, self._options)
        command = self.operation.command
        return Entry(
            record.VERSION, command, whole, source, job.name, stamp, options, {}, self.manifest, lines
        )

    def name_of(self, output: str) -> str:
        return output.removeprefix(self.folder).replace(os.sep, "/")

    def publish(self, job: Job, entry: Entry, held: HeldBack, warn: Warn) -> None:
        """In an order that leaves the record true wherever the process is killed."""
        for output, (partial, size) in held.files.items():
            name, replaces = self.name_of(output), None
            if os.access(output, os.F_OK):
                status = os.stat(output)
                self._refuse_to_lose(job, output, status, partial)
                if name not in job.owned and extension_of(output) in WRITE_EXTENSIONS:
                    warn_of_old_world_file(output, held.files, warn)
                replaces = status.st_size, status.st_mtime_ns
            entry.outputs[name] = Output(size, replaces)
        with _publishing:
            self._require_run()
            if self.records:
                self.append(entry, warn)
            for name in job.superseded:
                with contextlib.suppress(FileNotFoundError):
                    if name not in entry.outputs and job.owned[name].may_replace(os.stat(self.folder + name)):
                        os.unlink(self.folder + name)
            held.publish()

    def end(self) -> None:
        """Threads cannot be stopped, so wait for one that is publishing, and let no other begin."""
        with _publishing:
            self._is_over = True

    def append(self, entry: Entry, warn: Warn) -> None:
        try:
            if not entry.outputs:
                os.makedirs(self.folder or os.curdir, exist_ok=True)
            self._appender.append(entry)
        except OSError as error:
            if error.errno in NO_ROOM:  # an output without its line would block the run that resumes
                raise OSError(error.errno, error.strerror, self.folder + record.NAME) from error
            warn(no_record(error))

    def _operate(self, task: Task) -> Stamp:
        stamp = stamp_of(read := task.sources + task.sidecars)
        try:
            self.operation(task)
        finally:  # a change also explains any error
            if stamp_of(read) != stamp:
                raise FileError("changed while it was read; run again once it is written")
        return stamp

    def _refuse_to_lose(self, job: Job, output: str, status: os.stat_result, partial: str) -> None:
        if (owned := job.owned.get(self.name_of(output))) and owned.may_replace(status):
            return
        if any(
            os.path.exists(each) and os.path.samefile(output, each)
            for each in (job.input, *job.sources, *job.sidecars)
        ):
            raise FileError(f"{output} would replace an input; choose another {option('output')}")
        if self.guards and not _holds_same_values(output, partial):
            cause = "has changed since it was made" if owned else "was not made from this input"
            raise FileError(
                f"{output} exists and {cause}, so it was kept; {option('overwrite', True)} replaces it"
            )

    def _located(self, job: Job) -> Job:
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

    def _require_run(self) -> None:
        """On a cluster, this also catches a worker that joined late without the files."""
        if self._is_over or (self.marker and not os.path.exists(self.marker)):
            raise UnavailableError(f"it does not share the output folder {self.folder}, or the run is over")


def no_record(error: Exception) -> Note:
    cause = error.strerror if isinstance(error, OSError) else error
    return Note(f"{record.NAME} cannot be written ({cause}), so a later run will not know these outputs")


def _holds_same_values(output: str, partial: str) -> bool:
    import filecmp

    if filecmp.cmp(partial, output, shallow=False):
        return True
    from preshape.comparison import Side, Tolerance, compare_sides

    return compare_sides(Side(partial, output), Side(output, output), Tolerance()).equal
