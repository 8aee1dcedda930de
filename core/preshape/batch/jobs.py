"""One file's job, the task that does it, and its outcome. A failure is a value, never an exception."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from preshape.errors import UnavailableError, describe_error

if TYPE_CHECKING:
    from preshape.files.manifest import Entry


class Job(NamedTuple):
    input: str
    output: str | None
    """None sends the result to standard output."""


@dataclass(slots=True)
class Outcome:
    """A task fills this in as it goes, so its warnings outlive a later failure."""

    job: Job
    status: Literal["ok", "skipped", "failed"] = "ok"
    device: str | None = None
    details: dict[str, object] = field(default_factory=dict)
    """The command's own `--json` keys."""
    entries: "list[Entry] | None" = None
    """The input's lines of the manifest; None where no manifest is wanted."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Things worth saying that are no cause for worry, such as the layout that was found."""
    text: bytes | None = None
    """The result, where the job has no output path."""
    error: str | None = None

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)


Task = Callable[[Job, Outcome], None]
"""Reads, operates and writes. It must pickle, and be safe to call from several threads at once."""


def attempt(task: Task, job: Job) -> Outcome:
    outcome = Outcome(job)
    try:
        task(job, outcome)
    except UnavailableError:
        raise
    except Exception as error:
        outcome.status, outcome.error = "failed", describe_error(error, job.input)
    return outcome


def is_up_to_date(job: Job, *, folder: bool) -> bool:
    """Whether the output exists, as a `folder` or else as a file, and is no older than the input."""
    try:
        output = os.stat(job.output or "")
        return stat.S_ISDIR(output.st_mode) == folder and output.st_mtime_ns >= os.stat(job.input).st_mtime_ns
    except OSError:
        return False
