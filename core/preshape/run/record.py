"""The record of a folder's outputs: which input made each, with which options.

It is a log to which any worker of any run appends, before its outputs take their places. A line is the CRC-32
of the rest, a space, and an `Entry` as a JSON array. The last line that names an output holds, and a damaged
line counts for nothing. Names and inputs are relative to the folder, with slashes.
"""

import contextlib
import errno
import marshal
import os
import stat
import sys
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from preshape.atomic import remove_leftovers, write_file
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
    """A manifest's, without the keys that the fields above give. A loaded entry's are `_Packed`."""


class _Packed(bytes):
    """An entry's lines in a fifth of the memory, as most runs never look at them. It can only be iterated."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        yield from marshal.loads(self)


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
    """A folder's record, as it was when the run began."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.makers: dict[str, Entry] = {}
        """The entry that holds for each output."""
        self._by_input: dict[str, list[Entry]] = defaultdict(list)
        self._by_time: dict[tuple[str, int], Entry] = {}

    def load(self, *, compacts: bool) -> None:
        """Raises `OSError` or `FileError` for one that cannot be added to."""
        if not os.path.lexists(self._folder + NAME):
            return
        from preshape.io.json_text import gc_paused

        with open(os.open(self._folder + NAME, os.O_RDWR | _FLAGS), "rb") as file, gc_paused():
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise FileError("it is not a regular file")
            is_locked = lock(file.fileno()) and os.fstat(file.fileno()).st_nlink
            entries, count = self._replay(file)
            if compacts and is_locked and count > 2 * len(entries) + _LEAST_LINES_TO_DROP:
                with contextlib.suppress(OSError, FileError):
                    self._compact(entries)
            for entry in entries:
                self._by_input[entry.input].append(entry)
                self._by_time[entry.whole, entry.stamp[1]] = entry

    def __bool__(self) -> bool:
        return bool(self._by_input)

    def entries_of(self, source: str, stamp: Stamp, whole: str) -> list[Entry]:
        """Those of an input, oldest first: by its path, or by its name, size and time if it has moved."""
        found = self._by_input.get(source, [])
        moved = self._by_time.get((whole, stamp[1]))
        if (
            moved
            and moved.input not in (source, STANDARD_INPUT)
            and (split_name(moved.input)[1], moved.stamp[0]) == (split_name(source)[1], stamp[0])
            and not os.path.lexists(self._folder + moved.input)
        ):
            return [*found, moved]
        return found

    def outputs_of(self, entry: Entry) -> dict[str, Output]:
        """Those that nothing has been made over since."""
        return {name: output for name, output in entry.outputs.items() if self.makers.get(name) is entry}

    def is_intact(self, entry: Entry) -> bool:
        try:
            return all(
                self.makers.get(name) is entry
                and stat.S_ISREG((status := os.stat(self._folder + name)).st_mode)
                and output.is_at(status)
                for name, output in entry.outputs.items()
            )
        except OSError:
            return False

    def _replay(self, lines: Iterable[bytes]) -> tuple[list[Entry], int]:
        """The entries that still hold, oldest first, and the number of all."""
        entries, latest = list(_decode(lines)), {}
        for entry in entries:
            latest[entry.command, entry.whole] = entry
            for name in entry.outputs:
                self.makers[name] = entry
        holding = {id(entry) for entry in self.makers.values()}
        holding.update(id(entry) for entry in latest.values() if not entry.outputs)
        return [entry for entry in entries if id(entry) in holding], len(entries)

    def _compact(self, entries: list[Entry]) -> None:
        def what_is_left(entry: Entry) -> Entry:
            outputs = self.outputs_of(entry)
            return (
                entry if len(outputs) == len(entry.outputs) else entry._replace(outputs=outputs, options=None)
            )

        remove_leftovers([self._folder + NAME])
        write_file(self._folder + NAME, _encode(map(what_is_left, entries)))


def _encode(entries: Iterable[Entry]) -> bytes:
    from preshape.io.json_text import encode_own_json

    whole = (each if type(each.lines) is list else each._replace(lines=list(each.lines)) for each in entries)
    return b"".join([b"%08x %b\n" % (zlib.crc32(text), text) for text in map(encode_own_json, whole)])


def _decode(lines: Iterable[bytes]) -> Iterator[Entry]:
    from preshape.io.json_text import line_decoder

    decode, start = line_decoder(Entry), b"[%d," % VERSION
    for line in lines:
        text = line[9:].rstrip()
        if not text or line[:8] != b"%08x" % zlib.crc32(text):
            continue
        if not text.startswith(start):
            raise FileError("it was written by a later preshape")
        if (entry := decode(text)) and all(map(_is_inside, entry.outputs)):
            packed: Any = _Packed(marshal.dumps(entry.lines))
            yield entry._replace(command=sys.intern(entry.command), lines=packed)


def _is_inside(name: str) -> bool:
    """A record may come from elsewhere, and must lead no run to remove a file outside its folder."""
    leaves = ".." in name and ".." in name.replace("\\", "/").split("/")
    return not (leaves or "\0" in name or name.startswith(("/", "\\")) or os.path.splitdrive(name)[0])
