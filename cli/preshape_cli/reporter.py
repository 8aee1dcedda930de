"""Everything a user sees. Results go to standard output; all else goes to standard error, as plain text."""

import contextlib
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TextIO

from preshape import PreshapeError, files
from preshape_cli.flags import as_flags

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"error": "1;31", "warning": "33", "note": "36"}
_DISTINCT_MESSAGES = 1000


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
        sys.stdout.write(f"{json.dumps({key: _with_flags(value) for key, value in record.items()})}\n")
        sys.stdout.flush()


def _with_flags(value: object) -> object:
    if isinstance(value, list):
        return [_with_flags(each) for each in value]
    return as_flags(value) if isinstance(value, str) else value


class StandardOutput:
    """For a result in bytes."""

    def write(self, data: bytes) -> None:
        if sys.stdout.isatty() and b"\0" in data:
            raise PreshapeError("the result is not text, and standard output is a terminal; redirect it")
        with _writing_to(sys.stdout):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Reporter:
    """Tells of one run: a bar while it lasts, then each warning once, and a summary."""

    def __init__(self, *, quiet: bool, shows_progress: bool = True) -> None:
        self._quiet, self._shows_progress = quiet, shows_progress and not quiet
        self._started, self._done, self._bar = time.monotonic(), 0, contextlib.ExitStack()
        self._messages: Counter[tuple[str, str]] = Counter()
        self._first_paths: dict[tuple[str, str], str | None] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def mention(self, message: "files.Message", path: str | None) -> None:
        """Hold a warning or a note for the end, where it is shown once with its count."""
        key = ("note" if message.is_note else "warning", as_flags(message))
        if message.is_note and self._quiet:
            return
        if key in self._messages or len(self._messages) < _DISTINCT_MESSAGES:
            self._messages[key] += 1
            self._first_paths.setdefault(key, path)
        else:
            say(*key, path)

    def conclude(self, summary: str) -> None:
        """The messages that were held back, then the last line."""
        for (level, message), count in self._messages.items():
            repeats = f" ({counted(count, 'file')})" if count > 1 else ""
            say(level, message + repeats, self._first_paths[level, message])
        if summary:
            _print_message(printable(summary))

    def advance(self) -> None:
        self._done += 1

    def close(self) -> None:
        self._bar.close()

    def start(self, total: int, settled: int) -> None:
        """Draw a bar on a terminal, for several files. Those that are `settled` would falsify its rate."""
        if not self._shows_progress or total - settled < 2 or not sys.stderr.isatty():
            return
        from rich import console, progress

        class RateColumn(progress.ProgressColumn):
            def render(self, task: progress.Task) -> str:
                return f"{task.speed or 0:,.1f} files/s"

        def count() -> int:
            return max(self._done - settled, 0)

        class Bar(progress.Progress):
            # Told the count only when it is drawn: telling it of each file costs more than reporting one.
            def get_renderables(self) -> Iterable[console.RenderableType]:
                for task in self.task_ids:
                    self.update(task, completed=count())
                return super().get_renderables()

        bar = Bar(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            RateColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=console.Console(stderr=True, soft_wrap=True),
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=4,
            transient=True,
        )
        self._bar.enter_context(bar).add_task("", total=total - settled)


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
