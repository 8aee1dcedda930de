"""Outputs that appear whole or not at all.

An output is written under a hidden name beside its own and then renamed. The hidden name carries a checksum
of the real one, so a later run can remove what a killed run left without touching other runs' work. An
output that replaces another takes its permissions.
"""

import contextlib
import errno
import io
import os
import re
import stat
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import BinaryIO

from preshape.errors import FileError, option
from preshape.paths import split_name

before_replacing: ContextVar[Callable[[str, str], None] | None] = ContextVar("before_replacing", default=None)
"""If set, it is called with a finished partial file or folder, and the old output that it will replace."""
part_of: ContextVar[str | None] = ContextVar("part_of", default=None)
"""If set, the name whose checksum all partial files carry, as do the tiles of one picture."""

_PARTIAL_NAME = re.compile(r"\.preshape-([0-9a-f]{8})-[0-9a-f]{8}\.part")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_ACCESS_LIST = "system.posix_acl_access"
_creating = threading.Lock()
_unfinished: set[str] = set()


def write_file(path: str, data: bytes | bytearray | memoryview) -> None:
    """Replace `path` with a file of these bytes. It is `atomic_file` with fewer system calls."""
    with _Partial(path) as partial:
        descriptor = partial.create_file()
        try:
            rest = memoryview(data).cast("B")
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)
        partial.publish()


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """A seekable binary file that replaces `path` if the block ends well. Missing folders are made."""
    with _Partial(path) as partial:
        raw = io.FileIO(partial.create_file(), "r+")
        raw.name = partial.path
        with io.BufferedRandom(raw) as file:
            yield file
        partial.publish()


@contextlib.contextmanager
def atomic_folder(path: str, own_names: re.Pattern[str]) -> Iterator[str]:
    """An empty folder that replaces `path` if the block ends well.

    An old folder is replaced only if it is one run of files with `own_names`; anything else is the user's.
    """
    if replaces := os.path.lexists(path):
        if os.path.islink(path) or not os.path.isdir(path):
            raise FileError(f"the output {path} exists and is not a folder")
        if name := _first_foreign_entry(path, own_names):
            raise FileError(
                f"the output folder {path} holds {name}, which is not part of an unbroken run of numbered "
                f"outputs; move it, or choose another {option('output')}"
            )
    with _Partial(path) as partial, _Partial(path) as old:
        with _creating:
            os.makedirs(partial.path, 0o700 if replaces else 0o777)
        yield partial.path
        if replaces:
            _copy_folder_permissions(path, partial.path)
            if hook := before_replacing.get():
                hook(partial.path, path)
        with _creating:
            if os.path.isdir(path):
                os.rename(path, old.path)
            os.rename(partial.path, path)
        _remove(old.path)


@contextlib.contextmanager
def marker_beside(path: str) -> Iterator[str]:
    """An empty partial file of `path` that lasts as long as the block, as do folders made only for it."""
    missing = missing_folders(os.path.dirname(path))
    try:
        with _Partial(path) as marker:
            os.close(marker.open())
            yield marker.path
            _remove(marker.path)
    finally:
        for folder in missing:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def new_partial(path: str) -> str:
    """An empty partial file of `path` that may outlive this process. `remove_leftovers` finds it."""
    partial = _Partial(path)
    os.close(partial.open(0o600))
    return partial.path


@contextlib.contextmanager
def removed_afterwards(path: str) -> Iterator[None]:
    """Remove a temporary file or folder when the block ends, or when the process abandons its writes."""
    _unfinished.add(path)
    try:
        yield
    finally:
        _remove(path)
    # Not after an interruption: a thread may still be writing there, so `abandon_writes` looks again.
    _unfinished.discard(path)


def missing_folders(folder: str) -> list[str]:
    """`folder` and those above it, as far as they do not exist."""
    missing = []
    while folder and not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    return missing


def remove_leftovers(outputs: Iterable[str]) -> None:
    """Remove the partial files that killed writers of these outputs left."""
    leftovers: dict[str, dict[str, list[str]]] = {}
    for output in outputs:
        folder, name = split_name(output)
        if folder not in leftovers:
            leftovers[folder] = _partials_in(folder)
        if leftovers[folder]:
            for partial in leftovers[folder].pop(_checksum(name), ()):
                _remove(partial)


