"""What a run is asked to do, and whether those choices go together."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from preshape.batch.formats import Formats
from preshape.batch.pipes import STANDARD_OUTPUTS
from preshape.errors import ArgumentError, option
from preshape.paths import STANDARD_INPUT, extension_of


@dataclass(frozen=True)
class Request:
    inputs: list[str]
    output: str | None = None
    device: str = "auto"
    format: str | None = None
    jobs: int | None = None
    skip_existing: bool = False
    dry_run: bool = False
    scheduler: str | None = None
    manifest: str | None = None
    files_from: str | None = None

    @property
    def to_standard_output(self) -> bool:
        return self.output is None or self.output in STANDARD_OUTPUTS

    @property
    def single_file(self) -> bool:
        return self.files_from is None and is_single_file(self.inputs)


def is_folder(source: str) -> bool:
    """`-` is standard input, even beside a folder of that name."""
    return source != STANDARD_INPUT and os.path.isdir(source)


def is_single_file(inputs: Sequence[str]) -> bool:
    return len(inputs) == 1 and not is_folder(inputs[0])


def refuse_unused(keyword: str, given: bool, reason: str) -> None:
    """An option that can have no effect is a usage error: whoever typed it expects one."""
    if given:
        raise ArgumentError(f"{keyword} has no effect {reason}")


def names_a_file(request: Request, formats: Formats, stack: bool = False) -> bool:
    """Whether the output is the one output file, rather than a folder for the outputs."""
    output = request.output or ""
    takes_one = stack or (request.single_file and not formats.parts)
    return takes_one and bool(extension_of(output)) and not os.path.isdir(output)


def output_format(request: Request, formats: Formats, stack: bool = False) -> str | None:
    """The extension that all outputs will have, or None where each keeps its input's."""
    chosen = None if request.format is None else request.format.lower().removeprefix(".")
    if request.output is None:
        refuse_unused(option("format"), chosen is not None, f"without {option('output')}")
    elif request.to_standard_output:
        if chosen in formats.folders:
            raise ArgumentError(f"{chosen} output is a folder of files, which standard output cannot take")
    elif names_a_file(request, formats, stack):
        named = extension_of(request.output)
        if chosen not in (None, named):
            raise ArgumentError(f"{option('format', chosen)} contradicts {option('output')} {request.output}")
        if named in formats.folders:
            raise ArgumentError(
                f"{named} output is a folder of files: give {option('output')} a folder, "
                f"and {option('format', named)}"
            )
        chosen = named
    if chosen is not None and chosen not in formats.writes:
        raise ArgumentError(f"cannot write .{chosen}; the formats are {', '.join(sorted(formats.writes))}")
    return chosen or formats.default


def check_request(request: Request, formats: Formats, stack: bool) -> None:
    for keyword in ("output", "scheduler", "manifest", "files_from"):
        if getattr(request, keyword) == "":
            raise ArgumentError(f"{option(keyword)} is empty")
    if request.to_standard_output:
        _check_standard_output(request, formats, stack)
    if request.manifest in STANDARD_OUTPUTS:
        raise ArgumentError(f"{option('manifest')} must name a file, as its paths are relative to its folder")
    if STANDARD_INPUT in request.inputs:
        refuse_unused(option("skip_existing"), request.skip_existing, "on standard input")
        if not request.single_file:
            raise ArgumentError("standard input must be the only input")
    if request.scheduler is not None:
        refuse_unused(
            option("jobs"),
            request.jobs is not None,
            f"with {option('scheduler')}: the workers' threads decide",
        )
    if stack:
        if request.scheduler is not None:
            raise ArgumentError(
                f"{option('stack')} is one file that one machine writes, "
                f"so it cannot use {option('scheduler')}"
            )
        refuse_unused(
            option("skip_existing"), request.skip_existing, f"with {option('stack')}, which is written whole"
        )
        names_it = request.to_standard_output or names_a_file(request, formats, stack)
        if not names_it or output_format(request, formats, stack) != "npy":
            raise ArgumentError(
                f"{option('stack')} writes a single array: give {option('output')} a .npy file"
            )


def _check_standard_output(request: Request, formats: Formats, stack: bool) -> None:
    if request.output is None and not formats.prints:
        raise ArgumentError(f"give {option('output')} a file or folder")
    if formats.parts:
        raise ArgumentError("this command writes a folder of files, which standard output cannot take")
    if request.format is None and not formats.prints:
        raise ArgumentError(f"standard output has no extension: give {option('format')} too")
    if not (request.single_file or stack):
        raise ArgumentError(f"several inputs need an output folder: give {option('output')}")
    if request.format is not None and request.scheduler is not None:
        raise ArgumentError(
            f"{option('scheduler')} needs files, because workers cannot write standard output"
        )
    for keyword in ("skip_existing", "manifest"):
        refuse_unused(
            option(keyword), getattr(request, keyword), f"without {option('output')} naming a file or folder"
        )
