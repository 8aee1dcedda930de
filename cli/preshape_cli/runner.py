"""What the commands with `INPUT...` share: call their function, report as it goes, and give the exit code."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import typer

from preshape import PreshapeError, files
from preshape_cli.options import RunOptions
from preshape_cli.reporter import Reporter, StandardOutput, counted, print_json, print_result, say

_STANDARD_OUTPUTS = ("-", "/dev/stdout")


def describe_output(result: "files.Result") -> str:
    shape = "" if result.shape is None else f": shape {result.shape}, {result.dtype}"
    return f"wrote {result.output}{shape}" if result.output else ""


def describe_tiles(result: "files.Result") -> str:
    if result.tiles is None:
        return describe_output(result)
    return f"wrote {counted(result.tiles, 'tile')} to {os.path.dirname(result.output or '')}"


def run(
    function: "Callable[..., files.Report]",
    options: RunOptions,
    *,
    describe: "Callable[[files.Result], str]" = describe_output,
    makes_tiles: bool = False,
    prints: bool = False,
    verb: str = "written",
    **keywords: Any,
) -> None:
    """Each flag's value is passed on under its name, unless `keywords` has it in a parsed form.

    `describe` tells of a run's only result. With `prints`, that needs no -o. `verb` is for the count.
    """
    is_printed = options.output in _STANDARD_OUTPUTS
    if options.json and (is_printed or (prints and options.output is None)):
        raise PreshapeError("--json needs -o to name a file or folder, as the result takes standard output")
    listener, stopped = _Listener(options, makes_tiles), None
    try:
        with contextlib.closing(listener.reporter):
            report = function(
                options.inputs,
                StandardOutput() if is_printed else options.output,
                **options.for_library() | keywords,
                check=False,
                on_start=listener.reporter.start,
                on_result=listener,
                keep_results=False,
                spawn=True,
            )
    except PreshapeError as error:
        if error.report is None:
            raise
        report, stopped = error.report, error
        say("error", error.message)
    for path, message in report.warnings:
        listener.reporter.mention(message, path)
    is_told = options.quiet or (stopped and not report.unfinished)
    listener.reporter.conclude("" if is_told else listener.summary(report, describe, verb))
    if stopped or report.failed or (options.strict and report.warned):
        raise typer.Exit(1)


class _Listener:
    def __init__(self, options: RunOptions, makes_tiles: bool) -> None:
        self.reporter = Reporter(quiet=options.quiet, shows_progress=not options.dry_run)
        self._options, self._makes_tiles, self._tiles = options, makes_tiles, 0
        self._last: files.Result | None = None

    def __call__(self, result: "files.Result") -> None:
        self._last, self._tiles = result, self._tiles + (result.tiles or 0)
        for message in (*result.warnings, *result.notes):
            self.reporter.mention(message, result.input)
        if result.error is not None:
            say("error", result.error, result.input)
        if self._options.json:
            print_json(result.as_dict())
        elif self._options.dry_run and result.status == "ok":
            output = result.output or "standard output"
            output = "{}_*{}".format(*os.path.splitext(output)) if self._makes_tiles else output
            print_result(f"{result.input} -> {output}")
        elif result.text is not None and self._options.output is None:
            StandardOutput().write(result.text)
        self.reporter.advance()

    def summary(self, report: "files.Report", describe: "Callable[[files.Result], str]", verb: str) -> str:
        counts, last, dry_run = report.counts, self._last, self._options.dry_run
        stack = report.stack and "wrote {}: shape {}, {}".format(self._options.output, *report.stack)
        if last and counts.total() == 1 and not (report.ignored or report.unfinished):
            if last.status == "failed":
                return ""
            if last.status == "ok" and not dry_run:
                return stack or describe(last)
        done = f"cut into {counted(self._tiles, 'tile')}" if self._makes_tiles and self._tiles else verb
        parts = [f"{counted(counts['ok'], 'file')} {'to write' if dry_run else 'stacked' if stack else done}"]
        parts += [f"{counts[status]:,} {status}" for status in ("skipped", "failed") if counts[status]]
        clauses = [
            f"{', '.join(parts)} in {self.reporter.seconds:.1f} s",
            stack,
            report.ignored and f"ignored {report.describe_ignored()}",
            report.unfinished and f"{report.unfinished:,} unfinished, which --skip-existing resumes",
        ]
        return "; ".join(str(each) for each in clauses if each)
