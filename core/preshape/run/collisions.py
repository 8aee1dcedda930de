"""Refuse, before any work, outputs that would replace an input or each other.

At most a hash is kept for each file, as there may be millions. Equal hashes are then looked into.
"""

import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Sequence

from preshape.atomic import missing_folders
from preshape.errors import ArgumentError, option
from preshape.paths import count_by_folder, extension_of, split_name
from preshape.run.formats import Formats
from preshape.run.pipes import STANDARD_INPUTS
from preshape.run.results import Report
from preshape.run.task import Job

_PLAIN = Formats((), ())
_MARK_REACH = 1 << 14
_OWN_FILES = {"manifest": ("a manifest", b'"input_name"'), "save_recipe": ("a recipe", b"preshape_recipe")}
"""For the options that name a file of our own: its noun, and what is near the start of every such file."""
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

    def key(self, output: str, formats: Formats = _PLAIN) -> str:
        """The same for two outputs that clash. The results of parts are found again by their stems."""
        place = _fold(self.of(output))
        return os.path.splitext(place)[0] if formats.parts else place


def refuse_collisions(jobs: Sequence[Job], inputs: Sequence[str], formats: Formats = _PLAIN) -> None:
    places, outputs = _Places(), [job.output for job in jobs]
    reals = set(map(places.of, count_by_folder(outputs)))
    # Usually no folder has two spellings, and so only outputs that are spelled alike can clash.
    is_literal = len(reals) == len(places.folders) and _fold is str and not formats.parts
    if not is_literal or len(set(outputs)) < len(outputs):
        _refuse_clashes(jobs, formats, places)
    if formats.parts:
        _refuse_replacing_inputs(inputs, _existing_parts(jobs, formats, places))
        return
    if not all(map(_is_vacant, reals)):
        _refuse_replacing_inputs(inputs, ((job.output, places.of(job.output)) for job in jobs))
    input_folders = _with_ancestors(map(os.path.realpath, count_by_folder(inputs)))
    folders = {_fold(each): each for each in input_folders | _with_ancestors(reals)}
    parents = {split_name(each)[0] for each in folders}.intersection(map(_fold, reals))
    for job in jobs if parents else ():
        if folder := folders.get(places.key(job.output)):
            raise ArgumentError(
                f"{job.output} would replace a folder of inputs; choose another {option('output')}"
                if folder in input_folders
                else f"{job.output}, the output of {job.input}, is also a folder of other outputs"
            )


def refuse_named_file(
    name: str, path: str, inputs: Sequence[str], jobs: Sequence[Job] = (), formats: Formats = _PLAIN
) -> None:
    """The file that the option `name` gives, such as a manifest, must be writable and in no one's way."""
    is_folder = os.path.isdir(path) or not split_name(path)[1]
    if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
        what = "a folder" if is_folder else "a device or a pipe"
        raise ArgumentError(f"{option(name)} must name a file, and {path} is {what}")
    if not os.access(folder := require_folder(os.path.dirname(path), name), os.W_OK):
        raise ArgumentError(f"{option(name)} {path} cannot be written, as {folder} is read-only")
    places = _Places()
    place = places.key(path)
    identity, above = _identity(place), _with_ancestors([os.path.dirname(place)])
    clashes = [f"the input {each}" for each in inputs if _identity(each) == identity] if identity else []
    own = (place, _fold(formats.whole_of(place)))
    for job in jobs:
        if (output := places.key(job.output)) in own or output in above or output.startswith(place + os.sep):
            clashes.append(f"the output {job.output}")
    if clashes:
        raise ArgumentError(f"{option(name)} {path} would replace {clashes[0]}; choose another name")
    if identity and name in _OWN_FILES:
        _refuse_other_data(name, path, *_OWN_FILES[name])


def require_folder(path: str, name: str = "output") -> str:
    """It need not exist yet, but no file may be in its place or above it. Gives the nearest that exists."""
    if missing := missing_folders(path):
        path = os.path.dirname(missing[-1])
    if path and not os.path.isdir(path):
        raise ArgumentError(f"{option(name)} needs a folder at {path}, which is a file")
    return path or os.curdir


def without_clashes(jobs: list[Job], formats: Formats, report: Report) -> list[Job]:
    """Leave out each optional job whose output is that of one that is not, or of an earlier one."""
    if not any(map(operator.attrgetter("optional"), jobs)):
        return jobs
    places, owners = _Places(), dict[str, Job]()
    for job in sorted(jobs, key=lambda job: job.optional):
        owners.setdefault(places.key(job.output, formats), job)
    kept = []
    for job in jobs:
        if job.optional and (owner := owners[places.key(job.output, formats)]) is not job:
            report.ignored[extension_of(job.input)] += 1
            report.warn(f"was left out, as {owner.input} has an output of the same name", job.input)
        else:
            kept.append(job)
    return kept


def _refuse_clashes(jobs: Sequence[Job], formats: Formats, places: _Places) -> None:
    taken: set[int] = set()
    for job in jobs:
        if hash(key := places.key(job.output, formats)) in taken:
            other = next(each for each in jobs if places.key(each.output, formats) == key)
            if other is not job:
                what = "have outputs of one name," if formats.parts else "both be written to"
                raise ArgumentError(f"{other.input} and {job.input} would {what} {job.output}")
        taken.add(hash(key))


def _refuse_other_data(name: str, path: str, noun: str, mark: bytes) -> None:
    """A slip, such as a flag whose value was left out before `*.jpg`, must not cost a photo or a dataset."""
    with open(path, "rb") as file:
        start = file.read(_MARK_REACH)
    is_json = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if (is_json or b"\0" in start) and mark not in start.replace(b"\0", b""):
        raise ArgumentError(f"{option(name)} would replace {path}, which is not {noun}; choose another name")


def _refuse_replacing_inputs(inputs: Sequence[str], outputs: Iterable[tuple[str, str]]) -> None:
    """`outputs` are paths as they were typed, each with its place."""
    identities = functools.cache(lambda: {hash(_identity(each)) for each in inputs})
    for output, place in outputs:
        if (identity := _identity(place)) and hash(identity) in identities():
            for source in (each for each in inputs if _identity(each) == identity):
                raise ArgumentError(
                    f"{output} would replace the input {source}; choose another {option('output')}"
                )


def _existing_parts(jobs: Sequence[Job], formats: Formats, places: _Places) -> Iterable[tuple[str, str]]:
    wholes = {places.key(job.output) for job in jobs}
    for folder, real in places.folders.items():
        for name in os.listdir(real) if os.path.isdir(real) else ():
            if (whole := formats.whole_of(name)) != name and _fold(real + whole) in wholes:
                yield folder + name, real + name


def _is_vacant(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return not os.path.isdir(folder)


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
