"""What this process may use: cores, memory and disk."""

import functools
import os
import shutil
import sys
from pathlib import Path

from preshape.errors import LimitError

_ALWAYS_FITS = 32 << 20
_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores allowed by the affinity mask and by a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _cgroup_numbers("cpu.max"):
        case (quota, period):
            return min(cores, -(-quota // period))
    return cores


def usable_memory() -> int:
    """Bytes: the least of physical memory, a container's limit and `ulimit`."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(
        [
            os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            *_cgroup_numbers("memory.max"),
            *_cgroup_numbers("memory/memory.limit_in_bytes"),
            *(limit for limit in ulimits if limit > 0),
        ]
    )


def require_memory(size: int, what: str) -> None:
    """Refuse, before it is allocated, something of `size` bytes that cannot fit."""
    if size > _ALWAYS_FITS and size > (limit := usable_memory()):
        raise LimitError(f"{what} needs {describe_size(size)} of memory; the limit is {describe_size(limit)}")


def require_disk(size: int, path: str) -> None:
    """Refuse, before it is begun, a file of `size` bytes that cannot fit at `path`."""
    if size <= _ALWAYS_FITS:
        return
    folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise LimitError(f"the output needs {describe_size(size)} of disk; {describe_size(free)} is free")


def describe_size(size: int) -> str:
    for power, unit in enumerate(("kB", "MB", "GB", "TB", "PB"), start=1):
        if size < 1000 ** (power + 1):
            return f"{size / 1000**power:.1f} {unit}"
    return "over 1000 PB"


@functools.cache
def _cgroup_numbers(name: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in (_CGROUP / name).read_text().split())
    except (OSError, ValueError):  # no such controller, or "max"
        return ()
