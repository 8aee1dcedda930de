"""The manifest as `decode` and `stitch` read it: to find the output that each of a model's results is for."""

import os
from dataclasses import replace

from preshape.errors import ArgumentError, FileError, option_file
from preshape.io.manifest import Line, Placed, placed_pictures, read_manifest
from preshape.run.pipes import regular_files


def read_placed(manifest: str) -> tuple[list[Line], list[Placed]]:
    """All its lines, and those of pictures, of which there is at least one."""
    with option_file("manifest", manifest):
        with regular_files(manifest) as (file,):
            lines = read_manifest(file)
        if not (placed := list(placed_pictures(lines))):
            raise FileError("lists no tiles or other pictures, each with its place on a source")
    return lines, placed


def by_result_name(placed: list[Placed], manifest: str) -> dict[str, list[Placed]]:
    """By the name that a result has, whatever its extension: one output, or a stack's rows in order."""
    named: dict[str, list[Placed]] = {}
    for each in placed:
        others = named.setdefault(name := stem_of(each.line.output_name), [])
        if others and not (
            each.kind == others[0].kind == "row" and each.line.output == others[0].line.output
        ):
            if (others[0].line.input, others[0].transform) == (each.line.input, each.transform):
                continue  # the same output, in another format
            raise ArgumentError(
                f"{manifest} has two {each.kind}s named {name}, of {others[0].line.input} and "
                f"{each.line.input}, so their results cannot be told apart"
            )
        others.append(each)
    return {name: _as_stacked(rows) if rows[1:] else rows for name, rows in named.items()}


def _as_stacked(rows: list[Placed]) -> list[Placed]:
    """Rows of several sizes were padded to the largest, below and to the right, as the model saw."""
    height, width = (max(each.transform.output_size[axis] for each in rows) for axis in (0, 1))
    return [
        each._replace(transform=replace(each.transform.narrowed(), output_size=(height, width)))
        if each.transform.output_size != (height, width)
        else each
        for each in sorted(rows, key=lambda each: each.line.index or 0)
    ]


def require_rows(count: int, expected: int) -> None:
    """Rows are known only by their order, so one that is missing would move all the others."""
    if count != expected:
        raise FileError(
            f"has {count:,} results along its first axis, and the manifest's stack {expected:,} rows"
        )


def beside(manifest: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(manifest), path))


def stem_of(name: str) -> str:
    return os.path.splitext(os.path.normpath(name))[0]
