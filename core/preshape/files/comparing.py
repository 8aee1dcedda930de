"""`compare` for two files or pipes, or for every file of two folders."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator

from preshape.atomic import remove_leftovers
from preshape.comparison import Comparison, Side, Tolerance, compare_sides
from preshape.comparison.pairs import tolerance_of
from preshape.comparison.sides import UnreadableError
from preshape.comparison.values import Tally
from preshape.errors import ArgumentError, Note, option
from preshape.files.arguments import named_sides
from preshape.io.content import write
from preshape.io.picture import DEFAULT_MAX_PIXELS
from preshape.machine import usable_cores
from preshape.ops.arguments import optional_count, switch
from preshape.paths import extension_of
from preshape.run import Path, Report, command, refuse_unused
from preshape.run.collisions import refuse_named_file
from preshape.run.inputs import Finder
from preshape.run.options import is_folder, optional_path, path_of
from preshape.run.pipes import regular_files
from preshape.workers.threads import map_on_threads


@command
def compare(
    a: Path,
    b: Path,
    *,
    atol: float = 0,
    rtol: float = 0,
    diff: Path | None = None,
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    strict: bool = False,
    check: bool = True,
    on_start: Callable[[int, int], object] | None = None,
    on_result: Callable[[Comparison], object] | None = None,
) -> Report:
    """Check that two files or folders hold the same values.

    a, b: two files or pipes, or two folders.
    atol, rtol, accept_damaged: as for `preshape.compare`.
    diff: a PNG that shows where two pictures or arrays differ.
    max_pixels: as for `Read`.
    strict, check, on_start, on_result: see `preshape.files`.

    Returns a `Report`, whose `results` are a `Comparison` for each name, in order. One that is not equal has
    failed. Its `counts` are of "equal", "different", "only in a" and "only in b".
    """
    first, second, heat_map = path_of(a, "a"), path_of(b, "b"), optional_path(diff, "diff")
    tolerance, limit = tolerance_of(atol, rtol), optional_count(max_pixels, "max_pixels")
    side = functools.partial(
        Side, max_pixels=limit or DEFAULT_MAX_PIXELS, accept_damaged=switch(accept_damaged, "accept_damaged")
    )
    named_sides(first, second)
    if is_folder(first) != is_folder(second):
        raise ArgumentError("compare takes two files or two folders, not one of each")
    report = Report()
    with contextlib.ExitStack() as resources:
        if is_folder(first):
            refuse_unused(option("diff"), heat_map, "on folders; compare one pair of files to draw it")
            total, results = _compare_folders(first, second, tolerance, side, report, resources)
        else:
            only = _compare_files(first, second, tolerance, side, heat_map, report)
            total, results = 1, iter([(only, None)])
        if on_start:
            on_start(total, 0)
        for result, missing in results:
            report.counts[missing or ("equal" if result else "different")] += 1
            report.warned |= bool(result.warnings)
            report.results.append(result)
            if not result:
                report.failed.append(result)
            if on_result:
                on_result(result)
    return report.checked(check, strict, str)


def _compare_files(
    a: str,
    b: str,
    tolerance: Tolerance,
    open_side: Callable[[str, str], Side],
    diff: str | None,
    report: Report,
) -> Comparison:
    with regular_files(a, b) as files:
        left, right = map(open_side, files, (a, b))
        if diff:
            _check_diff(diff, left, right)
        result = compare_sides(left, right, tolerance, draw=bool(diff))
    if diff and result.heat_map is None:
        report.warn("was not written, as there is nothing to draw", diff)
    elif diff and result.heat_map is not None:
        remove_leftovers([diff])
        write(diff, result.heat_map)
        report.warn(Note("dark grey agrees; differences run from blue to yellow, the largest"), diff)
    return result


def _compare_folders(
    a: str,
    b: str,
    tolerance: Tolerance,
    open_side: Callable[[str, str], Side],
    report: Report,
    resources: contextlib.ExitStack,
) -> tuple[int, Iterator[tuple[Comparison, str | None]]]:
    """Their number, and each result with the side that alone has the file, if one does."""
    finder = Finder(report)
    in_a, in_b = set(finder.walk(a, exclude=b)), set(finder.walk(b, exclude=a))
    unreadable = [
        (Comparison(a, b, Tally(), reason=each.error, unreadable=each.input), None)
        for each in finder.failures
    ]
    if not (in_a or in_b):
        raise ArgumentError(str(unreadable[0][0]) if unreadable else f"no files found in {a} or {b}")

    def compare_name(name: str) -> tuple[Comparison, str | None]:
        left, right = os.path.join(a, name), os.path.join(b, name)
        if name in in_a and name in in_b:
            return compare_sides(open_side(left, left), open_side(right, right), tolerance), None
        missing, side = (right, "a") if name in in_a else (left, "b")
        return Comparison(left, right, Tally(), reason=f"{missing} is missing"), f"only in {side}"

    names = sorted(in_a | in_b)
    results = resources.enter_context(map_on_threads(compare_name, names, usable_cores(), ordered=True))
    return len(unreadable) + len(names), itertools.chain(unreadable, results)


def _check_diff(diff: str, a: Side, b: Side) -> None:
    if extension_of(diff) != "png" or os.path.isdir(diff):
        raise ArgumentError(f"{option('diff')} must name a .png file, not {diff}")
    with contextlib.suppress(UnreadableError):  # the comparison reports it
        refuse_unused(
            option("diff"), not {a.kind(), b.kind()} & {"picture", "array"}, "except on pictures and arrays"
        )
    refuse_named_file("diff", diff, [a.path, b.path])
