"""What surrounds a task, wherever it runs: resuming, copies of pipes, and the care of originals."""

import contextlib
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass

from preshape import atomic
from preshape.batch import originals
from preshape.batch.jobs import Job, Outcome, Task
from preshape.batch.rows import Rows
from preshape.errors import option
from preshape.paths import extension_of, split_name


@dataclass
class Work:
    """It is a task itself, so threads, processes and a cluster all run the same thing."""

    task: Task
    entries: bool
    """Whether a manifest is wanted."""
    rows: bool
    resume: bool
    """Whether outputs that are up to date are kept. That needs `entries`, to learn which they are."""
    folder_format: str | None
    """The extension of the files, where each output is a folder of them."""
    parts: bool
    substitutes: Mapping[str, str]
    """The extensions that outputs took in place of their inputs'."""
    copies: Mapping[str, str]
    """A regular file for each input that is a pipe."""
    originals: str | None
    """The absolute path of the output folder, if it may hold originals."""

    def __call__(self, job: Job, outcome: Outcome) -> None:
        if self.entries:
            outcome.entries = []
        if self.rows:
            outcome.rows = Rows(job.output or "")
        if self.resume and self._resume(job, outcome):
            return
        if job.input in self.copies:
            job = job._replace(input=self.copies[job.input])
        if self.parts or self.originals:
            self._run_with_hooks(job, outcome)
        else:
            self.task(job, outcome)
        if self.substitutes and (own := extension_of(job.input)) in self.substitutes:
            outcome.note(
                f"became .{self.substitutes[own]}, as .{own} cannot be written; see {option('format')}"
            )

    def _run_with_hooks(self, job: Job, outcome: Outcome) -> None:
        token = atomic.part_of.set(split_name(job.output or "")[1] if self.parts else None)
        try:
            with originals.kept(self.originals, outcome.warn):
                self.task(job, outcome)
        finally:
            atomic.part_of.reset(token)

    def _resume(self, job: Job, outcome: Outcome) -> bool:
        resume = getattr(self.task, "resume", None)
        if resume is None or job.input in self.copies:
            return False
        if not (self.parts or is_up_to_date(job.input, job.output, self.folder_format)):
            return False
        found = Outcome(job, entries=[])
        with contextlib.suppress(FileNotFoundError):
            resume(job, found)
            outputs = {entry.output for entry in found.entries or ()}
            if all(is_up_to_date(job.input, each) for each in outputs - {job.output}):
                outcome.status, outcome.entries = "skipped", found.entries
                if not self.parts:
                    outcome.note(
                        "was skipped, "
                        f"so its line in {option('manifest')} assumes that the earlier run had these "
                        "options"
                    )
        return outcome.status == "skipped"


def is_up_to_date(source: str, output: str | None, folder_format: str | None = None) -> bool:
    """Whether the output is no older than the input, and is a file or else a folder of `folder_format`."""
    try:
        status = os.stat(output or "")
        if status.st_mtime_ns < os.stat(source).st_mtime_ns:
            return False
        if folder_format is None:
            return stat.S_ISREG(status.st_mode)
        return all(extension_of(name) == folder_format for name in os.listdir(output) if name[0] != ".")
    except OSError:
        return False
