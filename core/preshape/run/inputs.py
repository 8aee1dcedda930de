"""From the paths that a user typed or listed to the jobs, with a mirrored output tree."""

import functools
import os
import re
import stat
import sys
from collections.abc import Iterator

from preshape.errors import ArgumentError, describe_error, option
from preshape.paths import STANDARD_INPUT, extension_of
from preshape.run.formats import Formats
from preshape.run.options import Options, is_folder
from preshape.run.pipes import STANDARD_INPUTS
from preshape.run.results import Report, Result
from preshape.run.task import Job
from preshape.run.walk import Tree, read_tree

_REPEATED_LINK = "is a link that was followed already by another path, so its files are not taken again"
_VALUE = re.compile(r"[x\N{MULTIPLICATION SIGN}]|(?=.*\d)[\d.,:%x\N{MULTIPLICATION SIGN}]+", re.IGNORECASE)


class Finder:
    """Finds inputs. What is ignored or doubtful goes into `report`."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.failures: list[Result] = []
        self.pipes: list[str] = []
        """The inputs that can be read only once."""
        self.others: dict[str, list[str]] = {}
        """For each folder that was searched for inputs, the names of its files that are none."""

    def find_jobs(
        self, options: Options, formats: Formats, extension: str | None, output: str, *, one_output: bool
    ) -> list[Job]:
        """Pair each input with `output` itself if it is the `one_output`, and else with a file below it.

        A folder's files come before the folders in it, unless all go to one output; then paths are sorted.
        """
        jobs, prefix = list[Job](), os.path.join(output, formats.subfolder, "")
        reads, secondary = frozenset(formats.reads), frozenset(formats.secondary)

        def add(source: str, name: str, own_extension: str) -> None:
            target = output if one_output else prefix + formats.rename(name, own_extension, extension)
            jobs.append(Job(source, target, name))

        @functools.cache  # there may be millions of files
        def by_ending(ending: str) -> tuple[str, bool]:
            own = extension_of(f"name{ending}")
            return own, formats.new_extension(own, extension) is None

        def add_folder(root: str) -> None:
            for below, names in self._tree(root, output).listing():
                others = self.others[root + below] = []
                for name in names:
                    own, keeps_name = by_ending(name[name.rfind(".") :])
                    if own not in reads:
                        others.append(name)
                        self._report.ignored[own] += 1
                        continue
                    name = below + name
                    target = name if keeps_name else formats.rename(name, own, extension)
                    jobs.append(
                        Job(root + name, output if one_output else prefix + target, name, own in secondary)
                    )

        # In a stack, a file that is given twice is two rows, as the caller's labels will expect.
        for source in options.inputs if one_output else dict.fromkeys(options.inputs):
            if is_folder(source):
                first = len(jobs)
                add_folder(os.path.join(source, ""))
                if one_output:
                    jobs[first:] = sorted(jobs[first:], key=lambda job: job.name)
            elif source == STANDARD_INPUT and not (one_output or extension or formats.default):
                cure = (
                    option("format") if formats.parts else f"{option('output')} a file, or {option('format')}"
                )
                raise ArgumentError(f"standard input has no name or extension: give {cure}")
            elif _VALUE.fullmatch(source) and not os.path.lexists(source):
                raise ArgumentError(
                    f"{source} is no file, and reads as part of a value; write a size as 640x480 and a list "
                    "as 1,2,3, with no spaces"
                )
            elif self._is_file(source):
                add(
                    source,
                    "stdin" if source == STANDARD_INPUT else os.path.basename(source),
                    extension_of(source),
                )
        if options.files_from is not None:
            for source, name in listed_files(options.files_from, repeats=one_output):
                if self._is_file(source):
                    add(source, name, extension_of(name))
        return jobs

    def walk(self, root: str, exclude: str | None = None) -> Iterator[str]:
        """The relative paths of the visible files below `root`."""
        return (below + name for below, names in self._tree(root, exclude).listing() for name in names)

    def _tree(self, root: str, exclude: str | None) -> Tree:
        tree = read_tree(root, exclude)
        for path, error in tree.errors:
            self.fail(path, error)
        for path in tree.repeated_links:
            self._report.warn(_REPEATED_LINK, path)
        return tree

    def fail(self, path: str, error: Exception) -> None:
        self.failures.append(Result(path, None).fail(describe_error(error, path)))

    def _is_file(self, source: str) -> bool:
        """A folder is no failure, as `find` lists folders too."""
        try:
            mode = stat.S_IFIFO if source in STANDARD_INPUTS else os.stat(source).st_mode
        except OSError as error:
            self.fail(source, error)
            return False
        if stat.S_ISFIFO(mode):
            self.pipes.append(source)
        return not stat.S_ISDIR(mode)


def listed_files(path: str, repeats: bool) -> Iterator[tuple[str, str]]:
    """Each file of a list, with its name in the output: a path that leads elsewhere keeps no folders."""
    if path in STANDARD_INPUTS:
        data = sys.stdin.buffer.read()
    else:
        with open(path, "rb") as file:
            data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell redirects
        data = data.decode("utf-16", "replace").encode()
    lines = data.split(b"\0") if b"\0" in data else data.removeprefix(b"\xef\xbb\xbf").splitlines()
    seen, beside = set(), "" if path in STANDARD_INPUTS else os.path.dirname(path)
    for line in map(os.fsdecode, filter(bytes.strip, lines)):
        source, name = next(
            (each for each in _readings(line, beside) if os.path.lexists(each[0])), (line, line)
        )
        if (name := os.path.normpath(name)) not in seen or repeats:
            seen.add(name)
            leaves = os.path.isabs(name) or os.path.splitdrive(name)[0] or name.startswith(os.pardir + os.sep)
            source = os.path.join(os.curdir, source) if source == STANDARD_INPUT else source
            yield source, os.path.basename(name) if leaves else name


def _readings(line: str, beside: str) -> Iterator[tuple[str, str]]:
    """The paths that a line may mean, the literal one first, each with its spelling in the list."""
    yield line, line
    bare = line.strip()
    unquoted = bare[1:-1] if len(bare) > 2 and bare[0] == bare[-1] and bare[0] in "\"'" else bare
    for folder in ("", beside):
        for name in (line, bare, unquoted, unquoted.replace("\\", "/")):
            yield os.path.join(folder, name), name
