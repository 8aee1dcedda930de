"""The options that the commands with `INPUT...` share, declared once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

_option = functools.partial(typer.Option, rich_help_panel="Running")
AcceptDamaged = Annotated[
    bool, typer.Option("--accept-damaged", help="Read a file even if the decoder has to invent a part of it.")
]
Quiet = Annotated[bool, _option("--quiet", "-q", help="Show only warnings and errors.")]
Strict = Annotated[bool, _option("--strict", help="Exit 1 if there is any warning.")]


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """The library's shared keywords, each with its flag and help, and two that only concern the report."""

    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT", help="Files, or folders to walk; - is standard input.", show_default=False
        ),
    ]
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The output file, a folder that mirrors the input tree, or - for standard output.",
        ),
    ] = None
    device: Annotated[
        Literal["auto", "cpu", "numpy", "cuda"],
        _option(help="Where to compute. auto is numpy for a small run, and else cpu."),
    ] = "auto"
    format: Annotated[str | None, _option(metavar="EXT", help="Give the outputs this extension.")] = None
    jobs: Annotated[
        int | None, _option(min=1, max=1024, metavar="N", help="Files at once.", show_default="usable cores")
    ] = None
    skip_existing: Annotated[
        bool, _option("--skip-existing", help="Skip inputs whose outputs are recorded as current.")
    ] = False
    overwrite: Annotated[
        bool, _option("--overwrite", help="Replace files that were not made from the same input.")
    ] = False
    no_record: Annotated[
        bool, _option("--no-record", help="Leave no .preshape-record in the output folder.")
    ] = False
    dry_run: Annotated[bool, _option("--dry-run", help="List what would be written; write nothing.")] = False
    json: Annotated[bool, _option("--json", help="Print one JSON line per input.")] = False
    quiet: Quiet = False
    strict: Strict = False
    scheduler: Annotated[
        str | None, _option(metavar="ADDRESS", help="Run on a Dask cluster, such as tcp://host:8786.")
    ] = None
    manifest: Annotated[
        str | None,
        _option(metavar="FILE", help="Write a JSON line for each output: where it lies on its source."),
    ] = None
    files_from: Annotated[
        str | None,
        _option(
            metavar="FILE", help="Take the inputs from a list, such as find prints; - is standard input."
        ),
    ] = None

    own: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The values of the command's own flags, which are its function's keywords too."""

    def for_library(self) -> dict[str, Any]:
        values = vars(self) | self.own
        return {key: values[key] for key in values if key not in ("inputs", "output", "json", "quiet", "own")}


Command = Callable[..., None]


def with_run_options(command: Command) -> Command:
    """Show Typer the fields of a command's first parameter, a `RunOptions`, in its place."""
    return with_run_options_except()(command)


def with_run_options_except(*left_out: str) -> Callable[[Command], Command]:
    """The fields that are left out keep their defaults, and the command may have its own of those names."""

    def decorate(command: Command) -> Command:
        first, *own = inspect.signature(command).parameters.values()
        fields = inspect.signature(first.annotation).parameters
        shared = {name: field for name, field in fields.items() if name not in (*left_out, "own")}
        if "inputs" in shared and "files_from" in shared:
            shared["inputs"] = shared["inputs"].replace(default=None)

        @functools.wraps(command)
        def with_options(**values: Any) -> None:
            given = {name: values.pop(name) for name in shared}
            given["inputs"] = given.get("inputs") or []
            command(first.annotation(**given, own=values), **values)

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate
