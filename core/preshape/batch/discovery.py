"""From the paths a user typed to the list of jobs, with a mirrored output tree."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from preshape.batch.jobs import Job, Outcome
from preshape.errors import ArgumentError, describe_error
from preshape.paths import STANDARD_INPUT, extension_of


@dataclass
class Batch:
    jobs: list[Job] = field(default_factory=list)
    unreadable: list[Outcome] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """Files in the input folders that the command does not read, by extension."""


def is_folder(source: str) -> bool:
    """`-` is standard input, even beside a folder of that name."""
    return source != STANDARD_INPUT and os.path.isdir(source)


def is_single_file(inputs: Sequence[str]) -> bool:
    return len(inputs) == 1 and not is_folder(inputs[0])


def names_a_file(inputs: Sequence[str], output: str) -> bool:
    """Whether `output` is the one output file, rather than a folder for the outputs."""
    return is_single_file(inputs) and bool(extension_of(output)) and not os.path.isdir(output)


def discover(
    inputs: Sequence[str], output: str | None, extensions: Collection[str], rename: Callable[[str], str]
) -> Batch:
    """Pair each input with its output. `rename` maps a path below an input folder to one below `output`."""
    batch = Batch()
    if output is None or names_a_file(inputs, output):
        if not is_single_file(inputs):
            raise ArgumentError("several inputs need an output folder: give -o")
        _require_folder(os.path.dirname(output or ""))
        if _exists(inputs[0], batch):
            batch.jobs.append(Job(inputs[0], output))
        return batch
    _require_folder(output)
    for source in dict.fromkeys(inputs):
        if source == STANDARD_INPUT:
            raise ArgumentError("standard input must be the only input, with -o naming a file or left out")
        if os.path.isdir(source):
            for relative in walk(source, batch, exclude=output):
                if (extension := extension_of(relative)) in extensions:
                    batch.jobs.append(
                        Job(os.path.join(source, relative), os.path.join(output, rename(relative)))
                    )
                else:
                    batch.passed_over[extension] += 1
        elif _exists(source, batch):
            batch.jobs.append(Job(source, os.path.join(output, rename(os.path.basename(source)))))
    return batch


def walk(root: str, batch: Batch, exclude: str | None = None) -> Iterator[str]:
    """The sorted relative paths of the visible files below `root`. Failures go to `batch.unreadable`.

    Links to folders are followed, as datasets are often assembled from them, but never in a circle.
    """
    excluded = frozenset([os.path.realpath(exclude)] if exclude else [])
    pending = [("", excluded | {os.path.realpath(root)})]
    while pending:
        below, closed = pending.pop()
        files, folders = [], []
        try:
            with os.scandir(os.path.join(root, below)) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    relative = os.path.join(below, entry.name)
                    if entry.is_file(follow_symlinks=False) or os.path.isfile(entry):
                        files.append(relative)
                    elif os.path.isdir(entry):
                        if (real := os.path.realpath(entry)) not in closed:
                            folders.append((relative, closed | {real}))
                    elif not os.path.exists(entry):  # a broken link, which must fail by name
                        files.append(relative)
        except OSError as error:
            _record_failure(os.path.join(root, below), error, batch)
        yield from sorted(files)
        pending += sorted(folders, key=lambda folder: folder[0], reverse=True)


def _require_folder(path: str) -> None:
    """It need not exist yet, but nothing else may stand in its place or above it."""
    while path and not os.path.lexists(path):
        path = os.path.dirname(path)
    if path and not os.path.isdir(path):
        raise ArgumentError(f"-o needs a folder at {path}, which is a file")


def _exists(source: str, batch: Batch) -> bool:
    try:
        if source != STANDARD_INPUT:
            os.stat(source)
    except OSError as error:
        _record_failure(source, error, batch)
        return False
    return True


def _record_failure(path: str, error: OSError, batch: Batch) -> None:
    batch.unreadable.append(Outcome(Job(path, None), "failed", error=describe_error(error, path)))
