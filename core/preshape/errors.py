"""The errors and warnings that preshape gives on purpose. Each is one line: the cause; then what helps.

A message names an option through `option`. Python shows that as a keyword, and a command as its flag.
"""

import contextlib
import inspect
import json
import re
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self

Warn = Callable[[str], None]
"""Takes a message about something that was lost or is in doubt, but need not stop the work."""

warnings_go_to: ContextVar[Warn | None] = ContextVar("warnings_go_to", default=None)
"""Set by a run, which reports the warnings of the array functions that it calls."""

_OTHER_NAMES = {
    "tensorflow": "tf",
    "keras": "tf",
    "torchvision": "torch",
    "pil": "pillow",
    "cv2": "opencv",
    "gpu": "cuda",
    **dict.fromkeys(("yolov8", "yolov9", "yolo11", "yolov11", "yolo12", "yolov12"), "yolo"),
    **dict.fromkeys(("yolov10", "yolo26", "yolov26"), "yolo-end2end"),
    "yolos": "detr",
}
# No path or argument can hold a NUL, so the user's text is never taken for an option.
_OPTION = re.compile(r"\0(\w+)(?:=([^\0]*))?\0")


def option(name: str, value: object = ...) -> str:
    """Stands in a message for the keyword `name`, with or without a value."""
    if value is ...:
        return _marker(name, None)
    return _marker(name, json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value))


def _marker(name: str, value: str | None) -> str:
    return f"\0{name}\0" if value is None else f"\0{name}={value}\0"


def as_keyword(name: str, value: str | None) -> str:
    return f"`{name}`" if value is None else f"`{name}={value}`"


class Message(str):
    """A message as Python shows it, which still knows its options.

    text: in which `option` marked them.
    """

    template: str
    is_note = False

    def __new__(cls, text: str) -> Self:
        template = text.template if isinstance(text, Message) else text
        message = super().__new__(cls, _OPTION.sub(lambda match: as_keyword(match[1], match[2]), template))
        message.template = template
        return message

    def spelled(self, spell: Callable[[str, str | None], str | None]) -> str:
        """With each option as `spell` writes it. Advice is left out where that gives None."""
        cause, *advice = re.split(r"; (?=(?:[^\0]*\0[^\0]*\0)*[^\0]*$)", self.template)
        usable = (each for each in advice if all(spell(*m.groups()) for m in _OPTION.finditer(each)))
        return _OPTION.sub(
            lambda match: spell(match[1], match[2]) or as_keyword(match[1], match[2]),
            "; ".join([cause, *usable]),
        )

    def limited_to(self, options: Container[str]) -> Self:
        """Without the advice that needs any other option."""
        return type(self)(self.spelled(lambda name, value: _marker(name, value) if name in options else None))

    def with_owners(self, owners: Mapping[str, str]) -> Self:
        """With these options shown in the call that takes each, as in `Read(layout="chw")`."""

        def spell(name: str, value: str | None) -> str:
            return f"`{owners[name]}({name}={value or '...'})`" if name in owners else _marker(name, value)

        return type(self)(self.spelled(spell))


class Note(Message):
    """Given to a `Warn` in place of a warning: it is worth knowing, but no cause for worry."""

    is_note = True


class PreshapeError(Exception):
    """The base of every error that preshape raises on purpose.

    message: one line: the cause; then what helps.
    """

    report: Any = None
    """From `preshape.files`, the `Report` of a run that has done some of its work."""

    def __init__(self, message: str = "") -> None:
        self.message = Message(message)
        super().__init__(str(self.message))


class ArgumentError(PreshapeError, ValueError):
    """An argument or option that cannot be used."""


class LimitError(ArgumentError):
    """A request that would exhaust memory or disk, or passes a stated limit."""


class FileError(PreshapeError):
    """A file that cannot be read, or data that the output format cannot hold. The caller names the file."""


class UnsuitableFileError(FileError):
    """An undamaged file that has nothing for this job, such as a video with no audio."""


class UnavailableError(PreshapeError, RuntimeError):
    """A device or scheduler that was asked for and cannot be used."""


class PreshapeWarning(UserWarning):
    """What a command would print as a warning, such as a damaged file that could still be read."""


def warn_caller(message: str) -> None:
    """The `Warn` of the array functions: a `PreshapeWarning` that points at their caller."""
    if redirected := warnings_go_to.get():
        return redirected(message)
    if isinstance(message, Note):
        return None
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "preshape":
        frame, level = frame.f_back, level + 1
    warnings.warn(str(Message(message)), PreshapeWarning, stacklevel=level)
    return None


@contextlib.contextmanager
def redirect_warnings(warn: Warn) -> Iterator[None]:
    """Within the block, `warn_caller` gives its messages to `warn`."""
    token = warnings_go_to.set(warn)
    try:
        yield
    finally:
        warnings_go_to.reset(token)


def naming(name: str | None, warn: Warn) -> Warn:
    """A `Warn` whose messages begin with `name`."""

    def named(message: str) -> None:
        kind = Note if isinstance(message, Note) else Message
        warn(kind(f"{name}: {Message(message).template}"))

    return named if name else warn


@contextlib.contextmanager
def naming_errors(
    path: str | None, subject: str | None = None, kind: type[PreshapeError] = FileError
) -> Iterator[None]:
    """What stops the block from using the file `path` becomes a `kind` that begins with it, or `subject`."""
    try:
        yield
    except (PreshapeError, OSError) as error:
        raise kind(f"{subject or path}: {describe_error(error, path)}") from error


def option_file(name: str, path: str) -> contextlib.AbstractContextManager[None]:
    """For a block that reads the file which an option names: a fault in it is one of the call."""
    return naming_errors(path, f"{option(name)} {path}", ArgumentError)


def ignore(message: str) -> None:
    """The `Warn` of a caller that has no use for warnings."""


def suggestion(value: object, choices: Iterable[str]) -> str:
    """The end of a message about a value that is none of the choices: the one likely meant, if any."""
    import difflib

    text, names = str(value).lower(), list(choices)
    near = (
        [_OTHER_NAMES[text]] if _OTHER_NAMES.get(text) in names else difflib.get_close_matches(text, names, 1)
    )
    return f"; did you mean {near[0]}?" if near else ""


def describe_error(error: Exception, subject: str | None = None) -> str:
    """One line for any exception, to go into another message. `subject` is a path that is named already."""
    if isinstance(error, PreshapeError):
        return error.message.template
    if isinstance(error, MemoryError):
        return f"out of memory; try a smaller result; or fewer {option('jobs')}"
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return error.strerror if path in (None, subject) else f"{error.strerror}: {path}"
    return " ".join(f"{type(error).__name__}: {error}".splitlines())
