"""Refuse, before any work, outputs that would replace an input or each other."""

import functools
import os
import sys
from collections.abc import Sequence

from preshape.batch.jobs import STANDARD_INPUT, Job
from preshape.errors import ArgumentError

# The default file systems of macOS and Windows take A.png and a.png for one file.
_FOLDS_CASE = sys.platform in ("darwin", "win32")


def refuse_collisions(jobs: Sequence[Job]) -> None:
    real_folder = functools.cache(os.path.realpath)
    inputs = {identity: job.input for job in jobs if (identity := _identity(job.input)) is not None}
    input_folders = _with_ancestors({real_folder(os.path.dirname(job.input)) for job in jobs})
    writers: dict[str, Job] = {}
    for job in jobs:
        if job.output is None:
            continue
        folder, name = os.path.split(job.output)
        target = os.path.join(real_folder(folder), name)
        if (identity := _identity(target)) in inputs:
            raise ArgumentError(f"{job.output} would replace the input {inputs[identity]}; choose another -o")
        if target in input_folders:
            raise ArgumentError(f"{job.output} would replace a folder of inputs; choose another -o")
        if (other := writers.setdefault(_fold(target), job)) is not job:
            raise ArgumentError(f"{other.input} and {job.input} would both be written to {job.output}")
    for folder in _with_ancestors({os.path.dirname(target) for target in writers}):
        if folder in writers:
            job = writers[folder]
            raise ArgumentError(f"{job.output}, the output of {job.input}, is also a folder of other outputs")


def _identity(path: str) -> int | None:
    """The same number for every name of a file, links of both kinds included."""
    try:
        status = os.fstat(0) if path == STANDARD_INPUT else os.stat(path)
    except OSError:
        return None
    return status.st_dev << 64 | status.st_ino


def _fold(path: str) -> str:
    return path.casefold() if _FOLDS_CASE else path


def _with_ancestors(folders: set[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found
