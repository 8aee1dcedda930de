"""What a path's spelling means, to readers, writers and batches alike."""

import os

STANDARD_INPUT = "-"


def extension_of(path: str) -> str:
    """In lower case and without the dot; empty where there is none."""
    stem, _, extension = split_name(os.fspath(path))[1].rpartition(".")
    return extension.lower() if stem.strip(".") else ""


def split_name(path: str) -> tuple[str, str]:
    """The folder, with its last separator, and the name. Several times as fast as `os.path.split`."""
    name = path.rpartition("/")[2]
    if os.altsep:
        name = name.rpartition(os.sep)[2]
    return path.removesuffix(name), name
