"""The part that the commands with `INPUT...` share: start a run, report it, and give its exit code."""

import contextlib
from collections.abc import Callable, Sequence

import typer

from preshape.batch import ArgumentError, UnavailableError, describe_error, option
from preshape.batch.device import DeviceChoice
from preshape.batch.discovery import Batch
from preshape.batch.formats import Formats
from preshape.batch.inventory import Inventory
from preshape.batch.jobs import Job, Outcome, Task
from preshape.batch.request import output_format
from preshape.batch.run import Run
from preshape_cli.options import RunOptions
from preshape_cli.reporter import Reporter, print_file, say

__all__ = ["Formats", "output_format", "run"]


def run(
    options: RunOptions,
    formats: Formats,
    make_task: Callable[[DeviceChoice], Task],
    *,
    check: Callable[[Sequence[Job]], None] | None = None,
    observe: Callable[[Outcome], None] | None = None,
    regroup: Callable[[Batch], None] | None = None,
    batch: Batch | None = None,
    stack: bool = False,
) -> None:
    """Run a command to its exit code.

    `regroup` may rewrite the jobs that are found, or `batch` replace them, and `check` may refuse them.
    `observe` sees each good outcome before it is reported. With `stack`, results are rows of one array.
    """
    if options.json and options.to_standard_output and (options.output or formats.prints):
        raise ArgumentError(
            f"{option('json')} needs {option('output')} to name a file or folder, "
            "as the result takes standard output"
        )
    reporter = Reporter(
        as_json=options.json, quiet=options.quiet, dry_run=options.dry_run, parts=bool(formats.parts)
    )
    with contextlib.ExitStack() as resources:
        found = Inventory(options, formats, resources, stack=stack, regroup=regroup, batch=batch)
        batch = found.batch
        if check:
            check(batch.jobs)
        started, done = Run(found, make_task, resources), 0
        try:
            with reporter.progress(started.total, started.settled) as advance:
                for outcome in started.outcomes:
                    if observe and outcome.status == "ok":
                        observe(outcome)
                    done += 1
                    reporter.report(outcome)
                    advance()
            if found.result_file and reporter.statuses["ok"] and not options.dry_run:
                print_file(found.result_file)
        except (UnavailableError, OSError) as error:
            if done <= started.settled:  # exit code 2 promises that nothing was written
                raise
            say("error", describe_error(error))
            if done < started.total and not stack:
                reporter.summarise(batch.passed_over, unfinished=started.total - done)
            raise typer.Exit(1) from error
    for path, warning in batch.warnings:
        reporter.mention("warning", warning, path)
    result = None
    if (rows := started.stack) and rows.rows:
        result = f"wrote {options.output}: shape {rows.shape}, {rows.dtype}"
    reporter.summarise(batch.passed_over, stack=result)
    if reporter.statuses["failed"]:
        raise typer.Exit(1)
