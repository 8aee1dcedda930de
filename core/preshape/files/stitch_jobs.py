"""From a manifest and a model's results to a job for each source."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from preshape.errors import ArgumentError, FileError, option
from preshape.files.manifests import beside, by_result_name, read_placed, stem_of
from preshape.io.kinds import KIND_OF_EXTENSION
from preshape.io.manifest import Placed
from preshape.io.picture import SUBSTITUTE_EXTENSIONS
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.run import Job, Run
from preshape.transform import Box, Transform

_TILE_PLACE = re.compile(r"_\d+_\d+$")


class Tiled(NamedTuple):
    """A source that was cut into tiles."""

    size: Size
    tile_size: Size
    origins: list[tuple[int, int]]
    """Row by row."""
    first_tile: str
    """Where the first origin's tile was written."""


class Whole(NamedTuple):
    """A source that became one output, or one row of a stack."""

    transform: Transform
    window: Box | None
    """The transform's, which its `repr` leaves out."""
    turned: bool
    row: tuple[int, int] | None
    """Its index, and how many rows the stack has."""


def find_jobs(run: Run, manifest: str, results: str) -> None:
    """A job for each source, whose `sources` are its results and whose `data` is `Tiled` or `Whole`."""
    _, placed = read_placed(manifest)
    named, by_source = by_result_name(placed, manifest), defaultdict(list)
    for each in (each for rows in named.values() for each in rows):
        _check(each, manifest)
        by_source[beside(manifest, each.line.input)].append(each)
    found = _index(results, run, list(named))
    if found.keys().isdisjoint(named):
        raise ArgumentError(
            f"{results} holds no picture or array named as an output is, such as {next(iter(named))}"
        )
    if run.one_output and len(by_source) > 1:
        raise ArgumentError(
            f"the manifest has {len(by_source):,} sources, so {option('output')} must be a folder"
        )
    unlisted: dict[str, list[str]] = defaultdict(list)
    for name in sorted(found.keys() - named.keys()):
        unlisted[_TILE_PLACE.sub("_", name)] += found[name]
    for path, outputs in by_source.items():
        first = outputs[0].line
        try:
            others = unlisted.pop(_TILE_PLACE.sub("_", stem_of(first.output_name)), None)
            if is_tiled := all(each.kind == "tile" for each in outputs):
                outputs.sort(key=_origin)
            paths = _results_of(outputs if is_tiled else [_only(outputs)], results, found)
            if others and is_tiled:
                raise FileError(_describe_unlisted(others, "; they may be of another grid, so remove them"))
            data = _tiled(outputs, manifest) if is_tiled else _whole(outputs[0], named)
        except FileError as error:
            run.finder.fail(path, error)
            continue
        ending = os.path.splitext(paths[0])[1][1:]
        ending = run.extension or {**SUBSTITUTE_EXTENSIONS, "npz": "npy"}.get(ending.lower(), ending)
        name = f"{stem_of(first.input_name)}.{ending}"
        output = run.output if run.one_output else os.path.join(run.output, name)
        origin = os.path.join(results, stem_of(first.input_name))
        run.jobs.append(Job(path, output, first.input_name, sources=paths, origin=origin, data=data))
    if strays := [path for paths in unlisted.values() for path in paths]:
        run.report.warn(_describe_unlisted(strays, ", so they were left out"), results)

    # The sources, the model's inputs and its results are all the user's data.
    run.protected += [manifest, *by_source, *{beside(manifest, each.line.output) for each in placed}]
    run.protected += [path for name in named for path in found.get(name, ())]


def _check(output: Placed, manifest: str) -> None:
    line, transform = output.line, output.transform
    if output.kind == "tile" and (transform.scale != (1, 1) or any(each % 1 for each in transform.offset)):
        raise ArgumentError(
            f"{manifest} is not a manifest of tiles: {line.output_name} was not simply cut out"
        )
    if PurePath(line.input_name).anchor or os.pardir in PurePath(line.input_name).parts:
        raise ArgumentError(
            f"{manifest} has the name {line.input_name}, which leads out of {option('output')}"
        )


def _index(results: str, run: Run, names: list[str]) -> dict[str, list[str]]:
    """The files that may be results, by their relative path without the extension."""
    if not os.path.isdir(results):
        os.stat(results)
        if len(names) > 1:
            raise ArgumentError(
                f"{results} is not a folder; the manifest has {len(names):,} outputs, and each needs a result"
            )
        return {names[0]: [results]}
    found = defaultdict(list)
    for relative in run.finder.walk(results, exclude=run.output):
        if KIND_OF_EXTENSION.get(extension_of(relative)) in ("picture", "array", "archive"):
            found[stem_of(relative)].append(os.path.join(results, relative))
    return found


def _describe_unlisted(paths: list[str], end: str) -> str:
    return f"the manifest does not list {len(paths):,} of the results, such as {paths[0]}{end}"


def _only(outputs: list[Placed]) -> Placed:
    """A source may be in one stack twice."""
    if len(names := dict.fromkeys(each.line.output_name for each in outputs)) > 1:
        first, second, *_ = names
        raise FileError(f"has outputs that are not tiles of one grid, such as {first} and {second}")
    return outputs[0]


def _results_of(outputs: list[Placed], results: str, found: Mapping[str, list[str]]) -> tuple[str, ...]:
    noun, names = (
        "tile" if outputs[0].kind == "tile" else "output",
        [stem_of(e.line.output_name) for e in outputs],
    )
    if missing := [name for name in names if name not in found]:
        others = f", nor for {len(missing) - 1:,} more of its {len(names):,}" if missing[1:] else ""
        raise FileError(f"{results} has no result for the {noun} {missing[0]}{others}")
    for name in names:
        if len(found[name]) > 1:
            raise FileError(f"the {noun} {name} has several results: {' and '.join(found[name])}")
        if extension_of(found[name][0]) != extension_of(found[names[0]][0]):
            raise FileError(f"its results differ in format: {found[names[0]][0]} and {found[name][0]}")
    return tuple(found[name][0] for name in names)


def _tiled(tiles: list[Placed], manifest: str) -> Tiled:
    sizes, *others = {(each.transform.source_size, each.transform.output_size) for each in tiles}
    if others:
        raise FileError("its lines in the manifest disagree on its size, or on that of its tiles")
    return Tiled(*sizes, list(map(_origin, tiles)), beside(manifest, tiles[0].line.output))


def _whole(output: Placed, named: Mapping[str, list[Placed]]) -> Whole:
    rows = (named[stem_of(output.line.output_name)][-1].line.index or 0) + 1
    row = (output.line.index or 0, rows) if output.kind == "row" else None
    return Whole(output.transform, output.transform.window, bool(output.line.turned), row)


def _origin(tile: Placed) -> tuple[int, int]:
    left, top = tile.transform.offset
    return -int(top), -int(left)
