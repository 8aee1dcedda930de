"""The keywords that all runs share, and whether they go together."""

import os
import reprlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, TypedDict

from preshape.backends import DEVICES
from preshape.errors import ArgumentError, option, suggestion
from preshape.ops.arguments import choice, switch, whole_number
from preshape.paths import STANDARD_INPUT, extension_of
from preshape.run.formats import Formats
from preshape.run.pipes import STANDARD_OUTPUTS
from preshape.run.results import Result

Path = str | os.PathLike[str]
Inputs = Path | Iterable[Path] | None
_SWITCHES = ("skip_existing", "overwrite", "no_record", "dry_run", "strict", "check", "keep_results", "spawn")


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


Destination = Path | BinaryIO | Writable | None


class RunOptions(TypedDict, total=False):
    """The types of the fields of `Options`, for a function's `**options`."""

    device: str
    format: str | None
    jobs: int | None
    skip_existing: bool
    overwrite: bool
    no_record: bool
    dry_run: bool
    scheduler: str | None
    manifest: Path | None
    files_from: Path | None
    strict: bool
    check: bool
    on_start: Callable[[int, int], object] | None
    on_result: Callable[[Result], object] | None
    keep_results: bool
    spawn: bool


@dataclass
class Options:
    """What a run is asked to do. `preshape.files` says what each means."""

    inputs: list[str]
    output: str | None
    stream: Writable | None
    """An open file that takes the place of `output`."""
    device: str = "auto"
    format: str | None = None
    jobs: int | None = None
    skip_existing: bool = False
    overwrite: bool = False
    no_record: bool = False
    dry_run: bool = False
    scheduler: str | None = None
    manifest: str | None = None
    files_from: str | None = None
    strict: bool = False
    check: bool = True
    on_start: Callable[[int, int], object] | None = None
    on_result: Callable[[Result], object] | None = None
    keep_results: bool = True
    spawn: bool = False

    @classmethod
    def of(cls, inputs: Any, output: Any, given: RunOptions) -> "Options":
        if unknown := sorted(given.keys() - RunOptions.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        stream = output if hasattr(output, "write") else None
        path = None if stream else optional_path(output, "output")
        if path in STANDARD_OUTPUTS:
            path, stream = None, sys.stdout.buffer
        values: dict[str, Any] = {**given}
        values |= {name: switch(values[name], name) for name in _SWITCHES if name in values}
        values |= {
            name: optional_path(values.get(name), name) for name in ("manifest", "files_from", "scheduler")
        }
        options = cls(paths_of(inputs), path, stream, **values)
        choice(options.device, "device", ("auto", *DEVICES))
        options.jobs = None if options.jobs is None else whole_number(options.jobs, "jobs", 1)
        options.format = None if options.format is None else str(options.format).lower().removeprefix(".")
        return options

    @property
    def single_file(self) -> bool:
        return self.files_from is None and len(self.inputs) == 1 and not is_folder(self.inputs[0])

    def names_a_file(self, formats: Formats, stack: bool) -> bool:
        """Whether `output` is the one output file, rather than a folder for the outputs."""
        takes_one = stack or (self.single_file and not (formats.parts or formats.subfolder))
        return bool(
            takes_one and self.output and extension_of(self.output) and not os.path.isdir(self.output)
        )

    def chosen_extension(self, formats: Formats, stack: bool) -> str | None:
        """That of all outputs, if `format` or the name of the output file gives one."""
        chosen = self.format
        if self.stream and chosen in formats.folders:
            raise ArgumentError(f"{chosen} output is a folder of files, which standard output cannot take")
        if self.output and self.names_a_file(formats, stack):
            if chosen not in (None, named := extension_of(self.output)):
                raise ArgumentError(
                    f"{option('format', chosen)} contradicts {option('output')} {self.output}"
                )
            if named in formats.folders:
                raise ArgumentError(
                    f"{named} output is a folder of files: give {option('output')} a folder, "
                    f"and {option('format', named)}"
                )
            chosen = named
        if chosen is not None and chosen not in formats.writes:
            advice = (
                suggestion(chosen, formats.writes) or f"; the formats are {', '.join(sorted(formats.writes))}"
            )
            raise ArgumentError(f"cannot write .{chosen}{advice}")
        return chosen

    def check_together(self, formats: Formats, stack: bool) -> None:
        if not self.inputs and self.files_from is None:
            raise ArgumentError("give an INPUT: a file or a folder")
        if self.output is None:
            self._check_without_output(formats, stack)
        if self.manifest in STANDARD_OUTPUTS:
            raise ArgumentError(
                f"{option('manifest')} must name a file, as its paths are relative to its folder"
            )
        if STANDARD_INPUT in self.inputs:
            refuse_unused(option("skip_existing"), self.skip_existing, "on standard input")
            if not self.single_file:
                raise ArgumentError("standard input must be the only input")
        if self.scheduler is not None:
            reason = f"with {option('scheduler')}: the workers' threads decide"
            refuse_unused(option("jobs"), self.jobs is not None, reason)
        if stack and self.output and not self.names_a_file(formats, stack):
            raise ArgumentError(
                f"{option('stack')} writes one file: give {option('output')} a .npy or a .npz"
            )

    def _check_without_output(self, formats: Formats, stack: bool) -> None:
        if not self.stream:
            if not formats.prints:
                raise ArgumentError(f"give {option('output')} a file or folder")
            refuse_unused(option("format"), self.format is not None, f"without {option('output')}")
        if formats.parts or formats.subfolder:
            raise ArgumentError("this command writes a folder of files, which standard output cannot take")
        if self.format is None and not formats.prints:
            raise ArgumentError(f"standard output has no extension: give {option('format')} too")
        if not (self.single_file or stack):
            raise ArgumentError(f"several inputs need an output folder: give {option('output')}")
        if self.format is not None and self.scheduler is not None:
            raise ArgumentError(
                f"{option('scheduler')} needs files, because workers cannot write standard output"
            )
        for name in ("skip_existing", "manifest"):
            refuse_unused(
                option(name), getattr(self, name), f"without {option('output')} naming a file or folder"
            )


def path_of(value: Any, name: str) -> str:
    path = os.fsdecode(value) if isinstance(value, str | os.PathLike) else "\0"
    if "\0" in path:
        raise ArgumentError(f"{option(name)} takes a path, not {reprlib.repr(value)}")
    return path


def paths_of(inputs: Any, name: str = "inputs") -> list[str]:
    is_one = isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)
    return [path_of(each, name) for each in ([] if inputs is None else [inputs] if is_one else inputs)]


def optional_path(value: Any, name: str) -> str | None:
    if value == "":
        raise ArgumentError(f"{option(name)} is empty")
    return None if value is None else path_of(value, name)


def is_folder(source: str) -> bool:
    """`-` is standard input, even beside a folder of that name."""
    return source != STANDARD_INPUT and os.path.isdir(source)


def refuse_unused(named: str, given: object, reason: str) -> None:
    """An option that can have no effect is a usage error: whoever gave it expects one."""
    if given:
        raise ArgumentError(f"{named} has no effect {reason}")
