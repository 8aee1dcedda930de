"""What a path's spelling means, to readers, writers and batches alike."""

import os

STANDARD_INPUT = "-"


def extension_of(path: str) -> str:
    """In lower case and without the dot; empty where there is none."""
    stem, _, extension = os.fspath(path).rpartition(".")
    if extension.isalnum() and stem[-1:].isalnum():  # nearly always, and three times as fast
        return extension.lower()
    return os.path.splitext(path)[1][1:].lower()


def split_name(path: str) -> tuple[str, str]:
    """The folder, with its last separator, and the name. Several times as fast as `os.path.split`."""
    name = path.rpartition("/")[2]
    if os.altsep:
        name = name.rpartition(os.sep)[2]
    return path.removesuffix(name), name
