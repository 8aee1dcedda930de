"""`preshape compare`."""

import math
import os
from typing import Annotated

import typer

from preshape.atomic import remove_leftovers
from preshape.batch.collisions import refuse_collisions
from preshape.batch.discovery import Batch, is_folder, walk
from preshape.batch.jobs import Job
from preshape.comparison.files import Comparison, compare_files
from preshape.comparison.values import Tally, Tolerance
from preshape.errors import ArgumentError
from preshape.files.kinds import kind_of
from preshape.files.picture import DEFAULT_MAX_PIXELS, array_to_picture, write_picture
from preshape.machine import usable_cores
from preshape.paths import STANDARD_INPUT, extension_of
from preshape.workers.threads import map_on_threads
from preshape_cli.options import refuse_idle
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import Reporter, as_flags, counted, finite, print_json, print_result, say


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A file or a folder.", show_default=False)],
    b: Annotated[str, typer.Argument(metavar="B", help="The reference.", show_default=False)],
    atol: Annotated[float, typer.Option(metavar="X", help="Allow a difference of this much.")] = 0,
    rtol: Annotated[float, typer.Option(metavar="X", help="Allow this share of B's value on top.")] = 0,
    diff: Annotated[
        str | None, typer.Option(metavar="PNG", help="Draw where two pictures or arrays differ.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line per pair.")] = False,
    max_pixels: MaxPixels = None,
) -> None:
    """Check that two pictures, arrays, audio files, JSON files or folders hold the same values.

    Exits 0 when the decoded values agree, and 1 when they do not. NaN equals NaN.

    Example:

    preshape resize samples/astronaut.jpg -o copy.jpg --size 100%

    preshape compare copy.jpg samples/astronaut.jpg --atol 40 --diff heat.png
    """
    for flag, value in (("--atol", atol), ("--rtol", rtol)):
        if not 0 <= value < math.inf:
            raise ArgumentError(f"{flag} must be a finite number, 0 or more, not {value}")
    tolerance, limit = Tolerance(atol, rtol), max_pixels or DEFAULT_MAX_PIXELS
    _check_paths(a, b)
    if is_folder(a):
        refuse_idle("--diff", diff is not None, "on folders; compare one pair of files to draw it")
        equal = _compare_folders(a, b, tolerance, limit, json)
    else:
        equal = _compare_pair(a, b, tolerance, limit, json, diff)
    if not equal:
        raise typer.Exit(1)


def _check_paths(a: str, b: str) -> None:
    if a == b == STANDARD_INPUT:
        raise ArgumentError("only one side can be standard input")
    for path in (a, b):
        if path != STANDARD_INPUT:
            os.stat(path)
    if is_folder(a) != is_folder(b):
        raise ArgumentError("compare takes two files or two folders, not one of each")


def _compare_pair(a: str, b: str, tolerance: Tolerance, limit: int, as_json: bool, diff: str | None) -> bool:
    if diff is not None:
        _check_diff(diff, a, b)
    result = compare_files(a, b, tolerance, limit, draw=diff is not None)
    for path, warning in result.warnings:
        say("warning", warning, path)
    _report(result, as_json, even_if_equal=True)
    if diff is not None and result.heat_map is None:
        say("warning", "was not written, as there is nothing to draw", diff)
    elif diff is not None and result.heat_map is not None:
        remove_leftovers([diff])
        write_picture(diff, array_to_picture(result.heat_map))
        say("note", "dark grey agrees; differences run from blue to yellow, the largest", diff)
    return result.equal


def _check_diff(diff: str, a: str, b: str) -> None:
    if extension_of(diff) != "png" or os.path.isdir(diff):
        raise ArgumentError(f"--diff must name a .png file, not {diff or 'nothing'}")
    kinds = {kind_of(a), kind_of(b)}
    refuse_idle("--diff", not kinds & {"picture", "array"}, "except on pictures and arrays")
    try:
        refuse_collisions([Job(a, diff), Job(b, None)])
    except ArgumentError:
        raise ArgumentError(f"--diff {diff} would replace an input; choose another name") from None


def _compare_folders(a: str, b: str, tolerance: Tolerance, limit: int, as_json: bool) -> bool:
    problems = Batch()
    in_a, in_b = set(walk(a, problems, exclude=b)), set(walk(b, problems, exclude=a))
    for outcome in problems.unreadable:
        say("error", str(outcome.error), outcome.job.input)
    if not (in_a or in_b):
        raise ArgumentError(f"no files found in {a} or {b}")

    def compare_name(name: str) -> Comparison:
        left, right = os.path.join(a, name), os.path.join(b, name)
        if name in in_a and name in in_b:
            return compare_files(left, right, tolerance, limit)
        return Comparison(left, right, Tally(), mismatch=f"{right if name in in_a else left} is missing")

    names, equal = sorted(in_a | in_b), 0
    reporter = Reporter(as_json=as_json, quiet=False, dry_run=False)
    with (
        map_on_threads(compare_name, names, usable_cores(), ordered=True) as results,
        reporter.progress(len(names)) as advance,
    ):
        for result in results:
            for path, warning in result.warnings:
                reporter.mention("warning", warning, path)
            _report(result, as_json, even_if_equal=False)
            equal += result.equal
            advance()
    counts = {
        "equal": equal,
        "different": len(in_a & in_b) - equal,
        f"only in {a}": len(in_a - in_b),
        f"only in {b}": len(in_b - in_a),
    }
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    reporter.conclude(f"{counted(len(names), 'file')}: {parts}")
    return equal == len(names) and not problems.unreadable


def _report(result: Comparison, as_json: bool, *, even_if_equal: bool) -> None:
    if result.error:
        say("error", result.error[1], result.error[0])
    if as_json:
        print_json(_record(result))
    elif result.equal and even_if_equal:
        print_result(f"{result.a} and {result.b} {_describe_agreement(result)}")
    elif not result.equal and not result.error:
        print_result(f"{result.a} and {result.b} differ: {result.mismatch or _describe_difference(result)}")


def _record(result: Comparison) -> dict[str, object]:
    tally = result.tally
    return {
        "a": result.a,
        "b": result.b,
        "equal": result.equal,
        "differing": tally.differing if result.tallied else None,
        "max_error": finite(tally.max_error) if result.tallied else None,
        "total": tally.total if result.tallied else None,
        "where": tally.worst[0] if result.tallied and tally.worst else None,
        "psnr": result.psnr,
        "reason": as_flags(result.error[1]) if result.error else result.mismatch,
    }


def _describe_agreement(result: Comparison) -> str:
    if not result.tally.max_error:
        return "are equal"
    return (
        f"agree within the tolerance; largest difference {result.tally.max_error:g}{_describe_psnr(result)}"
    )


def _describe_difference(result: Comparison) -> str:
    tally = result.tally
    assert tally.worst
    place, left, right = tally.worst
    beyond = " beyond the tolerance" if tally.tolerance != Tolerance() else ""
    size = f"largest difference {tally.worst_error:g}" if tally.worst_error < math.inf else "first"
    return (
        f"{tally.differing:,} of {counted(tally.total, 'value')}{beyond}; "
        f"{size} at {place} ({left!s} against {right!s}){_describe_psnr(result)}"
    )


def _describe_psnr(result: Comparison) -> str:
    return "" if result.psnr is None else f"; PSNR {result.psnr:.2f} dB"