def abandon_writes() -> None:
    """For a process about to exit: remove its partial files, and let no thread begin another."""
    _creating.acquire(timeout=1)
    for partial in list(_unfinished):
        _remove(partial)


class _Partial:
    """The hidden name of an output. A block that fails removes what has that name."""

    __slots__ = ("_output", "_replaces", "path")

    def __init__(self, output: str) -> None:
        self._output, self._replaces = output, False
        folder, name = split_name(os.fspath(output))
        self.path = f"{folder}.preshape-{_checksum(part_of.get() or name)}-{os.urandom(4).hex()}.part"

    def __enter__(self) -> "_Partial":
        _unfinished.add(self.path)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            _remove(self.path)
            if isinstance(error, OSError) and (error.errno in _NO_ROOM or self.path in str(error.filename)):
                error.filename = self._output
        _unfinished.discard(self.path)

    def open(self, mode: int = 0o666) -> int:
        with _creating:
            try:
                return os.open(self.path, _NEW_FILE, mode)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                return os.open(self.path, _NEW_FILE, mode)

    def create_file(self) -> int:
        # Asked first, as an exception for a missing file costs more than the system call.
        self._replaces = os.access(self._output, os.F_OK)
        if not self._replaces:
            return self.open()
        if not os.path.isfile(self._output):
            raise FileError(f"the output {self._output} exists and is not a regular file")
        descriptor = self.open(0o600)
        _copy_permissions(self._output, self.path)
        return descriptor

    def publish(self) -> None:
        if self._replaces and (hook := before_replacing.get()):
            hook(self.path, self._output)
        os.replace(self.path, self._output)


def _copy_permissions(old: str, new: str) -> None:
    """As far as the file system allows. If the group cannot be kept, the new one gets no more than others."""
    with contextlib.suppress(OSError):
        status = os.stat(old)
        mode = status.st_mode & (0o3777 if stat.S_ISDIR(status.st_mode) else 0o777)
        if status.st_uid != (now := os.stat(new)).st_uid and os.geteuid() == 0:
            with contextlib.suppress(OSError):  # or root would lock the owner out of a private file
                os.chown(new, status.st_uid, -1)
        if status.st_gid != now.st_gid:
            try:
                os.chown(new, -1, status.st_gid)
            except OSError:
                os.chmod(new, mode & ~0o070 | mode & (mode << 3) & 0o070)
                return
        os.chmod(new, mode)
        if hasattr(os, "getxattr"):  # beside an access list, the group's bits are only an upper bound
            os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))


def _copy_folder_permissions(old: str, new: str) -> None:
    """Every new file takes those of the first old one."""
    if first := min(os.listdir(old), default=None):
        for name in os.listdir(new):
            _copy_permissions(os.path.join(old, first), os.path.join(new, name))
    _copy_permissions(old, new)


def _first_foreign_entry(folder: str, own_names: re.Pattern[str]) -> str | None:
    """An entry that breaks the run: plain files of one extension, numbered from 0, with no spare zeros."""
    with os.scandir(folder) as entries:
        is_plain = {entry.name: entry.is_file(follow_symlinks=False) for entry in entries}
    if not (names := sorted(is_plain)):
        return None
    first, extension = os.path.splitext(names[0])
    for number, name in enumerate(names):
        if not (is_plain[name] and own_names.fullmatch(name)) or name != f"{number:0{len(first)}}{extension}":
            return name
    return names[-1] if names[-1].startswith("0") and own_names.fullmatch(names[-1][1:]) else None


def _partials_in(folder: str) -> dict[str, list[str]]:
    partials: dict[str, list[str]] = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(folder or "."):
            if name[0] == "." and (match := _PARTIAL_NAME.fullmatch(name)):
                partials.setdefault(match[1], []).append(folder + name)
    return partials


def _checksum(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        if os.path.isdir(path):
            import shutil

            # Moved first, so that a writer still at work cannot publish a half-emptied folder.
            doomed = f"{path.rpartition('-')[0]}-{os.urandom(4).hex()}.part"
            os.rename(path, doomed)
            shutil.rmtree(doomed, ignore_errors=True)
        else:
            os.unlink(path)
