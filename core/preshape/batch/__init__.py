"""Inputs to jobs to outcomes, on threads, processes or a cluster. Only `tasks/` knows an operation.

The names here are what a command needs from the lowest layer.
"""

from preshape.atomic import abandon_writes
from preshape.errors import (
    ArgumentError,
    CollisionError,
    FileError,
    Message,
    PreshapeError,
    UnavailableError,
    describe_error,
    option,
)
from preshape.paths import STANDARD_INPUT, extension_of

__all__ = [
    "STANDARD_INPUT",
    "ArgumentError",
    "CollisionError",
    "FileError",
    "Message",
    "PreshapeError",
    "UnavailableError",
    "abandon_writes",
    "describe_error",
    "extension_of",
    "option",
]
