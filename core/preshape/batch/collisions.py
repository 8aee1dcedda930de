"""Refuse, before any work, outputs that would replace an input or each other."""

import functools
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from preshape.batch.jobs import Job
from preshape.errors import ArgumentError
from preshape.paths import STANDARD_INPUT

# The default file systems of macOS and Windows take A.png and a.png for one file.
_FOLDS_CASE = sys.platform in ("darwin", "win32")


def refuse_collisions(jobs: Sequence[Job]) -> None:
    """Only a hash is kept for each file, as there may be millions. Equal hashes are then looked into."""
    real_folder = functools.cache(os.path.realpath)

    def target(job: Job) -> str:
        folder, name = os.path.split(job.output or "")
        return os.path.join(real_folder(folder), name)

    writers = [job for job in jobs if job.output is not None]
    _refuse_replacing_inputs(jobs, writers, target)
    _refuse_sharing(writers, target)
    input_folders = _with_ancestors({real_folder(os.path.dirname(job.input)) for job in jobs})
    output_folders = _with_ancestors({real_folder(os.path.dirname(job.output or "")) for job in writers})
    for job in writers:
        if (path := target(job)) in input_folders:
            raise ArgumentError(f"{job.output} would replace a folder of inputs; choose another -o")
        if path in output_folders:
            raise ArgumentError(f"{job.output}, the output of {job.input}, is also a folder of other outputs")


def _refuse_replacing_inputs(jobs: Sequence[Job], writers: list[Job], target: Callable[[Job], str]) -> None:
    existing = [job for job in writers if os.path.exists(target(job))]
    if not existing:
        return
    inputs, outputs = (
        _hashes(_identity(job.input) for job in jobs),
        _hashes(map(_identity, map(target, existing))),
    )
    for position in np.flatnonzero(np.isin(outputs, inputs)):
        writer = existing[position]
        for reader in (jobs[each] for each in np.flatnonzero(inputs == outputs[position]).tolist()):
            if _identity(reader.input) == _identity(target(writer)):
                raise ArgumentError(
                    f"{writer.output} would replace the input {reader.input}; choose another -o"
                )


def _refuse_sharing(writers: list[Job], target: Callable[[Job], str]) -> None:
    hashes = _hashes(_fold(target(job)) for job in writers)
    ordered = np.sort(hashes)
    first: dict[str, Job] = {}
    for position in np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])):
        job = writers[position]
        if (other := first.setdefault(_fold(target(job)), job)) is not job:
            raise ArgumentError(f"{other.input} and {job.input} would both be written to {job.output}")


def _hashes(keys: Iterable[Hashable]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keys), np.int64)


def _identity(path: str) -> tuple[int, int] | None:
    """The same numbers for every name of a file, links of both kinds included."""
    try:
        status = os.fstat(0) if path == STANDARD_INPUT else os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _fold(path: str) -> str:
    return path.casefold() if _FOLDS_CASE else path


def _with_ancestors(folders: set[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found
