"""`preshape compare`."""

from typing import Annotated

import typer

from preshape import Comparison
from preshape.batch import ArgumentError, option
from preshape.batch.comparisons import Comparer
from preshape_cli.flags import as_flags
from preshape_cli.options import refuse_unused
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
) -> None:
    """Check that two pictures, arrays, recordings, JSON files or folders hold the same values.

    Exits 0 when the decoded values agree, and 1 when they do not. NaN equals NaN.

    Example:

    preshape resize samples/astronaut.jpg -o copy.jpg --size 100%

    preshape compare copy.jpg samples/astronaut.jpg --atol 40 --diff heat.png
    """
    comparer = Comparer.of(a, b, atol, rtol, max_pixels)
    if comparer.has_folders:
        refuse_unused(option("diff"), diff is not None, "on folders; compare one pair of files to draw it")
    if not (
        _compare_folders(comparer, json) if comparer.has_folders else _compare_files(comparer, json, diff)
    ):
        raise typer.Exit(1)


def _compare_files(comparer: Comparer, as_json: bool, diff: str | None) -> bool:
    result = comparer.compare_files(diff)
    for path, warning in result.warnings:
        say("warning", warning, path)
    _report(result, as_json, even_if_equal=True)
    if diff is not None and result.heat_map is None:
        say("warning", "was not written, as there is nothing to draw", diff)
    elif diff is not None:
        say("note", "dark grey agrees; differences run from blue to yellow, the largest", diff)
    return result.equal


def _compare_folders(comparer: Comparer, as_json: bool) -> bool:
    listing = comparer.list_folders()
    in_a, in_b = listing.in_a, listing.in_b
    for outcome in listing.unreadable:
        say("error", str(outcome.error), outcome.job.input)
    if not (total := len(in_a | in_b)):
        raise ArgumentError(f"no files found in {comparer.a} or {comparer.b}")
    reporter, equal = Reporter(as_json=as_json, quiet=False, dry_run=False), 0
    for path, warning in listing.warnings:
        reporter.mention("warning", warning, path)
    with comparer.compare_folders(listing) as results, reporter.progress(total) as advance:
        for result in results:
            for path, warning in result.warnings:
                reporter.mention("warning", warning, path)
            _report(result, as_json, even_if_equal=False)
            equal += result.equal
            advance()
    counts = {
        "equal": equal,
        "different": len(in_a & in_b) - equal,
        f"only in {comparer.a}": len(in_a - in_b),
        f"only in {comparer.b}": len(in_b - in_a),
    }
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    reporter.conclude(f"{counted(total, 'file')}: {parts}")
    return equal == total and not listing.unreadable


def _report(result: Comparison, as_json: bool, *, even_if_equal: bool) -> None:
    record = result.as_dict()
    if result.unreadable:
        say("error", record["reason"], result.unreadable)
        record["reason"] = as_flags(record["reason"])
    if as_json:
        print_json(record)
    elif not result.unreadable and (even_if_equal or not result.equal):
        print_result(str(result))
