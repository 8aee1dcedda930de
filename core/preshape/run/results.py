"""What a run tells its caller: a `Result` for each input, and a `Report` of them all."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any, Literal

from preshape.errors import FileError, LimitError, Message, Note, PreshapeError, describe_error, option

Status = Literal["ok", "skipped", "failed", "ignored"]


class Result:
    """One input's outcome. Its attributes are the keys of its `--json` line; the others are None.

    input, output: the paths.
    status: "ok", "skipped" or "failed", which has an `error`.
    """

    input: str
    output: str | None
    status: Status = "ok"
    warnings: list[Message]
    device: str | None = None
    error: Message | None = None

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    arrays: dict[str, dict[str, Any]] | None = None
    """The shape and dtype of each array of a `.npz`."""
    scale: tuple[float, float] | None = None
    offset: tuple[float, float] | None = None
    source_size: tuple[int, int] | None = None
    size: tuple[int, int] | None = None
    """These four are (x, y), as in a manifest."""
    tiles: int | None = None
    sample_rate: int | None = None
    frame_length: int | None = None
    frame_step: int | None = None
    n_fft: int | None = None
    kept: int | None = None
    total: int | None = None
    read: int | None = None
    written: int | None = None
    clipped: int | None = None
    dropped: int | None = None
    lost: int | None = None
    inputs: int | None = None
    outputs: int | None = None

    notes: list[Message]
    """What is worth knowing, but no cause for worry. Like `text`, it is no key of `--json`."""
    text: bytes | None = None
    """A JSON result for which no output was named."""

    def __init__(self, input: str, output: str | None, status: Status = "ok") -> None:
        self.input, self.output, self.status, self.warnings, self.notes = input, output, status, [], []

    def fail(self, error: str, *, ignored: bool = False) -> "Result":
        self.status, self.error, self.text = "ignored" if ignored else "failed", Message(error), None
        return self

    def warn(self, message: str) -> None:
        """A `Warn` that keeps each message once."""
        messages = self.notes if isinstance(message, Note) else self.warnings
        if (message := message if isinstance(message, Message) else Message(message)) not in messages:
            messages.append(message)

    def limit_advice(self, keywords: Container[str]) -> None:
        if self.error:
            self.error = self.error.limited_to(keywords)
        self.warnings = [each.limited_to(keywords) for each in self.warnings]
        self.notes = [each.limited_to(keywords) for each in self.notes]

    def as_dict(self) -> dict[str, Any]:
        """The `--json` line."""
        always = {key: getattr(self, key) for key in ("input", "output", "status", "warnings", "device")}
        if self.error is not None:
            return {**always, "error": self.error}
        return always | {key: value for key, value in vars(self).items() if key not in ("notes", "text")}

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{key}={value!r}' for key, value in self.as_dict().items())})"


@dataclass(repr=False)
class Report:
    """All that a call of `preshape.files` did. It is true if nothing failed.

    results, failed: all the results, and those that failed, in the order in which they finished.
    manifest: its path, if there is one.
    counts: of the results, by status.
    ignored: the files in the input folders that are no inputs, counted by extension.
    warnings: those that belong to no result, each with the path that it is about, if any. Some are notes.
    warned: whether there was any warning, here or in a result.
    unfinished: how many inputs were not reached, as when a cluster is lost.
    stack: the shape and dtype of a stack that was written.
    """

    results: list[Any] = field(default_factory=list)
    failed: list[Any] = field(default_factory=list)
    manifest: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    ignored: Counter[str] = field(default_factory=Counter)
    warnings: list[tuple[str | None, Message]] = field(default_factory=list)
    warned: bool = False
    unfinished: int = 0
    stack: tuple[tuple[int, ...], str] | None = None

    def warn(self, message: str, path: str | None = None) -> None:
        self.warnings.append((path, message if isinstance(message, Message) else Message(message)))
        self.warned |= not isinstance(message, Note)

    def describe_ignored(self) -> str:
        named = (
            (f".{name}" if name else "without extension", count)
            for name, count in self.ignored.most_common(12)
        )
        return ", ".join(f"{count:,} {name}" for name, count in named)

    def checked(self, check: bool, strict: bool, cause: Callable[[Any], str]) -> "Report":
        """Raise as the command would exit 1. `cause` describes a failed result."""
        if check and self.failed:
            others = f" (and {len(self.failed) - 1:,} more)" if self.failed[1:] else ""
            raise self.attached_to(PreshapeError(cause(self.failed[0]) + others))
        if check and strict and self.warned:
            raise self.attached_to(PreshapeError(f"there were warnings, and {option('strict')} allows none"))
        return self

    def attached_to(self, error: PreshapeError) -> PreshapeError:
        error.report = self
        return error

    def __bool__(self) -> bool:
        return not (self.failed or self.unfinished)

    def __repr__(self) -> str:
        return f"Report({', '.join(f'{count} {status}' for status, count in self.counts.items())})"


def as_own_error(error: Exception) -> PreshapeError:
    if isinstance(error, PreshapeError):
        return error
    return (LimitError if isinstance(error, MemoryError) else FileError)(describe_error(error))
