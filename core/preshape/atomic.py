"""Outputs that appear whole or not at all.

An output is written under a hidden name beside its own and then renamed. The hidden name carries a checksum
of the real one, so a later run can remove what a killed run left without touching other runs' work.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from preshape.errors import FileError

_PARTIAL_NAME = re.compile(r"\.preshape-([0-9a-f]{8})-[0-9a-f]{8}\.part")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_creating = threading.Lock()
_unfinished: set[str] = set()


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """A seekable binary file that replaces `path` if the block ends well. Missing folders are made."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FileError(f"the output {path} exists and is not a regular file")
    with _partial_beside(path) as partial:
        with _creating:
            file = open(partial, "x+b")  # noqa: SIM115 (closed below, outside the lock)
        with file:
            yield file
        os.replace(partial, path)


@contextlib.contextmanager
def atomic_folder(path: str, own_names: re.Pattern[str]) -> Iterator[str]:
    """An empty folder that replaces `path` if the block ends well.

    An old folder is replaced only if it is one run of files with `own_names`; anything else is the user's.
    """
    if os.path.lexists(path):
        if os.path.islink(path) or not os.path.isdir(path):
            raise FileError(f"the output {path} exists and is not a folder")
        if name := _stranger_in(path, own_names):
            raise FileError(
                f"the output folder {path} holds {name}, which is not part of an unbroken run of numbered "
                "outputs; move it, or choose another -o"
            )
    with _partial_beside(path) as partial, _partial_beside(path) as old:
        with _creating:
            os.mkdir(partial)
        yield partial
        with _creating:
            if os.path.isdir(path):
                os.rename(path, old)
            os.rename(partial, path)
        _remove(old)


@contextlib.contextmanager
def marker_beside(path: str) -> Iterator[str]:
    """An empty partial file of `path` that lasts as long as the block, as do folders made only for it."""
    missing = []
    folder = os.path.dirname(path)
    while folder and not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    try:
        with _partial_beside(path) as marker:
            open(marker, "xb").close()
            yield marker
            _remove(marker)
    finally:
        for folder in missing:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def remove_leftovers(outputs: Iterable[str]) -> None:
    """Remove the partial files that killed writers of these outputs left."""
    leftovers: dict[str, dict[str, list[str]]] = {}
    for output in outputs:
        folder, name = os.path.split(output)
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


@contextlib.contextmanager
def _partial_beside(path: str) -> Iterator[str]:
    folder, name = os.path.split(path)
    if folder and not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".preshape-{_checksum(name)}-{os.urandom(4).hex()}.part")
    _unfinished.add(partial)
    try:
        yield partial
    except BaseException as error:
        _remove(partial)
        if isinstance(error, OSError) and (error.errno in _NO_ROOM or partial in str(error.filename)):
            error.filename = path
        raise
    finally:
        _unfinished.discard(partial)


def _stranger_in(folder: str, own_names: re.Pattern[str]) -> str | None:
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
    partials = defaultdict(list)
    with contextlib.suppress(OSError), os.scandir(folder or ".") as entries:
        for entry in entries:
            if match := _PARTIAL_NAME.fullmatch(entry.name):
                partials[match[1]].append(entry.path)
    return partials


def _checksum(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        if os.path.isdir(path):
            # Moved first, so that a writer still at work cannot publish a half-emptied folder.
            doomed = f"{path.rpartition('-')[0]}-{os.urandom(4).hex()}.part"
            os.rename(path, doomed)
            shutil.rmtree(doomed, ignore_errors=True)
        else:
            os.unlink(path)
