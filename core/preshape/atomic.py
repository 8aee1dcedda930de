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
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import BinaryIO

from preshape.errors import FileError
from preshape.paths import count_by_folder, split_name

_PARTIAL_NAME = re.compile(r"\.preshape-([0-9a-f]{8})-[0-9a-f]{8}\.part")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_ACCESS_LIST = "system.posix_acl_access"
_creating = threading.Lock()
_unfinished: set[str] = set()


def write_file(path: str, data: bytes | bytearray | memoryview) -> None:
    """Replace `path` with a file of these bytes. It is `atomic_file` with fewer system calls."""
    _write(path, data, _held.get())


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """A seekable binary file that replaces `path` if the block ends well. Missing folders are made."""
    with _Partial(path, _held.get()) as partial:
        raw = io.FileIO(partial.create_file(), "r+")
        raw.name = partial.path
        with io.BufferedRandom(raw) as file:
            yield file
        _publish(partial.path, path, os.path.getsize(partial.path), _held.get())


class HeldBack:
    """Outputs of the block stay under their hidden names until `publish` or `discard`, or an error in it.

    They lie beside the path `whole` and carry its checksum, so that `remove_leftovers` finds them all by it.
    """

    __slots__ = ("_token", "files", "whole")

    def __init__(self, whole: str) -> None:
        self.whole = whole
        self.files: dict[str, tuple[str, int]] = {}
        """Each output's partial file, and its size."""

    def __enter__(self) -> "HeldBack":
        self._token = _held.set(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _held.reset(self._token)
        if error is not None:
            self.discard()

    def write(self, path: str, data: bytes) -> bool:
        """As `write_file` does within the block. Gives whether there is a file for it to replace."""
        return _write(path, data, self)

    def discard(self) -> None:
        for partial, _ in list(self.files.values()):
            _remove(partial)
            _unfinished.discard(partial)

    def publish(self) -> None:
        for output, (partial, _) in self.files.items():
            try:
                os.replace(partial, output)
            except FileNotFoundError:
                os.stat(partial)  # an interrupted run has removed it, and wants no new folder
                os.makedirs(os.path.dirname(output), exist_ok=True)
                os.replace(partial, output)
            _unfinished.discard(partial)
        self.files = {}


_held: ContextVar[HeldBack | None] = ContextVar("held", default=None)


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """For a file that is no output of the job in hand, such as a cache: it is not held back."""
    token = _held.set(None)
    try:
        yield
    finally:
        _held.reset(token)


def written_at(path: str) -> str:
    """Where to read what was just written to `path`, which may be held back."""
    held = _held.get()
    return held.files[path][0] if held and path in held.files else path


def publish_partial(partial: str, path: str) -> None:
    """Make the output `path` of a file that `marker_beside` gave and others have filled."""
    if os.path.exists(path):
        _copy_permissions(path, partial)
    _publish(partial, path, os.path.getsize(partial), _held.get())


@contextlib.contextmanager
def marker_beside(path: str) -> Iterator[str]:
    """An empty partial file of `path` that lasts as long as the block, as do folders made only for it."""
    missing = missing_folders(os.path.dirname(path))
    try:
        with _Partial(path, _held.get()) as marker:
            os.close(marker.open(0o600 if os.path.exists(path) else 0o666))
            yield marker.path
            _remove(marker.path)
    finally:
        for folder in missing:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def new_partial(path: str) -> str:
    """An empty partial file of `path` that may outlive this process. `remove_leftovers` finds it."""
    partial = _Partial(path, _held.get())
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


def remove_leftovers(outputs: Sequence[str], folders: Iterable[str] | None = None) -> None:
    """Remove the partial files that killed writers of these outputs left. `folders` are theirs, if known."""
    leftovers = {folder: _partials_in(folder) for folder in folders or count_by_folder(outputs)}
    for folder, name in map(split_name, outputs) if any(leftovers.values()) else ():
        for partial in leftovers[folder].pop(_checksum(name), ()):
            _remove(partial)


def abandon_writes() -> None:
    """For a process about to exit: remove its partial files, and let no thread begin another."""
    _creating.acquire(timeout=1)
    for partial in list(_unfinished):
        _remove(partial)


class _Partial:
    """The hidden name of an output. A block that fails removes what has that name."""

    __slots__ = ("_held", "_output", "path", "replaces")

    def __init__(self, output: str, held: HeldBack | None) -> None:
        self._output, self._held = output, held
        folder, name = split_name(held.whole if held else os.fspath(output))
        self.path = f"{folder}.preshape-{_checksum(name)}-{os.urandom(4).hex()}.part"

    def __enter__(self) -> "_Partial":
        _unfinished.add(self.path)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            _remove(self.path)
            if isinstance(error, OSError) and (error.errno in NO_ROOM or self.path in str(error.filename)):
                error.filename = self._output
        if error is not None or not self._held:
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
        self.replaces = os.access(self._output, os.F_OK)
        if not self.replaces:
            return self.open()
        if not os.path.isfile(self._output):
            raise FileError(f"the output {self._output} exists and is not a regular file")
        descriptor = self.open(0o600)
        _copy_permissions(self._output, self.path)
        return descriptor


def _write(path: str, data: bytes | bytearray | memoryview, held: HeldBack | None) -> bool:
    with _Partial(path, held) as partial:
        descriptor, rest = partial.create_file(), data if type(data) is bytes else memoryview(data).cast("B")
        try:
            size = len(rest)
            while (written := os.write(descriptor, rest)) < len(rest):
                rest = memoryview(rest)[written:]
        finally:
            os.close(descriptor)
        _publish(partial.path, path, size, held)
    return partial.replaces


def _publish(partial: str, path: str, size: int, held: HeldBack | None) -> None:
    if held is None:
        os.replace(partial, path)
        return
    if path in held.files:
        _remove(held.files[path][0])
    held.files[path] = partial, size


def _copy_permissions(old: str, new: str) -> None:
    """As far as the file system allows. If the group cannot be kept, the new one gets no more than others."""
    with contextlib.suppress(OSError):
        status = os.stat(old)
        mode = status.st_mode & 0o777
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

            shutil.rmtree(path, ignore_errors=True)
        else:
            os.unlink(path)
