"""What the record says of each job: that it is done already, or which files it may replace."""

from preshape.run.record import Entry, Record, stamp_of
from preshape.run.task import Job
from preshape.run.work import Work


def wanted_entry(work: Work, job: Job) -> Entry:
    """The entry that the job would leave, without outputs or lines."""
    sources = [work.copies.get(each, each) for each in job.sources or (job.input,)]
    try:
        return work.entry_of(job, stamp_of([*sources, *job.sidecars]), [])
    except OSError:  # which its worker will report
        return work.entry_of(job, (-1, 0, 0), [])._replace(options=None)


def current_entry(record: Record, wanted: Entry) -> Entry | None:
    """The entry whose outputs are those that `wanted` would have, if there is one."""
    for entry in (
        record.entries_of(wanted.input, wanted.stamp, wanted.whole) if wanted.options is not None else ()
    ):
        # A copy on another disk keeps its modification time, but not the time of its last change.
        is_unchanged = entry.stamp == wanted.stamp or entry.input != wanted.input
        is_same_job = (entry.command, entry.whole) == (wanted.command, wanted.whole)
        if is_unchanged and is_same_job and entry.options == wanted.options and record.is_intact(entry):
            return entry
    return None


def with_owned_outputs(job: Job, record: Record, wanted: Entry) -> Job:
    owned, superseded = {}, list[str]()
    for entry in record.entries_of(wanted.input, wanted.stamp, wanted.whole):
        owned.update(outputs := record.outputs_of(entry))
        if (entry.command, entry.whole) == (wanted.command, wanted.whole):
            superseded += outputs.keys() - {wanted.whole}
    return job._replace(owned=owned, superseded=tuple(superseded)) if owned else job
