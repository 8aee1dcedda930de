"""What a path's spelling means, to readers, writers and batches alike."""

import os

STANDARD_INPUT = "-"


def extension_of(path: str) -> str:
    """In lower case and without the dot; empty where there is none."""
    return os.path.splitext(path)[1][1:].lower()


def split_name(path: str) -> tuple[str, str]:
    """The folder, with its last separator, and the name. Several times as fast as `os.path.split`."""
    cut = max(path.rfind("/"), path.rfind(os.sep)) + 1
    return path[:cut], path[cut:]
