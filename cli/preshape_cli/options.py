"""The options that resize, pad, frame and nms share, declared once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from preshape.errors import ArgumentError

_option = functools.partial(typer.Option, rich_help_panel="Running")


@dataclasses.dataclass(frozen=True)
class RunOptions:
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Files, or folders to walk.", show_default=False)
    ]
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="OUT", help="The output file, or a folder that mirrors the input tree."
        ),
    ] = None
    device: Annotated[
        Literal["auto", "cpu", "numpy", "cuda"],
        _option(help="Where to compute; all give the same bits. auto: numpy for small runs, else cpu."),
    ] = "auto"
    format: Annotated[str | None, _option(metavar="EXT", help="Give the outputs this extension.")] = None
    jobs: Annotated[
        int | None, _option(min=1, max=1024, metavar="N", help="Files at once.", show_default="usable cores")
    ] = None
    skip_existing: Annotated[
        bool, _option("--skip-existing", help="Skip inputs whose output is no older than they are.")
    ] = False
    dry_run: Annotated[bool, _option("--dry-run", help="List what would be written; write nothing.")] = False
    json: Annotated[bool, _option("--json", help="Print one JSON line per input.")] = False
    quiet: Annotated[bool, _option("--quiet", "-q", help="Show only warnings and errors.")] = False
    scheduler: Annotated[
        str | None, _option(metavar="ADDRESS", help="Run on a Dask cluster, such as tcp://host:8786.")
    ] = None


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `RunOptions` in place of a command's first parameter."""
    shared = inspect.signature(RunOptions).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_options(**values: Any) -> None:
        options = RunOptions(**{name: values.pop(name) for name in shared})
        command(options, **values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def refuse_unused(flag: str, given: bool, reason: str) -> None:
    """A flag that can have no effect is a usage error: whoever typed it expects one."""
    if given:
        raise ArgumentError(f"{flag} has no effect {reason}")


refuse_idle = refuse_unused
