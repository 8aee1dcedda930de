"""A file for encoders written in C, which ignore or disguise a failed write."""

import os
from collections.abc import Callable
from typing import Any, BinaryIO, Self


class Sink:
    """Keeps the first failure, and raises it when the `with` block ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.error:
            raise self.error

    def write(self, data: bytes) -> int:
        self._attempt(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._attempt(self._file.seek, offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def _attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.error = self.error or error
