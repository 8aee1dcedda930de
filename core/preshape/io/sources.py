"""What a reader takes: a path, or a file's bytes."""

import io
import os
from typing import Any, BinaryIO

from preshape.errors import ArgumentError
from preshape.machine import ALWAYS_FITS

Source = str | bytes

READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def as_source(value: Any) -> Source | None:
    """For a path, a file's bytes or an open binary file, which is read from where it stands. Else None."""
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not callable(getattr(value, "read", None)):
        return None
    if isinstance(value, io.TextIOBase) or getattr(value, "closed", False):
        raise ArgumentError('is a file that is not open for reading bytes; open it with mode "rb"')
    return bytes(value.read())


def read_if_small(path: str) -> Source:
    """The file's bytes, which spares opening it twice, or else its path."""
    descriptor = os.open(path, READING)  # half a file object's system calls
    try:
        size = os.fstat(descriptor).st_size
        return data if size <= ALWAYS_FITS and len(data := os.read(descriptor, size + 1)) == size else path
    finally:
        os.close(descriptor)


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
