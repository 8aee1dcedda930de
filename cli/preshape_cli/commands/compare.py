"""`preshape compare`."""

import contextlib
import os
from typing import Annotated

import typer

from preshape import Comparison, files
from preshape_cli.options import AcceptDamaged, Quiet, Strict
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import Reporter, counted, print_json, print_result, say


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A file, a pipe or a folder.", show_default=False)],
    b: Annotated[str, typer.Argument(metavar="B", help="The reference.", show_default=False)],
    atol: Annotated[float, typer.Option(metavar="X", help="Allow a difference of this much.")] = 0,
    rtol: Annotated[float, typer.Option(metavar="X", help="Allow this share of B's value on top.")] = 0,
    diff: Annotated[
        str | None, typer.Option(metavar="PNG", help="Draw where two pictures or arrays differ.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line per pair.")] = False,
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
    quiet: Quiet = False,
    strict: Strict = False,
) -> None:
    """Check that two pictures, arrays, recordings, JSON files or folders hold the same values.

    Exits 0 when the decoded values agree, and 1 when they do not. NaN equals NaN.

    Example:

    preshape resize samples/astronaut.jpg -o copy.jpg --size 100%

    preshape compare copy.jpg samples/astronaut.jpg --atol 40 --diff heat.png
    """
    reporter, has_folders = Reporter(quiet=quiet), a != "-" and os.path.isdir(a)

    def tell(result: Comparison) -> None:
        for path, warning in result.warnings:
            reporter.mention(warning, path)
        if result.unreadable:
            say("error", result.reason or "", result.unreadable)
        if json:
            print_json(result.as_dict())
        elif not result.unreadable and not (result.equal and (has_folders or quiet)):
            print_result(str(result))
        reporter.advance()

    with contextlib.closing(reporter):
        report = files.compare(
            a,
            b,
            atol=atol,
            rtol=rtol,
            diff=diff,
            max_pixels=max_pixels,
            accept_damaged=accept_damaged,
            check=False,
            on_start=reporter.start,
            on_result=tell,
        )
    for path, message in report.warnings:
        reporter.mention(message, path)
    names = {
        "equal": "equal",
        "different": "different",
        "only in a": f"only in {a}",
        "only in b": f"only in {b}",
    }
    parts = ", ".join(f"{report.counts[key]:,} {name}" for key, name in names.items() if report.counts[key])
    reporter.conclude(
        f"{counted(report.counts.total(), 'file')}: {parts}" if has_folders and not quiet else ""
    )
    if report.failed or (strict and report.warned):
        raise typer.Exit(1)
