"""Where the `cpu` device caches its kernels. It is apart from that package, so that asking loads no LLVM."""

import os
import sys
from pathlib import Path

SUFFIX = ".kernel"


def kernel_folders() -> list[Path]:
    """In numba's order. The first that can be written is, and all are read."""
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "preshape")]
    home = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    user = Path(home or os.path.expanduser("~/.cache"), "preshape")
    return [Path(__file__).with_name("cpu") / "__pycache__", *([user] if user.is_absolute() else [])]


def has_cached_kernels() -> bool:
    return any(name.endswith(SUFFIX) for folder in kernel_folders() for name in _names_in(folder))


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
