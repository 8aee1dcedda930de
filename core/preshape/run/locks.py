"""Advisory locks, which end with their process. Windows and some file systems have none."""

import contextlib
import os
import sys
from collections.abc import Iterator

if sys.platform != "win32":
    import fcntl


def lock(descriptor: int, *, wait: bool = True) -> bool:
    """Whether the lock was taken. It lasts until `unlock`, or until the descriptor is closed."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def unlock(descriptor: int) -> None:
    """After a `lock` that was taken."""
    if sys.platform != "win32":
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextlib.contextmanager
def locked_folder(folder: str, *, wait: bool = True) -> Iterator[bool]:
    with contextlib.ExitStack() as held:
        is_locked = False
        with contextlib.suppress(OSError):  # it cannot be read, or this system opens no folders
            held.callback(os.close, descriptor := os.open(folder or os.curdir, os.O_RDONLY))
            is_locked = lock(descriptor, wait=wait)
        yield is_locked
