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


class LimitError(ArgumentError):
    """A request that would exhaust memory or disk, or passes a stated limit."""


class FileError(PreshapeError):
    """A file that cannot be read, or data that the output format cannot hold. The caller names the file."""


class UnavailableError(PreshapeError, RuntimeError):
    """A device or scheduler that was asked for and cannot be used."""
