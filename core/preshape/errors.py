"""The errors preshape raises on purpose. Each message is one line: the cause, then what helps.

A message names a keyword argument in backticks, as in `repeat=True`; the command line shows it as a flag.
"""

from collections.abc import Callable

Warn = Callable[[str], None]
"""Takes a message about something that was lost or is in doubt, but need not stop the work."""


class PreshapeError(Exception):
    """The base of every error below."""


class ArgumentError(PreshapeError, ValueError):
    """An argument or option that cannot be used."""


class CollisionError(ArgumentError):
    """An output that would replace an input or another output. `paths` are those that the message names."""

    def __init__(self, message: str, *paths: str | None) -> None:
        super().__init__(message)
        self.paths = paths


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


def describe_error(error: Exception, subject: str | None = None) -> str:
    """One line for any exception; `subject` is the path that the caller names already."""
    if isinstance(error, PreshapeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; try fewer `jobs` or a smaller result"
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return error.strerror if path in (None, subject) else f"{error.strerror}: {path}"
    return " ".join(f"{type(error).__name__}: {error}".splitlines())
