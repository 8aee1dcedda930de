"""What a reader takes: a path, or a file's bytes."""

import io
import os
from typing import BinaryIO

Source = str | bytes

_SMALL = 1 << 20


def read_if_small(path: str) -> Source:
    """The file's bytes, which spares opening it twice, or else its path."""
    with open(path, "rb", buffering=0) as file:
        return file.readall() if os.fstat(file.fileno()).st_size < _SMALL else path


def open_source(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def size_of(file: BinaryIO) -> int:
    position = file.tell()
    size = file.seek(0, os.SEEK_END)
    file.seek(position)
    return size


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)
