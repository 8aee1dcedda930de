"""Machine code on disk. A cache that is damaged, stale or read-only costs a compilation and no more."""

import contextlib
import functools
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import llvmlite

from preshape.backends.cpu import target
from preshape.backends.kernel_folders import SUFFIX, kernel_folders
from preshape.version import __version__

# Compiling takes a few seconds. A process that holds the lock for longer may have been stopped.
_LONGEST_WAIT_SECONDS = 15.0
_POLL_SECONDS = 0.02


class CacheEntry:
    """One file: a checksum, all that the code depends on, and the code. Damaged code would be run."""

    def __init__(self, name: str, variant: str) -> None:
        self._identity = f"{name} {variant} {_build()}\n".encode()
        file_name = f"{name}.{zlib.crc32(self._identity):08x}{SUFFIX}"
        self._paths = [folder / file_name for folder in kernel_folders()]

    def load(self) -> bytes | None:
        for path in self._paths:
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                if content[:4] == _checksum(content[4:]) and content.startswith(self._identity, 4):
                    return content[4 + len(self._identity) :]
        return None

    def save(self, code: bytes) -> None:
        body = self._identity + code
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_checksum(body) + body)  # a reader who sees a part finds the checksum wrong
                return

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make other processes wait, so that one compiles and the rest load. With no lock, all compile."""
        with contextlib.ExitStack() as stack:
            for path in self._paths:
                with contextlib.suppress(OSError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _wait_for_lock(stack.enter_context(path.with_suffix(".lock").open("ab")).fileno())
                    break
            yield


def _wait_for_lock(descriptor: int) -> None:
    if sys.platform != "win32":
        import fcntl

        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except (BlockingIOError, PermissionError):
                time.sleep(_POLL_SECONDS)


@functools.cache
def _build() -> str:
    """The code calls only Python's stable interface, so neither its version nor numba's counts."""
    here = Path(__file__).parent
    sources = [here / "sizes.py", here / "compiler.py", *sorted((here / "kernels").glob("*.py"))]
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sources))
    machine = target.TRIPLE, target.CPU, target.FEATURES, target.CHECKS_BOUNDS
    return repr((__version__, checksum, llvmlite.__version__, *machine))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
