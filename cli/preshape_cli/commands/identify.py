"""`preshape identify`."""

import shlex
from typing import Annotated

import typer

from preshape import Identification, PreshapeError, files
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import print_json, print_result, say

_MOST_SHOWN, _NEAREST_SHOWN = 8, 3


def identify(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="The original picture or .npy.", show_default=False)
    ],
    result: Annotated[
        str, typer.Argument(metavar="OUTPUT", help="What some preprocessing made of it.", show_default=False)
    ],
    save_recipe: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the best candidate, for prepare --model.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line per rule tried.")] = False,
    max_pixels: MaxPixels = None,
) -> None:
    """Find the preprocessing that turned INPUT into OUTPUT, and a recipe that does the same.

    The answer is "exact", "within rounding" or "no match". Exits 0 only when the printed flags of resize give
    OUTPUT exactly, so a BGR or normalised match exits 1.

    Example:

    preshape resize samples/astronaut.jpg -o mystery.png --size 200x150 --like opencv --method bilinear

    preshape identify samples/astronaut.jpg mystery.png --save-recipe found.json
    """
    try:
        report = files.identify(source, result, save_recipe=save_recipe, max_pixels=max_pixels)
    except PreshapeError as error:
        if error.report is None:
            raise
        say("error", error.message)
        raise typer.Exit(1) from error
    for path, message in report.warnings:
        say("note" if message.is_note else "warning", message, path)
    matches, best = report.results, report.results[0]
    if json:
        for match in sorted(matches, key=lambda match: match.max_error):
            print_json(match.as_dict())
    else:
        _print_answer(matches)
    _explain(best, result)
    if save_recipe is not None and not best:
        say("warning", "holds the nearest candidate, which is no match", save_recipe)
    if not best.exact:
        raise typer.Exit(1)


def _print_answer(matches: list[Identification]) -> None:
    best = matches[0]
    explains = best.evidence["filter"] is not None
    if explains:
        alike = [each for each in matches if each.evidence["filter"] and each.verdict == best.verdict]
        alike = alike[:1] if best.evidence["filter"] == "none" else alike
        for match in alike[:_MOST_SHOWN]:
            _print_match(_headline(match), match)
        if len(alike) > 1:
            say("note", f"{len(alike)} rules fit equally well; a picture of another size may tell them apart")
    else:
        print_result("no match")
    print_result("")
    for name, value in best.evidence.items():
        print_result(f"{name + ':':10}{value or 'not established'}")
    if best.models:
        print_result(f"{'as in:':10}{', '.join(best.models)}")
    print_result("")
    if explains:
        for line in repr(best.recipe).splitlines():
            print_result(line)
    elif best.evidence["geometry"]:
        for match in matches[:_NEAREST_SHOWN]:
            _print_match(f"off by up to {match.max_error:.3g}, rms {match.rms_error:.3g}", match)


def _print_match(headline: str, match: Identification) -> None:
    print_result(f"{headline}: {shlex.join(match.flags)}")
    print_result(f"    {match.call}")


def _headline(match: Identification) -> str:
    verdict = match.verdict if match.verdict == "exact" else f"{match.verdict} ({match.recipe_error:.2g})"
    if match.same_jpeg and not match:
        verdict = "exact before JPEG"
    undone = ["BGR"] * match.bgr + ["normalised"] * bool(match.normalisation)
    if match.verdict == "exact" and not (undone or match.exact):
        undone = ["only as a recipe"]
    return f"{verdict}, but {' and '.join(undone)}" if undone else verdict


def _explain(best: Identification, path: str) -> None:
    if best.bgr and best.evidence["color"]:
        say("warning", "has red and blue swapped (BGR against RGB)", path)
    for note in best.notes:
        say("note", note)
    if best.same_jpeg and not best:
        say("note", "all the error is JPEG's: compressed as OUTPUT was, the result has exactly its values")
    elif not best.evidence["filter"]:
        say(
            "note",
            "no rule is exact; the cause may be another filter or decoder, a lossy file or a further step",
        )
