"""What this process may use: cores, memory and disk."""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

from preshape.errors import LimitError

ALWAYS_FITS = 32 << 20
"""Bytes that may be allocated or written without a check."""

core_share: ContextVar[int | None] = ContextVar("core_share", default=None)
"""Set by a worker that has only so many of the cores."""
reserve_memory: ContextVar[Callable[[int], None] | None] = ContextVar("reserve_memory", default=None)
"""Set by a worker that shares memory with others: waits until so many bytes are free."""

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores allowed by the affinity mask, by a container's quota, and by a worker's share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, core_share.get() or cores, *_cgroup_cores())


def shared_memory_limit() -> int:
    """Bytes for this process and its children together: physical memory, or a container's limit."""
    if sys.platform == "win32":
        return sys.maxsize
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_memory()])


def usable_memory() -> int:
    """Bytes for this process: the least of physical memory, a container's limit and `ulimit`."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([shared_memory_limit(), *(limit for limit in ulimits if limit > 0)])


def require_memory(size: int, what: str) -> None:
    """Refuse, before it is allocated, something of `size` bytes that cannot fit. A worker waits for room."""
    if size <= ALWAYS_FITS:
        return
    if size > (limit := usable_memory()):
        raise LimitError(f"{what} needs {describe_size(size)} of memory; the limit is {describe_size(limit)}")
    if reserve := reserve_memory.get():
        reserve(size)


def require_array(shape: Sequence[int], itemsize: int, noun: str = "a result") -> None:
    """`require_memory` for one array. Python's integers cannot overflow, as NumPy's would."""
    require_memory(math.prod(map(int, shape)) * itemsize, f"{noun} of shape {tuple(shape)}")


def require_disk(size: int, path: str) -> None:
    """Refuse, before it is begun, a file of `size` bytes that cannot fit at `path`."""
    if size <= ALWAYS_FITS:
        return
    import shutil

    folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise LimitError(f"the output needs {describe_size(size)} of disk; {describe_size(free)} is free")


def describe_size(size: int) -> str:
    for power, unit in enumerate(("kB", "MB", "GB", "TB", "PB"), start=1):
        if size < 1000 ** (power + 1):
            return f"{size / 1000**power:.1f} {unit}"
    return "over 1000 PB"


@functools.cache
def _cgroup_cores() -> list[int]:
    quotas = (
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _cgroups("cpu")
    )
    return [-(-quota[0] // quota[1]) for quota in quotas if quota and quota[0] > 0]


@functools.cache
def _cgroup_memory() -> list[int]:
    names = ("memory.max", "memory.limit_in_bytes")
    return [limit for group in _cgroups("memory") for name in names for limit in _numbers(group / name)]


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits all apply.

    Version 2 has one tree, on a line that names no controller; version 1 has a tree for each.
    """
    try:
        lines = _OWN_CGROUPS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            root, group = _CGROUPS / (controllers and controller), Path(path.lstrip("/"))
            yield from (root / each for each in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # no such controller, or "max"
        return []
