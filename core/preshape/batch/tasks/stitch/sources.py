"""From a manifest and a folder of results to a job for each source."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from preshape.batch.collisions import refuse_collisions
from preshape.batch.discovery import Batch, require_folder, walk
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.pipes import regular_files
from preshape.errors import ArgumentError, FileError, option
from preshape.io.kinds import KIND_OF_EXTENSION
from preshape.io.manifest import Line, read_manifest
from preshape.io.picture import SUBSTITUTE_EXTENSIONS, WRITE_EXTENSIONS
from preshape.paths import extension_of
from preshape.plans.geometry import Size

FORMATS = Formats(reads=(), writes={*WRITE_EXTENSIONS, "npy"})


class TiledSource(NamedTuple):
    size: Size
    tile_size: Size
    origins: list[tuple[int, int]]
    """Row by row."""
    results: list[str]
    """A path for each origin."""
    first_tile: str
    """Where the first origin's tile was written."""


def find_jobs(
    manifest: str, results: str, output: str, extension: str | None, *, is_file: bool
) -> tuple[Batch, dict[str, TiledSource]]:
    """The jobs, and their sources by `Job.input`. A source that lacks a result is among the unreadable.

    `output` is a folder, unless `is_file`. Without `extension`, an output has that of its results.
    """
    if not os.path.isdir(results):
        raise ArgumentError(f"{results} is not a folder; TILES must be the folder that holds the results")
    require_folder(os.path.dirname(output) if is_file else output)
    try:
        with regular_files(manifest) as (file,):
            lines = read_manifest(file)
    except FileError as error:
        raise ArgumentError(f"{manifest}: {error}") from error
    by_source = _by_source(lines, manifest)
    batch, sources = Batch(), {}
    found = _index(results, batch)
    if not any(_stem(line.output_name) in found for line in lines):
        raise ArgumentError(
            f"{results} holds no picture or .npy named as a tile is, such as {_stem(lines[0].output_name)}"
        )
    if is_file and len(by_source) > 1:
        raise ArgumentError(
            f"the manifest has {len(by_source):,} sources, so {option('output')} must be a folder"
        )
    for path, tiles in by_source.items():
        try:
            sources[path] = source = _tiled_source(tiles, manifest, results, found)
        except FileError as error:
            batch.unreadable.append(Outcome(Job(path, None), "failed", error=str(error)))
            continue
        ending = os.path.splitext(source.results[0])[1][1:]
        name = (
            f"{_stem(tiles[0].input_name)}.{extension or SUBSTITUTE_EXTENSIONS.get(ending.lower(), ending)}"
        )
        batch.jobs.append(Job(path, output if is_file else os.path.join(output, name), tiles[0].input_name))

    # The sources, their tiles and the results are all the user's data.
    kept = [manifest, *by_source, *(_beside(manifest, line.output) for line in lines)]
    kept += [path for line in lines for path in found.get(_stem(line.output_name), ())]
    refuse_collisions([*batch.jobs, *(Job(path, None) for path in kept)])
    return batch, sources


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


def _index(results: str, batch: Batch) -> dict[str, list[str]]:
    """The files that may be results, by their relative path without the extension."""
    found = defaultdict(list)
    for relative in walk(results, batch):
        if KIND_OF_EXTENSION.get(extension_of(relative)) in ("picture", "array", "archive"):
            found[_stem(relative)].append(os.path.join(results, relative))
    return found


def _tiled_source(
    tiles: list[Line], manifest: str, results: str, found: Mapping[str, list[str]]
) -> TiledSource:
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
    return TiledSource(
        first.source_size[::-1],
        first.size[::-1],
        [_origin(line) for line in tiles],
        [found[name][0] for name in names],
        _beside(manifest, first.output),
    )


def _origin(line: Line) -> tuple[int, int]:
    assert line.offset
    return -int(line.offset[1]), -int(line.offset[0])


def _beside(manifest: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(manifest), path))


def _stem(name: str) -> str:
    return os.path.splitext(os.path.normpath(name))[0]
