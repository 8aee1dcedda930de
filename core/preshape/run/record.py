"""The record of a folder's outputs: which input made each, with which options.

It is a log to which any worker of any run appends, before its outputs take their places. A line is the CRC-32
of the rest, a space, and an `Entry` as a JSON array. The last line that names an output holds, and a damaged
line counts for nothing. Names and inputs are relative to the folder, with slashes.
"""

import bisect
import contextlib
import errno
import io
import itertools
import os
import stat
import threading
import zlib
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file, remove_leftovers
from preshape.errors import FileError
from preshape.paths import STANDARD_INPUT, split_name
from preshape.run.locks import lock, unlock

NAME, VERSION = ".preshape-record", 1
_LEAST_LINES_TO_DROP = 1000
# A link or a pipe in the record's place must not be written through, or waited for.
_FLAGS = os.O_APPEND | sum(getattr(os, name, 0) for name in ("O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))

Stamp = tuple[int, int, int]
"""A size, and the times of the last modification and of any change, in nanoseconds."""


class Output(NamedTuple):
    size: int
    replaces: tuple[int, int] | None = None
    """The size and time of the file that was in its place, and still is if the run was killed just then."""

    def is_at(self, status: os.stat_result) -> bool:
        return status.st_size == self.size and (status.st_size, status.st_mtime_ns) != self.replaces

    def may_replace(self, status: os.stat_result) -> bool:
        """A power cut can leave an output empty."""
        return status.st_size in (self.size, 0) or (status.st_size, status.st_mtime_ns) == self.replaces


class Entry(NamedTuple):
    """What one job made."""

    version: int
    command: str
    whole: str
    """The job's output, after which parts are named."""
    input: str
    """`-` for any pipe, and empty for a stack."""
    input_name: str
    stamp: Stamp
    options: int | None
    """A checksum. None is never current."""
    outputs: dict[str, Output]
    manifest: str | None
    """The one that its run kept true."""
    lines: list[dict[str, Any]]
    """A manifest's, without the keys that the fields above give."""


def stamp_of(paths: Iterable[str]) -> Stamp:
    """Of several files, the sums."""
    size = modified = changed = 0
    for path in paths:
        status = os.stat(path)
        size, modified, changed = (
            size + status.st_size,
            modified + status.st_mtime_ns,
            changed + status.st_ctime_ns,
        )
    return size, modified % 2**63, changed % 2**63


def checksum_of(value: object, start: int = 0) -> int:
    return zlib.crc32(ascii(value).encode(), start)


def has_record(folder: str) -> bool:
    return os.path.isfile(folder + NAME)


class Appender:
    """Adds to a folder's record from any thread or process. The file stays open, which halves the cost."""

    def __init__(self, folder: str) -> None:
        """`folder` is empty, or ends in a separator."""
        self._folder, self._lock = folder, threading.Lock()
        self._descriptor, self._opened_by = -1, 0

    def append(self, entries: Iterable[Entry]) -> None:
        lines = b"\n" + _encode(entries)  # the one before may have been cut short by a full disk
        with self._lock:
            if self._opened_by != os.getpid():  # a lock is shared with those who inherit its descriptor
                self._open()
            is_locked = lock(self._descriptor)
            if not os.fstat(self._descriptor).st_nlink:  # it has been compacted since
                self._open()
                is_locked = lock(self._descriptor)
            try:
                if os.write(self._descriptor, lines) < len(lines):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            finally:
                if is_locked:
                    unlock(self._descriptor)

    def _open(self) -> None:
        self.close()
        self._descriptor = os.open(self._folder + NAME, os.O_WRONLY | os.O_CREAT | _FLAGS, 0o666)
        self._opened_by = os.getpid()

    def close(self) -> None:
        if self._opened_by:
            self._opened_by = 0
            os.close(self._descriptor)

    __del__ = close

    def __reduce__(self) -> tuple[object, ...]:
        return Appender, (self._folder,)


class Record:
    """A folder's record, as it was when the run began. An entry is known by its number.

    It is kept as text, and an entry is decoded when it is asked for: as objects they take ten times the room.
    """

    def __init__(self, folder: str) -> None:
        self._folder, self._text, self._starts = folder, b"", array("q")
        self._by_output, self._by_input, self._by_whole = _Index(), _Index(), _Index()
        self._holds = bytearray()
        self._latest: tuple[int, Entry] | None = None

    def load(self, *, compacts: bool) -> None:
        """Raises `OSError` or `FileError` for one that cannot be added to."""
        if not os.path.lexists(self._folder + NAME):
            return
        with open(os.open(self._folder + NAME, os.O_RDWR | _FLAGS), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise FileError("it is not a regular file")
            is_locked = lock(file.fileno()) and os.fstat(file.fileno()).st_nlink
            self._replay(file.read())
            if compacts and is_locked and len(self._holds) > 2 * self._holds.count(1) + _LEAST_LINES_TO_DROP:
                with contextlib.suppress(OSError, FileError):
                    self._compact()

    def __bool__(self) -> bool:
        return bool(self._holds)

    def entry(self, number: int) -> Entry:
        if self._latest is None or self._latest[0] != number:
            start = self._starts[number]
            self._latest = (
                number,
                cast(Entry, self._decode(self._text[start : self._text.index(b"\n", start)])),
            )
        return self._latest[1]

    def maker_of(self, name: str) -> int | None:
        """The entry that holds for an output."""
        return numbers[-1] if (numbers := self._by_output.find(name)) else None

    def entries_of(self, source: str, stamp: Stamp, whole: str) -> list[int]:
        """Those of an input, oldest first: by its path, or by its name, size and time if it has moved."""
        found = [number for number in self._by_input.find(source) if self._holds[number]]
        for number in reversed(self._by_whole.find(whole)):
            if self._holds[number] and (moved := self.entry(number)).stamp[1] == stamp[1]:
                has_moved = (
                    moved.input not in (source, STANDARD_INPUT)
                    and (split_name(moved.input)[1], moved.stamp[0]) == (split_name(source)[1], stamp[0])
                    and not os.path.lexists(self._folder + moved.input)
                )
                return [*found, number] if has_moved else found
        return found

    def outputs_of(self, number: int) -> dict[str, Output]:
        """Those that nothing has been made over since."""
        outputs = self.entry(number).outputs
        return {name: output for name, output in outputs.items() if self.maker_of(name) == number}

    def is_intact(self, number: int) -> bool:
        try:
            for name, output in self.entry(number).outputs.items():
                status = os.stat(self._folder + name)
                if not (
                    self.maker_of(name) == number and stat.S_ISREG(status.st_mode) and output.is_at(status)
                ):
                    return False
        except OSError:
            return False
        return True

    def _replay(self, text: bytes) -> None:
        from preshape.io.json_text import line_decoder

        self._decode, version, end = line_decoder(Entry), b"[%d," % VERSION, 0
        without_outputs: dict[tuple[str, str], int] = {}
        for line in io.BytesIO(text):
            start, end, body = end + 9, end + len(line), line[9:].rstrip()
            if not body or line[:8] != b"%08x" % zlib.crc32(body):
                continue
            if not body.startswith(version):
                raise FileError("it was written by a later preshape")
            if (entry := self._decode(body)) and all(map(_is_inside, entry.outputs)):
                number = len(self._starts)
                self._starts.append(start)
                self._by_input.add(entry.input, number)
                self._by_whole.add(entry.whole, number)
                for name in entry.outputs:
                    self._by_output.add(name, number)
                if entry.outputs:
                    without_outputs.pop((entry.command, entry.whole), None)
                else:
                    without_outputs[entry.command, entry.whole] = number
        for index in self._by_output, self._by_input, self._by_whole:
            index.sort()
        holds = np.zeros(len(self._starts), np.uint8)
        holds[self._by_output.last_numbers()] = holds[list(without_outputs.values())] = 1
        self._text, self._holds = text + b"\n" * (not text.endswith(b"\n")), bytearray(holds.data)

    def _compact(self) -> None:
        def what_is_left(number: int) -> Entry:
            entry, outputs = self.entry(number), self.outputs_of(number)
            return (
                entry if len(outputs) == len(entry.outputs) else entry._replace(outputs=outputs, options=None)
            )

        remove_leftovers([self._folder + NAME])
        with atomic_file(self._folder + NAME) as file:
            for number in itertools.compress(itertools.count(), self._holds):
                file.write(_encode([what_is_left(number)]))


class _Index:
    """From texts to numbers, in 16 bytes for each. A text is known by its hash, which has 64 random bits."""

    def __init__(self) -> None:
        self._hashes, self._numbers = array("q"), array("q")

    def add(self, text: str, number: int) -> None:
        self._hashes.append(hash(text))
        self._numbers.append(number)

    def sort(self) -> None:
        """After the last `add`."""
        hashes, numbers = np.asarray(self._hashes), np.asarray(self._numbers)
        order = hashes.argsort(kind="stable")
        hashes[:], numbers[:] = hashes[order], numbers[order]

    def find(self, text: str) -> Sequence[int]:
        """In the order in which they were added."""
        first = bisect.bisect_left(self._hashes, key := hash(text))
        return self._numbers[first : bisect.bisect_right(self._hashes, key, first)]

    def last_numbers(self) -> NDArray[np.int64]:
        """Of each text."""
        hashes = np.asarray(self._hashes)
        return np.compress(hashes != np.append(hashes[1:], ~hashes[-1:]), self._numbers)


def _encode(entries: Iterable[Entry]) -> bytes:
    from preshape.io.json_text import encode_own_json

    return b"".join([b"%08x %b\n" % (zlib.crc32(text), text) for text in map(encode_own_json, entries)])


def _is_inside(name: str) -> bool:
    """A record may come from elsewhere, and must lead no run to remove a file outside its folder."""
    leaves = ".." in name and ".." in name.replace("\\", "/").split("/")
    return not (leaves or "\0" in name or name.startswith(("/", "\\")) or os.path.splitdrive(name)[0])
