"""`preshape identify`."""

import functools
import os
import shlex
from typing import Annotated

import typer

from preshape.batch import ArgumentError, PreshapeError, describe_error
from preshape.batch.pipes import STANDARD_INPUTS, regular_files
from preshape.files.picture import DEFAULT_MAX_PIXELS, Picture, picture_to_array
from preshape.identification.flags import resize_flags
from preshape.identification.search import Match, find_matches, read_content
from preshape.identification.views import Content
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import finite, print_json, print_result, say

_NEAREST_SHOWN = 5
_FLOAT_ROUNDING = 1e-5


def identify(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="The original picture or .npy.", show_default=False)
    ],
    result: Annotated[
        str, typer.Argument(metavar="OUTPUT", help="What some resize made of it.", show_default=False)
    ],
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line per rule tried.")] = False,
    max_pixels: MaxPixels = None,
) -> None:
    """Find which resize turned INPUT into OUTPUT, and the flags that do the same.

    Tries every rule, with letterboxes and centre crops. Exits 0 when one gives OUTPUT exactly.

    Example:

    preshape resize samples/astronaut.jpg -o mystery.png --size 200 --like opencv --method bilinear

    preshape identify samples/astronaut.jpg mystery.png
    """
    if source in STANDARD_INPUTS and result in STANDARD_INPUTS:
        raise ArgumentError("only one side can be standard input")
    for path in (each for each in (source, result) if each not in STANDARD_INPUTS):
        os.stat(path)
        if os.path.isdir(path):
            raise ArgumentError(f"{path} is a folder; identify takes one picture or .npy file on each side")
    limit = max_pixels or DEFAULT_MAX_PIXELS
    with regular_files(source, result) as (source_file, result_file):
        before, after = _read(source_file, source, limit), _read(result_file, result, limit)
        matches = find_matches(before, after, result_file, limit)
    if not matches:
        say("error", f"no resize turns shape {_shape(before)} into {_shape(after)}", result)
        raise typer.Exit(1)
    explaining = [each for each in matches if each.max_error == 0] or [
        each for each in matches if each.same_jpeg
    ]
    if json:
        for match in matches:
            print_json(_record(match))
    else:
        for match in explaining or matches[:_NEAREST_SHOWN]:
            print_result(f"{_describe_error(match)}: {shlex.join(resize_flags(match))}")
            print_result(f"    {match.rule.call}")
    _explain((explaining or matches)[0], len(explaining), result)
    if not matches[0].exact:
        raise typer.Exit(1)


def _read(path: str, name: str, max_pixels: int) -> Content:
    try:
        content = read_content(path, max_pixels, functools.partial(say, "warning", path=name))
        _shape(content)  # refuses pages of different sizes
    except (PreshapeError, OSError, MemoryError) as error:
        say("error", describe_error(error, path), name)
        raise typer.Exit(1) from error
    return content


def _shape(content: Content) -> tuple[int, ...]:
    return (picture_to_array(content) if isinstance(content, Picture) else content).shape


def _record(match: Match) -> dict[str, object]:
    rule = match.rule
    return {
        "like": rule.like,
        "method": rule.method,
        "coords": rule.coords,
        "antialias": rule.antialias,
        "max_error": finite(match.max_error),
        "rms_error": finite(match.rms_error),
        "exact": match.exact,
        "same_jpeg": match.same_jpeg,
        "bgr": match.swapped,
        "normalisation": match.view.normalisation,
        "flags": resize_flags(match),
        "call": rule.call,
    }


def _describe_error(match: Match) -> str:
    size = f"max error {match.max_error:.3g}, rms {match.rms_error:.3g}" if match.max_error else "exact"
    undone = ["BGR"] * match.swapped + ["normalised"] * bool(match.view.normalisation)
    return f"{size}, but {' and '.join(undone)}" if undone else size


def _explain(best: Match, explaining: int, path: str) -> None:
    if best.swapped:
        say("warning", "has red and blue swapped (BGR against RGB); no flag does that", path)
    if formula := best.view.normalisation:
        say("warning", f"was normalised after the resize, by {formula}; no flag does that", path)
    values = best.view.target
    if best.max_error == 0:
        if explaining > 1:
            say("note", f"{explaining} rules give the same values for this picture at this size")
    elif best.same_jpeg:
        say("note", "all the error is JPEG's: compressed as OUTPUT was, the result has exactly its values")
    elif values.dtype.kind == "f" and best.max_error <= _FLOAT_ROUNDING * abs(values).max():
        say("note", "no rule is exact, but the first differs only in the last bits of a float")
    else:
        say("note", "no rule is exact; a lossy format, another decoder or a later step leaves such errors")
