"""From the paths a user typed or listed to the jobs, with a mirrored output tree."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from preshape.atomic import missing_folders
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.pipes import STANDARD_INPUTS
from preshape.batch.request import Request, is_folder
from preshape.batch.walk import read_tree
from preshape.errors import ArgumentError, describe_error, option
from preshape.paths import STANDARD_INPUT, extension_of

_REPEATED_LINK = "is a link that was followed already by another path, so its files are not taken again"


@dataclass
class Batch:
    jobs: list[Job] = field(default_factory=list)
    unreadable: list[Outcome] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """Files in the input folders that the command does not read, by extension."""
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """A path and a message each."""
    pipes: list[str] = field(default_factory=list)
    """The inputs that can be read only once."""
    holds_output: bool = False
    """Whether the output folder lies inside an input folder."""


def discover(
    request: Request, formats: Formats, extension: str | None, output: str | None, *, one_output: bool
) -> Batch:
    """Pair each input with its output: `output` itself if it is the `one_output`, else a file below it.

    A folder's files come before the folders in it, unless all go to one output; then paths are sorted.
    """
    batch = Batch()
    require_folder(os.path.dirname(output or "") if one_output else output or "")
    prefix = "" if one_output else os.path.join(output or "", "")
    jobs, reads, secondary = batch.jobs, frozenset(formats.reads), frozenset(formats.secondary)

    def add(source: str, name: str, own_extension: str, optional: bool = False) -> None:
        target = output if one_output else prefix + formats.rename(name, own_extension, extension)
        jobs.append(Job(source, target, name, len(jobs), optional))

    # In a stack, a file that is given twice is two rows, as the caller's labels will expect.
    for source in request.inputs if one_output else dict.fromkeys(request.inputs):
        if is_folder(source):
            names, folder = walk(source, batch, exclude=output), os.path.join(source, "")
            for name in sorted(names) if one_output else names:
                if (own := extension_of(name)) in reads:
                    add(folder + name, name, own, own in secondary)
                else:
                    batch.passed_over[own] += 1
        elif source == STANDARD_INPUT and not (one_output or extension):
            cure = option("format") if formats.parts else f"{option('output')} a file, or {option('format')}"
            raise ArgumentError(f"standard input has no name or extension: give {cure}")
        elif _is_file(source, batch):
            add(
                source,
                "stdin" if source == STANDARD_INPUT else os.path.basename(source),
                extension_of(source),
            )
    if request.files_from is not None:
        for source, name in _listed_files(request.files_from, repeats=one_output):
            if _is_file(source, batch):
                add(source, name, extension_of(name))
    return batch


def walk(root: str, batch: Batch, exclude: str | None = None) -> Iterator[str]:
    """The relative paths of the visible files below `root`. What goes wrong is recorded in `batch`."""
    tree = read_tree(root, exclude)
    for path, error in tree.errors:
        _record_failure(path, error, batch)
    batch.warnings += [(path, _REPEATED_LINK) for path in tree.repeated_links]
    batch.holds_output |= tree.holds_excluded
    return (below + name for below, names in tree.listing() for name in names)


def describe_passed_over(extensions: Counter[str]) -> str:
    return ", ".join(
        f"{n:,} {f'.{name}' if name else 'without extension'}" for name, n in extensions.most_common(12)
    )


def require_folder(path: str, keyword: str = "output") -> None:
    """It need not exist yet, but nothing else may stand in its place or above it."""
    if missing := missing_folders(path):
        path = os.path.dirname(missing[-1])
    if path and not os.path.isdir(path):
        raise ArgumentError(f"{option(keyword)} needs a folder at {path}, which is a file")


def _listed_files(path: str, repeats: bool) -> Iterator[tuple[str, str]]:
    """Each file, with its name in the output: a path that leads elsewhere keeps no folders."""
    if path in STANDARD_INPUTS:
        data = sys.stdin.buffer.read()
    else:
        with open(path, "rb") as file:
            data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell redirects
        data = data.decode("utf-16", "replace").encode()
    lines = data.split(b"\0") if b"\0" in data else data.removeprefix(b"\xef\xbb\xbf").splitlines()
    seen = set()
    for source in map(os.fsdecode, filter(bytes.strip, lines)):
        if (name := os.path.normpath(source)) not in seen or repeats:
            seen.add(name)
            leaves = os.path.isabs(name) or os.path.splitdrive(name)[0] or name.startswith(os.pardir + os.sep)
            source = os.path.join(os.curdir, source) if source == STANDARD_INPUT else source
            yield source, os.path.basename(name) if leaves else name


def _is_file(source: str, batch: Batch) -> bool:
    """Pipes and failures are recorded. A folder is no failure, as `find` lists folders too."""
    try:
        mode = stat.S_IFIFO if source in STANDARD_INPUTS else os.stat(source).st_mode
    except OSError as error:
        _record_failure(source, error, batch)
        return False
    if stat.S_ISFIFO(mode):
        batch.pipes.append(source)
    return not stat.S_ISDIR(mode)


def _record_failure(path: str, error: OSError, batch: Batch) -> None:
    batch.unreadable.append(Outcome(Job(path, None), "failed", error=describe_error(error, path)))
