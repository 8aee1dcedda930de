"""One of the two things compared: a file, or an array or a picture in memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from preshape.io.kinds import Kind, UnknownFormatError, UnsupportedFormatError, kind_of
from preshape.io.picture import DEFAULT_MAX_PIXELS, Picture, read_picture


class UnreadableError(Exception):
    """Says which side an error came from. The error is its `__cause__`."""

    def __init__(self, side: "Side") -> None:
        self.side = side


@dataclass(eq=False)
class Side:
    path: str = ""
    name: str | None = None
    """What to call the file: a pipe is read from a copy."""
    array: NDArray[Any] | None = None
    picture: Picture | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS
    accept_damaged: bool = False
    warnings: list[str] = field(default_factory=list)
    unsupported: UnsupportedFormatError | None = None
    """Names the format, if it is a known one that cannot be read."""

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UnreadableError(self) from error

    def kind(self) -> Kind | None:
        if self.array is not None:
            return "array"
        if self.picture:
            return "picture"
        with self.reading():
            try:
                return kind_of(self.path)
            except UnknownFormatError as error:
                self.unsupported = error if isinstance(error, UnsupportedFormatError) else None
                return None

    def require_supported(self) -> None:
        if self.unsupported:
            raise UnreadableError(self) from self.unsupported

    def read_picture(self) -> Picture:
        """As stored, not turned."""
        with self.reading():
            return self.picture or read_picture(
                self.path,
                orient=False,
                max_pixels=self.max_pixels,
                warn=self.warn,
                accept_damaged=self.accept_damaged,
            )
