"""The part that resize, pad, frame and nms share: find the jobs, check them, run them, report."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import typer

from preshape.atomic import remove_leftovers
from preshape.backends import load_backend
from preshape.batch.collisions import refuse_collisions
from preshape.batch.device import DeviceChoice
from preshape.batch.discovery import Batch, discover, names_a_file
from preshape.batch.jobs import Job, Outcome, Task, attempt, is_up_to_date
from preshape.errors import ArgumentError, UnavailableError, describe_error
from preshape.machine import usable_cores
from preshape.paths import STANDARD_INPUT, extension_of
from preshape.workers.threads import map_on_threads
from preshape_cli.options import RunOptions, refuse_unused
from preshape_cli.reporter import Reporter, describe_passed_over, say

_STANDARD_OUTPUT = "-"


@dataclass(frozen=True)
class Formats:
    """What a command reads and writes, as extensions in lower case without the dot."""

    reads: Collection[str]
    writes: Collection[str]
    default: str | None = None
    """The outputs' extension without --format. None keeps each input's."""
    folders: Collection[str] = ()
    """The formats for which an input becomes a folder, named after it."""
    prints: bool = False
    """Whether JSON may come from standard input and go to standard output."""


def output_format(options: RunOptions, formats: Formats) -> str | None:
    """The extension that all outputs will have, or None where each keeps its input's."""
    chosen = None if options.format is None else options.format.lower().removeprefix(".")
    if options.output is None:
        refuse_unused("--format", chosen is not None, "without -o naming a file or folder")
    elif names_a_file(options.inputs, options.output):
        named = extension_of(options.output)
        if chosen not in (None, named):
            raise ArgumentError(f"--format {chosen} contradicts -o {options.output}")
        if named in formats.folders:
            raise ArgumentError(
                f"{named} output is a folder of files: give -o a folder, and --format {named}"
            )
        chosen = named
    if chosen is not None and chosen not in formats.writes:
        raise ArgumentError(f"cannot write .{chosen}; the formats are {', '.join(sorted(formats.writes))}")
    return chosen or formats.default


def run(
    options: RunOptions,
    formats: Formats,
    make_task: Callable[[DeviceChoice], Task],
    *,
    check: Callable[[Sequence[Job]], None] | None = None,
    observe: Callable[[Outcome], None] | None = None,
) -> None:
    """Run a command to its exit code. `check` may refuse the jobs; `observe` sees each outcome first."""
    if options.output == _STANDARD_OUTPUT:
        if not formats.prints:
            raise ArgumentError("this command cannot write to standard output; give -o a file or folder")
        options = replace(options, output=None)
    _check_options(options, formats)
    batch = _find_jobs(options, formats)
    if check:
        check(batch.jobs)
    pending: list[Job] = []
    skipped: list[Job] = []
    folder = output_format(options, formats) in formats.folders
    for job in batch.jobs:
        (skipped if options.skip_existing and is_up_to_date(job, folder=folder) else pending).append(job)

    reporter = Reporter(as_json=options.json, quiet=options.quiet, dry_run=options.dry_run)
    task = make_task(DeviceChoice(options.device, len(pending)))
    done = 0
    try:
        with _start(options, task, pending, batch) as outcomes, reporter.progress(len(pending)) as advance:
            for outcome in itertools.chain(batch.unreadable, (Outcome(job, "skipped") for job in skipped)):
                reporter.report(outcome)
            for outcome in outcomes:
                if observe:
                    observe(outcome)
                done += 1
                reporter.report(outcome)
                advance()
    except (UnavailableError, OSError) as error:
        if not done:  # exit code 2 promises that nothing was written
            raise
        say("error", describe_error(error))
        if done < len(pending):
            reporter.summarise(batch.passed_over, unfinished=len(pending) - done)
        raise typer.Exit(1) from error
    reporter.summarise(batch.passed_over)
    if reporter.statuses["failed"]:
        raise typer.Exit(1)


def _check_options(options: RunOptions, formats: Formats) -> None:
    if options.output == "":
        raise ArgumentError("-o is empty")
    if options.output is None:
        if not formats.prints:
            raise ArgumentError("give -o: an output file or folder")
        if options.json:
            raise ArgumentError(
                "--json needs -o to name a file or folder, as the result takes standard output"
            )
        refuse_unused("--skip-existing", options.skip_existing, "without -o naming a file or folder")
    if STANDARD_INPUT in options.inputs:
        if not formats.prints:
            raise ArgumentError("this command cannot read standard input; name a file")
        refuse_unused("--skip-existing", options.skip_existing, "on standard input")
        if options.scheduler is not None:
            raise ArgumentError("--scheduler needs files, because workers cannot read standard input")
    if options.scheduler == "":
        raise ArgumentError("--scheduler is empty")
    if options.scheduler is not None:
        refuse_unused("--jobs", options.jobs is not None, "with --scheduler: the workers' threads decide")


def _find_jobs(options: RunOptions, formats: Formats) -> Batch:
    extension = output_format(options, formats)

    def rename(relative: str) -> str:
        if extension is None:
            return relative
        stem = os.path.splitext(relative)[0]
        return stem if extension in formats.folders else f"{stem}.{extension}"

    batch = discover(options.inputs, options.output, formats.reads, rename)
    if not batch.jobs:
        if batch.unreadable:
            raise ArgumentError(f"{batch.unreadable[0].job.input}: {batch.unreadable[0].error}")
        others = f"; passed over {describe_passed_over(batch.passed_over)}" if batch.passed_over else ""
        raise ArgumentError(f"no inputs found in {', '.join(options.inputs)}{others}")
    refuse_collisions(batch.jobs)
    return batch


def _start(
    options: RunOptions, task: Task, jobs: list[Job], batch: Batch
) -> contextlib.AbstractContextManager[Iterator[Outcome]]:
    load_gpu = functools.partial(load_backend, "cuda") if options.device == "cuda" else None
    if load_gpu and options.scheduler is None:
        load_gpu()
    if options.dry_run:
        return contextlib.nullcontext(map(Outcome, jobs))
    remove_leftovers(job.output for job in batch.jobs if job.output is not None)
    if options.scheduler is None:
        return map_on_threads(functools.partial(attempt, task), jobs, options.jobs or usable_cores())
    from preshape.batch.cluster import run_on_cluster

    return run_on_cluster(task, jobs, options.scheduler, load_gpu)
