"""Everything a user sees. Results go to standard output; all else goes to standard error, as plain text."""

import contextlib
import json
import math
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TextIO

from preshape.batch import ArgumentError
from preshape.batch.discovery import describe_passed_over
from preshape.batch.jobs import Outcome
from preshape_cli.flags import as_flags

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"error": "1;31", "warning": "33", "note": "36"}
_DISTINCT_MESSAGES = 1000
_BLOCK_BYTES = 1 << 20


def printable(text: str) -> str:
    """Escape what would break the line or steer the terminal, such as a newline in a file name."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(level: str, message: str, path: str | None = None) -> None:
    """One line on standard error, about `path`. `level` is error, warning or note."""
    label = f"\x1b[{_COLOURS[level]}m{level}:\x1b[0m" if _wants_colour() else f"{level}:"
    subject = "" if path is None else f"{path}: "
    _print_message(f"{label} {printable(subject + as_flags(message))}")


def print_result(line: str) -> None:
    with _writing_to(sys.stdout):
        print(printable(line), flush=True)


def print_json(record: Mapping[str, object]) -> None:
    with _writing_to(sys.stdout):
        sys.stdout.write(f"{json.dumps(record)}\n")
        sys.stdout.flush()


def print_file(path: str) -> None:
    with open(path, "rb") as file, _writing_to(sys.stdout):
        while block := file.read(_BLOCK_BYTES):
            if sys.stdout.isatty() and b"\0" in block:
                raise ArgumentError("the result is not text, and standard output is a terminal; redirect it")
            sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()


def finite(number: float) -> float | None:
    """JSON has no infinity."""
    return number if number < math.inf else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Reporter:
    """Tells of one run: each outcome as it comes, then a summary."""

    def __init__(self, *, as_json: bool, quiet: bool, dry_run: bool, parts: bool = False) -> None:
        """With `parts`, an input has many outputs, named after its job's."""
        self._parts, self._tiles = parts, 0
        self._as_json, self._quiet, self._dry_run = as_json, quiet, dry_run
        self._started = time.monotonic()
        self._messages: Counter[tuple[str, str]] = Counter()
        self._first_paths: dict[tuple[str, str], str] = {}
        self._last: Outcome | None = None
        self.statuses: Counter[str] = Counter()

    def report(self, outcome: Outcome) -> None:
        if outcome.status == "passed over":
            return
        self.statuses[outcome.status] += 1
        self._last = outcome
        source, output = outcome.job.input, outcome.job.output
        if self._parts and outcome.status == "ok":
            self._tiles += len(outcome.entries or ())
        for warning in outcome.warnings:
            self.mention("warning", warning, source)
        for note in () if self._quiet else outcome.notes:
            self.mention("note", note, source)
        if outcome.error is not None:
            say("error", outcome.error, source)
        if self._as_json:
            print_json(_record(outcome))
        elif self._dry_run and outcome.status == "ok":
            output = "{}_*{}".format(*os.path.splitext(output)) if output and self._parts else output
            print_result(f"{source} -> {output or 'standard output'}")
        elif outcome.text is not None:
            with _writing_to(sys.stdout):
                sys.stdout.buffer.write(outcome.text)
                sys.stdout.buffer.flush()

    def mention(self, level: str, message: str, path: str) -> None:
        """Hold a message for the summary, where it is shown once with its count."""
        key = (level, message)
        if key in self._messages or len(self._messages) < _DISTINCT_MESSAGES:
            self._messages[key] += 1
            self._first_paths.setdefault(key, path)
        else:
            say(level, message, path)

    def summarise(self, passed_over: Counter[str], unfinished: int = 0, stack: str | None = None) -> None:
        """`stack` describes the one array that all files went to."""
        last, alone = self._last, self.statuses.total() == 1 and not (passed_over or unfinished)
        if self._quiet or (alone and last and last.status == "failed"):
            summary = ""
        elif alone and last and last.status == "ok" and not self._dry_run:
            summary = stack or _describe_result(last)
        else:
            done = f"cut into {counted(self._tiles, 'tile')}" if self._tiles else "written"
            verb = "to write" if self._dry_run else "stacked" if stack else done
            parts = [f"{counted(self.statuses['ok'], 'file')} {verb}"]
            others = {each: self.statuses[each] for each in ("skipped", "failed")}
            parts += [f"{count:,} {what}" for what, count in others.items() if count]
            summary = f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s"
            if stack:
                summary += f"; {stack}"
            if passed_over:
                summary += f"; passed over {describe_passed_over(passed_over)}"
            if unfinished:
                summary += f"; {unfinished:,} unfinished, which --skip-existing resumes"
        self.conclude(summary)

    def conclude(self, summary: str) -> None:
        """The messages that were held back, then the last line."""
        for (level, message), count in self._messages.items():
            repeats = f" ({counted(count, 'file')})" if count > 1 else ""
            say(level, message + repeats, self._first_paths[level, message])
        if summary:
            _print_message(printable(summary))

    @contextlib.contextmanager
    def progress(self, total: int, settled: int = 0) -> Iterator[Callable[[], object]]:
        """A function to call as each file ends. Draws a bar only on a terminal, for several files.

        The first `settled` files need no work, and are left out so that the rate is true.
        """
        if self._quiet or self._dry_run or total - settled < 2 or not sys.stderr.isatty():
            yield lambda: None
            return
        from rich import console, progress

        class RateColumn(progress.ProgressColumn):
            def render(self, task: progress.Task) -> str:
                return f"{task.speed or 0:,.1f} files/s"

        done = -settled

        def advance() -> None:
            nonlocal done
            done += 1

        class Bar(progress.Progress):
            # Told the count only when it is drawn: telling it of each file costs more than reporting one.
            def get_renderables(self) -> Iterable[console.RenderableType]:
                for task in self.task_ids:
                    self.update(task, completed=max(done, 0))
                return super().get_renderables()

        with Bar(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            RateColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=console.Console(stderr=True, soft_wrap=True),
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=4,
            transient=True,
        ) as bar:
            bar.add_task("", total=total - settled)
            yield advance


def _print_message(line: str) -> None:
    with contextlib.suppress(OSError), _writing_to(sys.stderr):
        print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def _writing_to(stream: TextIO) -> Iterator[None]:
    """A reader that has seen enough, such as `head`, does not stop the work or change the exit code."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            error.filename = "standard output"
            raise


def _wants_colour() -> bool:
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR")


def _record(outcome: Outcome) -> dict[str, object]:
    return {
        "input": outcome.job.input,
        "output": outcome.job.output,
        "status": outcome.status,
        "warnings": [as_flags(warning) for warning in outcome.warnings],
        "device": outcome.device,
        **(outcome.details if outcome.error is None else {"error": as_flags(outcome.error)}),
    }


def _describe_result(outcome: Outcome) -> str:
    parts = [] if outcome.job.output is None else [f"wrote {outcome.job.output}"]
    match outcome.details:
        case {"tiles": int(tiles)} if outcome.job.output is not None and "shape" not in outcome.details:
            return f"wrote {counted(tiles, 'tile')} to {os.path.dirname(outcome.job.output)}"
        case {"kept": kept, "total": total}:
            parts.append(f"kept {kept:,} of {total:,} boxes")
        case {"shape": [*shape], "dtype": dtype} if parts:
            parts.append(f"shape {tuple(shape)}, {dtype}")
    return ": ".join(parts)
