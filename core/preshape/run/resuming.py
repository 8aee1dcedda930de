"""What the record says of each job: that it is done already, or which files it may replace."""

from collections.abc import Sequence
from typing import Any

from preshape.run.record import Entry, Record, stamp_of
from preshape.run.task import Job
from preshape.run.work import Work


def wanted_entry(work: Work, job: Job) -> Entry:
    """The entry that the job would leave, without outputs or lines."""
    sources = job.sources or (job.input,)
    try:
        return work.entry_of(job, stamp_of([*map(work.copies.get, sources, sources), *job.sidecars]), [])
    except OSError:  # which its worker will report
        return work.entry_of(job, (-1, 0, 0), [])._replace(options=None)


def current_entry(record: Record, wanted: Entry) -> Entry | None:
    """The entry whose outputs are those that `wanted` would have, if there is one."""
    if wanted.options is None:
        return None
    for number in record.entries_of(wanted.input, wanted.stamp, wanted.whole):
        entry = record.entry(number)
        # A copy on another disk keeps its modification time, but not the time of its last change.
        is_unchanged = entry.stamp == wanted.stamp or entry.input != wanted.input
        is_same_job = (entry.command, entry.whole) == (wanted.command, wanted.whole)
        if is_unchanged and is_same_job and entry.options == wanted.options and record.is_intact(number):
            return entry
    return None


def with_owned_outputs(job: Job, record: Record, wanted: Entry) -> Job:
    owned, superseded = {}, list[str]()
    for number in record.entries_of(wanted.input, wanted.stamp, wanted.whole):
        entry = record.entry(number)
        owned.update(outputs := record.outputs_of(number))
        if (entry.command, entry.whole) == (wanted.command, wanted.whole):
            superseded += outputs.keys() - {wanted.whole}
    return job._replace(owned=owned, superseded=tuple(superseded)) if owned else job


class WithOwnedOutputs(Sequence[Job]):
    """Each job is looked up as it is taken, which forked workers do side by side, and no answer is kept."""

    def __init__(self, jobs: Sequence[Job], record: Record, work: Work) -> None:
        self._jobs, self._record, self._work = jobs, record, work

    def __len__(self) -> int:
        return len(self._jobs)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        job = self._jobs[index]
        return with_owned_outputs(job, self._record, wanted_entry(self._work, job))
