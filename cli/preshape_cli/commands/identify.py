"""`preshape identify`."""

import shlex
from typing import Annotated, Literal

import typer

from preshape import Identification, PreshapeError, files
from preshape_cli.options import AcceptDamaged, Strict
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import print_json, print_result, say

_MOST_SHOWN, _NEAREST_SHOWN = 8, 3


def identify(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="The original picture or .npy.", show_default=False)
    ],
    result: Annotated[
        str,
        typer.Argument(
            metavar="OUTPUT", help="What was made of it: a picture, .npy or .npz.", show_default=False
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="Say which steps differ from this model's. See prepare."
        ),
    ] = None,
    backend: Annotated[
        Literal["torchvision", "pil"] | None,
        typer.Option(help="The back end of transformers for --model.", show_default="torchvision"),
    ] = None,
    save_recipe: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the best candidate, for prepare --model.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON line per rule tried.")] = False,
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
    strict: Strict = False,
) -> None:
    """Find the preprocessing that turned INPUT into OUTPUT, and a recipe that does the same.

    The verdict is "exact", "within rounding" or "no match", and only the last exits 1.

    Classic bugs are named: reshape in place of transpose, swapped width and height, a flip, dividing by 255
    twice, and int8 quantisation.

    Example:

    preshape resize samples/astronaut.jpg -o mystery.png --size 200x150 --like opencv --method bilinear

    preshape identify samples/astronaut.jpg mystery.png --model imagenet --save-recipe found.json
    """
    try:
        report = files.identify(
            source,
            result,
            model=model,
            backend=backend,
            save_recipe=save_recipe,
            max_pixels=max_pixels,
            accept_damaged=accept_damaged,
        )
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
        _print_answer(matches, model)
    _explain(best, result)
    if save_recipe is not None and not best:
        say("warning", "holds the nearest candidate, which is no match", save_recipe)
    if not best or (strict and (report.warned or (best.bgr and best.evidence["color"]))):
        raise typer.Exit(1)


def _print_answer(matches: list[Identification], model: str | None) -> None:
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
        if best.expected and name in (best.differs or ()):
            print_result(f"{'':10}but the model's is {best.expected[name]}")
    if best.models:
        print_result(f"{'as in:':10}{', '.join(best.models)}")
    print_result("")
    if best.differs is not None:
        print_result(f"differs from {model} in: {', '.join(best.differs) or 'nothing'}")
        print_result("")
    if explains:
        for line in repr(best.recipe).splitlines():
            print_result(line)
    elif best.evidence["geometry"]:
        for match in matches[:_NEAREST_SHOWN]:
            _print_match(f"off by up to {match.max_error:.3g}, rms {match.rms_error:.3g}", match)


def _print_match(headline: str, match: Identification) -> None:
    print_result(f"{headline}: {shlex.join(match.recipe_flags)}" if match.recipe_flags else headline)
    print_result(f"    {match.call}")


def _headline(match: Identification) -> str:
    if not match:
        return "exact before JPEG" if match.same_jpeg else "no match, but these steps are in it"
    return match.verdict if match.exact else f"{match.verdict} ({match.recipe_error:.2g})"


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
