"""`compare` for the command line: two files or pipes, or every file of two folders."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from preshape.atomic import remove_leftovers
from preshape.batch.collisions import refuse_collisions
from preshape.batch.discovery import Batch, walk
from preshape.batch.jobs import Job, Outcome
from preshape.batch.pipes import STANDARD_INPUTS, regular_files
from preshape.batch.request import is_folder
from preshape.comparison import Comparison, Side, Tolerance, compare_sides
from preshape.comparison.pairs import tolerance_of
from preshape.comparison.sides import UnreadableError
from preshape.comparison.values import Tally
from preshape.errors import ArgumentError, option
from preshape.io.picture import DEFAULT_MAX_PIXELS, array_to_picture, write_picture
from preshape.machine import usable_cores
from preshape.paths import extension_of
from preshape.workers.threads import map_on_threads


@dataclass(frozen=True)
class Listing:
    """The relative paths below each of two folders."""

    in_a: set[str]
    in_b: set[str]
    unreadable: list[Outcome]
    warnings: list[tuple[str, str]]


@dataclass(frozen=True)
class Comparer:
    a: str
    b: str
    tolerance: Tolerance
    max_pixels: int

    @classmethod
    def of(cls, a: str, b: str, atol: float, rtol: float, max_pixels: int | None) -> "Comparer":
        tolerance = tolerance_of(atol, rtol)
        if a in STANDARD_INPUTS and b in STANDARD_INPUTS:
            raise ArgumentError("only one side can be standard input")
        for path in (a, b):
            if path not in STANDARD_INPUTS:
                os.stat(path)
        if is_folder(a) != is_folder(b):
            raise ArgumentError("compare takes two files or two folders, not one of each")
        return cls(a, b, tolerance, max_pixels or DEFAULT_MAX_PIXELS)

    @property
    def has_folders(self) -> bool:
        return is_folder(self.a)

    def compare_files(self, diff: str | None) -> Comparison:
        """`diff` names a PNG for the heat map, which is written if the result has one."""
        with regular_files(self.a, self.b) as (a_file, b_file):
            a, b = self._side(a_file, self.a), self._side(b_file, self.b)
            if diff is not None:
                _check_diff(diff, a, b)
            result = compare_sides(a, b, self.tolerance, draw=diff is not None)
        if diff is not None and result.heat_map is not None:
            remove_leftovers([diff])
            write_picture(diff, array_to_picture(result.heat_map))
        return result

    def list_folders(self) -> Listing:
        problems = Batch()
        in_a, in_b = set(walk(self.a, problems, exclude=self.b)), set(walk(self.b, problems, exclude=self.a))
        return Listing(in_a, in_b, problems.unreadable, problems.warnings)

    def compare_folders(self, listing: Listing) -> contextlib.AbstractContextManager[Iterator[Comparison]]:
        """A result for each name, in sorted order."""

        def compare_name(name: str) -> Comparison:
            a, b = os.path.join(self.a, name), os.path.join(self.b, name)
            if name in listing.in_a and name in listing.in_b:
                return compare_sides(self._side(a, a), self._side(b, b), self.tolerance)
            return Comparison(a, b, Tally(), reason=f"{b if name in listing.in_a else a} is missing")

        return map_on_threads(compare_name, sorted(listing.in_a | listing.in_b), usable_cores(), ordered=True)

    def _side(self, path: str, name: str) -> Side:
        return Side(path, name, max_pixels=self.max_pixels)


def _check_diff(diff: str, a: Side, b: Side) -> None:
    if extension_of(diff) != "png" or os.path.isdir(diff):
        raise ArgumentError(f"{option('diff')} must name a .png file, not {diff or 'nothing'}")
    with contextlib.suppress(UnreadableError):  # the comparison reports it
        if not {a.kind(), b.kind()} & {"picture", "array"}:
            raise ArgumentError(f"{option('diff')} has no effect except on pictures and arrays")
    try:
        refuse_collisions([Job(a.path, diff), Job(b.path, None)])
    except ArgumentError:
        raise ArgumentError(f"{option('diff')} {diff} would replace an input; choose another name") from None
