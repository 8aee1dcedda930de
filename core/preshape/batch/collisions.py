"""Refuse, before any work, outputs that would replace an input or each other.

Only a hash is kept for each file, as there may be millions. Equal hashes are then looked into.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence

from preshape.batch.discovery import Batch, require_folder
from preshape.batch.jobs import Job
from preshape.batch.pipes import STANDARD_INPUTS
from preshape.errors import ArgumentError, CollisionError, option
from preshape.paths import extension_of, split_name

_MARK_REACH = 1 << 14
# The default file systems of macOS and Windows take A.png and a.png for one file.
_fold: Callable[[str], str] = str.casefold if sys.platform in ("darwin", "win32") else str


class _Places:
    """Paths with the links in their folders resolved, once for each folder."""

    def __init__(self) -> None:
        self.folders: dict[str, str] = {}

    def of(self, path: str) -> str:
        folder, name = split_name(path)
        if (real := self.folders.get(folder)) is None:
            real = self.folders[folder] = os.path.join(os.path.realpath(folder), "")
        return real + name

    def key(self, output: str | None, parts: str | None = None) -> str:
        """The same for two outputs that clash. The results of parts are found again by their stems."""
        place = _fold(self.of(output or ""))
        return os.path.splitext(place)[0] if parts else place


def refuse_collisions(jobs: Sequence[Job], parts: str | None = None) -> None:
    """With `parts`, a job's outputs are named as its own, with a match of that pattern after the stem."""
    places = _Places()
    writers = [job for job in jobs if job.output is not None]
    taken: set[int] = set()
    for job in writers:
        if hash(key := places.key(job.output, parts)) in taken:
            other = next(each for each in writers if places.key(each.output, parts) == key)
            if other is not job:
                what = "have outputs of one name," if parts else "both be written to"
                message = f"{other.input} and {job.input} would {what} {job.output}"
                raise CollisionError(message)
        taken.add(hash(key))

    output_folders = _with_ancestors(places.folders.values())
    input_folders = _with_ancestors(map(os.path.realpath, {split_name(job.input)[0] for job in jobs}))
    if parts:
        _refuse_replacing_inputs(jobs, _existing_parts(writers, parts, places))
        return
    if any(map(os.path.isdir, places.folders.values())):
        _refuse_replacing_inputs(jobs, ((job.output or "", places.of(job.output or "")) for job in writers))
    for folder in input_folders | output_folders:
        if hash(_fold(folder)) in taken:
            for job in (each for each in writers if places.key(each.output, parts) == _fold(folder)):
                message = (
                    f"{job.output} would replace a folder of inputs; choose another {option('output')}"
                    if folder in input_folders
                    else f"{job.output}, the output of {job.input}, is also a folder of other outputs"
                )
                raise CollisionError(message)


def refuse_other_data(keyword: str, path: str, noun: str, mark: bytes) -> None:
    """A slip, such as a flag whose value was left out before `*.jpg`, must not cost a photo or a dataset.

    `mark` is near the start of every file of our own that may be replaced.
    """
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        start = file.read(_MARK_REACH)
    is_json = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if (is_json or b"\0" in start) and mark not in start:
        raise CollisionError(
            f"{option(keyword)} would replace {path}, which is not {noun}; choose another name"
        )


def refuse_extra_output(keyword: str, path: str, jobs: Sequence[Job], parts: str | None = None) -> None:
    """Refuse a further output, such as a manifest, that is in the way of any file of the jobs."""
    if os.path.isdir(path) or not split_name(path)[1]:
        raise ArgumentError(f"{option(keyword)} must name a file, and {path} is a folder")
    require_folder(os.path.dirname(path), keyword)
    places = _Places()
    place = places.key(path)
    identity, above = _identity(place), _with_ancestors([os.path.dirname(place)])
    whole = parts and _fold(_whole_of(place, parts))
    for job in jobs:
        if identity and _identity(job.input) == identity:
            clash = f"the input {job.input}"
        elif job.output is not None and (
            (output := places.key(job.output)) in (place, whole)
            or output in above
            or output.startswith(place + os.sep)
        ):
            clash = f"the output {job.output}"
        else:
            continue
        raise CollisionError(f"{option(keyword)} {path} would replace {clash}; choose another name")


def pass_over_clashes(batch: Batch, parts: str | None = None) -> None:
    """Drop the optional jobs whose output is that of a job that is not optional, or of an earlier one."""
    if not any(job.optional for job in batch.jobs):
        return
    places = _Places()
    free = {places.key(job.output, parts) for job in batch.jobs if job.optional}
    free.difference_update(places.key(job.output, parts) for job in batch.jobs if not job.optional)
    kept = []
    for job in batch.jobs:
        if not job.optional:
            kept.append(job)
        elif (key := places.key(job.output, parts)) in free:
            free.remove(key)
            kept.append(job)
        else:
            batch.passed_over[extension_of(job.input)] += 1
    batch.jobs = kept


def _refuse_replacing_inputs(jobs: Sequence[Job], outputs: Iterable[tuple[str, str]]) -> None:
    """`outputs` are paths as they were typed, each with its place."""
    inputs = functools.cache(lambda: {hash(_identity(job.input)) for job in jobs})
    for output, place in outputs:
        if os.access(place, os.F_OK) and (identity := _identity(place)) and hash(identity) in inputs():
            for job in (each for each in jobs if _identity(each.input) == identity):
                message = f"{output} would replace the input {job.input}; choose another {option('output')}"
                raise CollisionError(message)


def _existing_parts(writers: Sequence[Job], parts: str, places: _Places) -> Iterable[tuple[str, str]]:
    wholes = {places.key(job.output) for job in writers}
    for folder, real in places.folders.items():
        for name in os.listdir(real) if os.path.isdir(real) else ():
            if (whole := _whole_of(name, parts)) != name and _fold(real + whole) in wholes:
                yield folder + name, real + name


def _whole_of(path: str, parts: str) -> str:
    stem, extension = os.path.splitext(path)
    return re.sub(f"(?:{parts})$", "", stem) + extension


def _identity(path: str) -> tuple[int, int] | None:
    """The same numbers for every name of a file, links of both kinds included."""
    try:
        status = os.fstat(0) if path in STANDARD_INPUTS else os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _with_ancestors(folders: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in map(os.path.normpath, folders):
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found
