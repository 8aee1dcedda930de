"""A job's outputs appear together, guarded and recorded."""

import contextlib
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from preshape.atomic import NO_ROOM, HeldBack
from preshape.errors import (
    FileError,
    Note,
    UnavailableError,
    Warn,
    option,
)
from preshape.io.picture import WRITE_EXTENSIONS
from preshape.io.picture.world import warn_of_old_world_file
from preshape.paths import STANDARD_INPUT, RelativePaths, extension_of
from preshape.run import record
from preshape.run.record import Entry, Output, Stamp, checksum_of
from preshape.run.task import Job, Operation

_publishing = threading.Lock()

Claim = tuple[Job, Entry, HeldBack, Warn]
"""A job whose outputs may take their names."""


@dataclass
class Publisher:
    """Any worker's way into the output folder: `entry_of`, `claim` and then `commit`."""

    operation: Operation
    folder: str
    """Of the outputs: empty, or with a separator at its end."""
    guards: bool
    """Whether a file that this input did not make must stay."""
    records: bool = False
    manifest: str | None = None
    """From `folder`."""
    clips: str | None = None
    """The format, where each job's output is a folder of files."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """A regular file for each input that is a pipe."""
    marker: str | None = None
    """On a cluster, a file that exists only while the run lasts."""

    def __post_init__(self) -> None:
        self.from_folder, self._is_over = RelativePaths(self.folder), False
        self._appender = record.Appender(self.folder)
        self._options = checksum_of(self.operation.options())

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
        """The outputs of a job that was done elsewhere."""
        self.claim(job, entry, held, warn)
        for _, error in self.commit([(job, entry, held, warn)]):
            raise error

    def end(self) -> None:
        """Threads cannot be stopped, so wait for one that is publishing, and let no other begin."""
        with _publishing:
            self._is_over = True

    def append(self, entries: list[Entry]) -> Note | None:
        """A note, if there can be no record."""
        try:
            if not entries[0].outputs:  # else a partial file has made the folder
                os.makedirs(self.folder or os.curdir, exist_ok=True)
            self._appender.append(entries)
        except OSError as error:
            if error.errno in NO_ROOM:  # an output without its line would block the run that resumes
                raise OSError(error.errno, error.strerror, self.folder + record.NAME) from error
            return no_record(error)
        return None

    def require_run(self) -> None:
        """On a cluster, this also catches a worker that joined late without the files."""
        if self._is_over or (self.marker and not os.path.exists(self.marker)):
            raise UnavailableError(f"it does not share the output folder {self.folder}, or the run is over")

    def claim(self, job: Job, entry: Entry, held: HeldBack, warn: Warn, data: bytes | None = None) -> None:
        """Fill in the entry's outputs, unless a file that must stay is in the way. `data` is unwritten."""
        is_free = data is not None and not held.write(job.output, data)
        for output, (partial, size) in held.files.items():
            is_own = output == job.output
            name, replaces = entry.whole if is_own else self.name_of(output), None
            if not (is_own and is_free) and os.access(output, os.F_OK):
                status = os.stat(output)
                self._refuse_to_lose(job, output, status, partial)
                if name not in job.owned and extension_of(output) in WRITE_EXTENSIONS:
                    warn_of_old_world_file(output, held.files, warn)
                replaces = status.st_size, status.st_mtime_ns
            entry.outputs[name] = Output(size, replaces)

    def commit(self, claims: list[Claim]) -> list[tuple[int, OSError]]:
        """In an order that leaves the record true wherever the process is killed. Gives those that fail."""
        failures = []
        with _publishing:
            self.require_run()
            try:
                note = self.append([claim[1] for claim in claims]) if self.records else None
            except OSError as error:
                return [(number, error) for number in range(len(claims))]
            for number, (job, entry, held, warn) in enumerate(claims):
                try:
                    if job.superseded:
                        self._remove_superseded(job, entry)
                    held.publish()
                except OSError as error:
                    failures.append((number, error))
                    continue
                if note:
                    warn(note)
        return failures

    def _remove_superseded(self, job: Job, entry: Entry) -> None:
        for name in job.superseded:
            with contextlib.suppress(FileNotFoundError):
                if name not in entry.outputs and job.owned[name].may_replace(os.stat(self.folder + name)):
                    os.unlink(self.folder + name)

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


def no_record(error: Exception) -> Note:
    cause = error.strerror if isinstance(error, OSError) else error
    return Note(f"{record.NAME} cannot be written ({cause}), so a later run will not know these outputs")


def _holds_same_values(output: str, partial: str) -> bool:
    import filecmp

    if filecmp.cmp(partial, output, shallow=False):
        return True
    from preshape.comparison import Side, Tolerance, compare_sides

    return compare_sides(Side(partial, output), Side(output, output), Tolerance()).equal
