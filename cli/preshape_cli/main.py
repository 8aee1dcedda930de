"""The entry point: builds the application, and turns errors into one line and an exit code."""

import contextlib
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from preshape import PreshapeError, __version__, files
from preshape_cli import flags, signals
from preshape_cli.plain_values import accept_plain_values
from preshape_cli.reporter import print_result, say

COMMANDS = (
    "prepare",
    "decode",
    "resize",
    "pad",
    "frame",
    "mel",
    "tile",
    "stitch",
    "nms",
    "remap",
    "compare",
    "identify",
    "info",
)
_USAGE_ERROR = 2
# Typer's own class in recent releases, and Click's in earlier ones.
_ParsingError: Any = [kind for kind in typer.BadParameter.__mro__ if hasattr(kind, "format_message")][-1]


def _print_version(wanted: bool) -> None:
    if wanted:
        print_result(f"preshape {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From files to a model's exact input and back, with the same bits as the framework you name.

    Example:

    preshape prepare samples/astronaut.jpg -o input.npy --model imagenet
    """


def with_default(parameter: Any) -> str:
    """Its help. Typer would put a default that is told in words between two pairs of brackets."""
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    is_told = isinstance(default, str | int | float) and not isinstance(default, bool)
    return f"{parameter.help} Default: {default}." if is_told and parameter.show_default else parameter.help


class _Parsing:
    def parse_args(self: Any, ctx: Any, args: list[str]) -> Any:
        accept_plain_values(self, ctx)
        return super().parse_args(ctx, args)  # type: ignore[misc]

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""  # Typer would show <bool>, as if the flag took a value
            if parameter.param_type_name == "argument":
                parameter.display_type_rich = lambda ctx: None  # Typer would show Python's type
            parameter.help, parameter.show_default = with_default(parameter), False
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Command(_Parsing, TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        flags.learn(self.params)
        if not gc.isenabled():  # paused for the imports, which end with the command's function
            getattr(files, ctx.info_name)
            gc.freeze()
            gc.enable()
        return super().invoke(ctx)


class _Group(_Parsing, TyperGroup):
    pass


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(name="preshape", cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_overview)
    for name in commands:
        app.command(name, cls=_Command)(
            getattr(importlib.import_module(f"preshape_cli.commands.{name}"), name)
        )
    return app


def execute(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code."""
    # Only the command that was named is imported and built: start-up is most of a small run.
    app = build_app(arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS)
    try:
        code: int | None = app(list(arguments) or ["--help"], prog_name="preshape", standalone_mode=False)
    except _ParsingError as error:
        message = error.format_message().replace(": Value error, ", ": ", 1)  # pydantic's preamble
        say("error", " ".join(message.split()))
        return _USAGE_ERROR
    except (PreshapeError, OSError) as error:  # the second is from printing
        if signals.interrupted_at is None:
            say(
                "error",
                error.message if isinstance(error, PreshapeError) else f"{error.strerror}: {error.filename}",
            )
        return _USAGE_ERROR
    return code or (0 if arguments else _USAGE_ERROR)


def main() -> NoReturn:
    _prepare_streams()
    warnings.filterwarnings("ignore", module=r"PIL\.")  # the readers tell of damage in their own words
    try:
        try:
            signals.raise_on_signals()
            code = execute(expand_patterns(sys.argv[1:]) if os.name == "nt" else sys.argv[1:])
        finally:
            signals.ignore_signals()
    except BaseException:  # an import that is interrupted may raise anything
        if signals.interrupted_at is None:
            raise
    finally:
        files.abandon_writes()
    if signals.interrupted_at is not None:
        code = signals.EXIT_CODE
        say("error", signals.MESSAGE)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Threads may still be inside a codec or a kernel, and tearing numba down takes longer than a small run.
    os._exit(code)


def expand_patterns(arguments: Sequence[str]) -> list[str]:
    """As other systems' shells do before we start. What names a file, or matches none, stays as it is."""
    import glob

    patterns = ((each, os.path.expanduser(each)) for each in arguments)
    found = (
        [each] if os.path.lexists(each) else sorted(glob.glob(path, recursive=True)) or [path]
        for each, path in patterns
    )
    return [path for paths in found for path in paths]


def _prepare_streams() -> None:
    """A closed stream, or one that cannot encode a file's name, must not end the run."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (open until exit)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
