"""From a manifest and a folder of results to a job for each source."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from preshape.errors import ArgumentError, FileError, describe_error, option
from preshape.io.kinds import KIND_OF_EXTENSION
from preshape.io.manifest import Line, read_manifest
from preshape.io.picture import SUBSTITUTE_EXTENSIONS
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.run import (
    Job,
    Run,
)
from preshape.run.pipes import regular_files

_TILE_PLACE = re.compile(r"_\d+_\d+$")


class TiledSource(NamedTuple):
    size: Size
    tile_size: Size
    origins: list[tuple[int, int]]
    """Row by row."""
    first_tile: str
    """Where the first origin's tile was written."""


def find_jobs(run: Run, manifest: str, results: str) -> None:
    """A job for each source, whose `sources` are its results and whose `data` is a `TiledSource`."""
    if not os.path.isdir(results):
        raise ArgumentError(f"{results} is not a folder; TILES must be the folder that holds the results")
    try:
        with regular_files(manifest) as (file,):
            lines = read_manifest(file)
    except FileError as error:
        raise ArgumentError(f"{manifest}: {describe_error(error)}") from error
    by_source, found = _by_source(lines, manifest), _index(results, run)
    if not any(_stem(line.output_name) in found for line in lines):
        raise ArgumentError(
            f"{results} holds no picture or .npy named as a tile is, such as {_stem(lines[0].output_name)}"
        )
    if run.one_output and len(by_source) > 1:
        raise ArgumentError(
            f"the manifest has {len(by_source):,} sources, so {option('output')} must be a folder"
        )
    unlisted = _unlisted(found, lines)
    for path, tiles in by_source.items():
        try:
            others = unlisted.pop(_TILE_PLACE.sub("", _stem(tiles[0].output_name)), None)
            source, paths = _tiled_source(tiles, manifest, results, found)
            if others:
                raise FileError(_describe_unlisted(others, "; they may be of another grid, so remove them"))
        except FileError as error:
            run.finder.fail(path, error)
            continue
        ending = os.path.splitext(paths[0])[1][1:]
        ending = run.extension or SUBSTITUTE_EXTENSIONS.get(ending.lower(), ending)
        name = f"{_stem(tiles[0].input_name)}.{ending}"
        output = run.output if run.one_output else os.path.join(run.output, name)
        origin = os.path.join(results, _stem(tiles[0].input_name))
        run.jobs.append(Job(path, output, tiles[0].input_name, sources=paths, origin=origin, data=source))
    for others in unlisted.values():
        run.report.warn(_describe_unlisted(others, ", so they were left out"), results)

    # The sources, their tiles and the results are all the user's data.
    run.protected += [manifest, *by_source, *(_beside(manifest, line.output) for line in lines)]
    run.protected += [path for line in lines for path in found.get(_stem(line.output_name), ())]


def _unlisted(found: Mapping[str, list[str]], lines: list[Line]) -> dict[str, list[str]]:
    """The results that are named as tiles but have no line, by their source's stem."""
    by_stem: dict[str, list[str]] = defaultdict(list)
    for name in sorted(found.keys() - {_stem(line.output_name) for line in lines}):
        if (stem := _TILE_PLACE.sub("", name)) != name:
            by_stem[stem] += found[name]
    return by_stem


def _describe_unlisted(paths: list[str], end: str) -> str:
    return f"the manifest does not list {len(paths):,} of the results, such as {paths[0]}{end}"


def _by_source(lines: list[Line], manifest: str) -> dict[str, list[Line]]:
    if not lines:
        raise ArgumentError(f"{manifest} lists no tiles")
    by_source = defaultdict(list)
    owners: dict[str, Line] = {}
    for line in lines:
        is_cut = line.scale == (1, 1) and line.offset and all(each % 1 == 0 for each in line.offset)
        if not (is_cut and line.size and line.source_size):
            raise ArgumentError(
                f"{manifest} is not a manifest of tiles: {line.output_name} was not simply cut out"
            )
        if PurePath(line.input_name).anchor or os.pardir in PurePath(line.input_name).parts:
            raise ArgumentError(
                f"{manifest} has the name {line.input_name}, which leads out of {option('output')}"
            )
        if (other := owners.setdefault(_stem(line.output_name), line)) is not line:
            raise ArgumentError(
                f"{manifest} has two tiles named {_stem(line.output_name)}, "
                f"of {other.input} and {line.input}, so their results cannot be told apart"
            )
        by_source[_beside(manifest, line.input)].append(line)
    return by_source


def _index(results: str, run: Run) -> dict[str, list[str]]:
    """The files that may be results, by their relative path without the extension."""
    found = defaultdict(list)
    for relative in run.finder.walk(results, exclude=run.output):
        if KIND_OF_EXTENSION.get(extension_of(relative)) in ("picture", "array", "archive"):
            found[_stem(relative)].append(os.path.join(results, relative))
    return found


def _tiled_source(
    tiles: list[Line], manifest: str, results: str, found: Mapping[str, list[str]]
) -> tuple[TiledSource, tuple[str, ...]]:
    """With a result for each origin."""
    tiles = sorted(tiles, key=_origin)
    first, names = tiles[0], [_stem(line.output_name) for line in tiles]
    if len({(line.size, line.source_size) for line in tiles}) > 1:
        raise FileError("its lines in the manifest disagree on its size, or on that of its tiles")
    if missing := [name for name in names if name not in found]:
        others = f", nor for {len(missing) - 1:,} more of its {len(names):,}" if missing[1:] else ""
        raise FileError(f"{results} has no result for the tile {missing[0]}{others}")
    for name in names:
        if len(found[name]) > 1:
            raise FileError(f"the tile {name} has several results: {' and '.join(found[name])}")
        if extension_of(found[name][0]) != extension_of(found[names[0]][0]):
            raise FileError(f"its results differ in format: {found[names[0]][0]} and {found[name][0]}")
    assert first.size and first.source_size
    origins, first_tile = [_origin(line) for line in tiles], _beside(manifest, first.output)
    source = TiledSource(first.source_size[::-1], first.size[::-1], origins, first_tile)
    return source, tuple(found[name][0] for name in names)


def _origin(line: Line) -> tuple[int, int]:
    assert line.offset
    return -int(line.offset[1]), -int(line.offset[0])


def _beside(manifest: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(manifest), path))


def _stem(name: str) -> str:
    return os.path.splitext(os.path.normpath(name))[0]
