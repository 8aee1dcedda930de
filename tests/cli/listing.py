"""What is in a folder of outputs, apart from its record. Partial files do show."""

import os
from pathlib import Path

RECORD = ".preshape-record"


def listed(folder):
    return sorted(name for name in os.listdir(folder) if name != RECORD)


def contents(root):
    paths = (path for path in Path(root).rglob("*") if not path.is_dir() and path.name != RECORD)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
