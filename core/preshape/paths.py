"""What a path's spelling means, to readers, writers and batches alike."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Sequence

STANDARD_INPUT = STANDARD_OUTPUT = "-"
YAML_EXTENSIONS = ("yaml", "yml")


@functools.lru_cache(128)  # a group of jobs asks several times of their paths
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


def count_by_folder(paths: Sequence[str]) -> Counter[str]:
    """By the folders of `split_name`, and nearly always without a call for each path."""
    counts = Counter([path.rpartition("/")[0] for path in paths])
    if os.altsep or "" in counts:  # which is the root as well as the current folder
        return Counter(split_name(path)[0] for path in paths)
    return Counter({f"{folder}/": count for folder, count in counts.items()})


class RelativePaths:
    """Spells paths from `start`, with slashes. It goes between real folders, as that is where `..` leads."""

    def __init__(self, start: str) -> None:
        self._start = os.path.realpath(start)
        self._prefixes: dict[str, str] = {}

    def __call__(self, path: str) -> str:
        folder, name = split_name(path)
        if (prefix := self._prefixes.get(folder)) is None:
            relative = os.path.realpath(folder)
            with contextlib.suppress(ValueError):  # it is on another drive
                relative = os.path.relpath(relative, self._start)
            prefix = self._prefixes[folder] = (
                "" if relative == os.curdir else f"{relative.replace(os.sep, '/')}/"
            )
        return prefix + name
