"""One file's job, the task that does it, and its outcome. A failure is a value, never an exception."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from preshape.atomic import remove_leftovers
from preshape.errors import Note, UnavailableError, UnsuitableFileError, describe_error

if TYPE_CHECKING:
    from preshape.batch.rows import Rows
    from preshape.io.manifest import Entry


class Job(NamedTuple):
    input: str
    output: str | None
    """None where the result is JSON for standard output."""
    name: str = ""
    """The input's path below the walked folder; for a named file, its name."""
    number: int = 0
    """Its place among the run's inputs."""
    optional: bool = False
    """Whether it is passed over, rather than failed, if it proves unsuitable."""


@dataclass(slots=True)
class Outcome:
    """A task fills this in as it goes, so its warnings outlive a later failure."""

    job: Job
    status: Literal["ok", "skipped", "failed", "passed over"] = "ok"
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
    rows: "Rows | None" = None
    """The input's rows of the stack, which the task hands back in place of writing; None without a stack."""

    def warn(self, message: str) -> None:
        if isinstance(message, Note):
            self.note(message)
        elif message not in self.warnings:
            self.warnings.append(message)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)


Task = Callable[[Job, Outcome], None]
"""Reads, operates and writes. It must pickle, and be safe to call from several threads at once.

Two methods are optional. `resume(job, outcome)` gives the entries of outputs that exist, without writing.
`is_up_to_date(job)` decides what is skipped, where an output is made from more than the job's input.
"""


def attempt(task: Task, job: Job) -> Outcome:
    outcome = Outcome(job)
    try:
        task(job, outcome)
    except UnavailableError:
        raise
    except Exception as error:
        passes = job.optional and isinstance(error, UnsuitableFileError)
        outcome.status = "passed over" if passes else "failed"
        outcome.error, outcome.rows = describe_error(error, job.input), None
    return outcome


def remove_partial_outputs(jobs: Iterable[Job]) -> None:
    """Those that a dead worker, or an earlier run, left beside the jobs' outputs."""
    remove_leftovers(job.output for job in jobs if job.output is not None)
