"""Compiled kernels on disk. A cache that is damaged, stale or read-only costs a compilation and no more."""

import contextlib
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache for a function with one signature. Raises `RuntimeError` if there is nowhere to write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _CheckedFile(
            self.cache_path, self._stem.name, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba first imports its whole library of NumPy functions, and SciPy. That doubles its start-up, and
        # compiled kernels call none of it.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make other processes wait, so that one compiles and the rest load. With no lock, all compile."""
        with contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                import fcntl

                with contextlib.suppress(OSError):
                    fcntl.lockf(stack.enter_context(open(f"{self._stem}.lock", "ab")), fcntl.LOCK_EX)
            yield


class _CheckedFile(IndexDataCacheFile):  # type: ignore[misc]
    """One file behind a checksum, in place of numba's index and data: damaged machine code would be run."""

    def save(self, key: Any, data: Any) -> None:
        body = self._dump((self._source_stamp, key, data))
        with self._open_for_write(self._data_path(self._data_name(1))) as file:
            file.write(_checksum(body) + body)

    def load(self, key: Any) -> Any:
        try:
            content = Path(self._data_path(self._data_name(1))).read_bytes()
        except OSError:
            return None
        if content[:4] != _checksum(content[4:]):
            return None
        stamp, saved_key, data = pickle.loads(content[4:])
        return data if (stamp, saved_key) == (self._source_stamp, key) else None


def _checksum(body: bytes) -> bytes:
    """It covers numba's version too, as one version cannot unpickle another's objects."""
    return zlib.crc32(body, zlib.crc32(numba.__version__.encode())).to_bytes(4)
