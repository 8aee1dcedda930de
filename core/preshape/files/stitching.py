"""`stitch`: join one source's results, reading them one after another."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, FileError, PreshapeError, describe_error, option
from preshape.files.arguments import checked_quality, common_extension
from preshape.files.tiled_sources import TiledSource, find_jobs
from preshape.io import picture
from preshape.io.array import read_array
from preshape.io.content import write
from preshape.io.kinds import kind_of
from preshape.ops.arguments import choice
from preshape.paths import extension_of
from preshape.run import (
    Destination,
    Formats,
    Inputs,
    Operation,
    Report,
    Run,
    RunOptions,
    Task,
    command,
    refuse_unused,
)
from preshape.run.options import path_of, paths_of
from preshape.tiles.blending import BLENDS
from preshape.tiles.layout import channels_last
from preshape.tiles.pictures import PictureStitcher, georeferenced, is_georeferenced
from preshape.tiles.stitching import Stitcher
from preshape.workers.feeder import CHUNKS_AHEAD
from preshape.workers.threads import map_on_threads

FORMATS = Formats(reads=(), writes={*picture.WRITE_EXTENSIONS, "npy"})
_TIFF = ("tif", "tiff")
_LEAST_TILES_PER_THREAD = 4 * CHUNKS_AHEAD
"""So that no more than a quarter of the tiles are decoded ahead."""


@command
def stitch(
    inputs: Inputs,
    output: Destination,
    *,
    blend: str = "center",
    layout: str = "hwc",
    quality: int | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Join the results for tiles into a file for each source. See `preshape.stitch` for `blend`.

    inputs: the folder with a picture or a `.npy` for each tile, under the tile's relative path.
    manifest: the one that `tile` wrote. It is needed, and only read.
    layout: "hwc" or "chw", for `.npy` results.
    quality: from 1 to 100, for JPEG, WebP and AVIF.
    """
    manifest = path_of(options.pop("manifest", None), "manifest")
    for name in ("files_from", "scheduler"):
        refuse_unused(option(name), options.get(name), "on stitch")
    folders = paths_of(inputs)
    if len(folders) != 1:
        raise ArgumentError(f"stitch takes one folder of results, not {len(folders)}")
    run = Run([manifest], output, FORMATS, options)  # as one input, it lets the output name a file
    if run.options.output is None:
        raise ArgumentError(f"give {option('output')} a file or folder")
    find_jobs(run, manifest, folders[0])
    quality = checked_quality(quality, common_extension(run.jobs) if run.jobs else None)
    return run.execute(
        Stitching(choice(blend, "blend", BLENDS), choice(layout, "layout", ("hwc", "chw")), quality)
    )


@dataclass(frozen=True)
class Stitching(Operation):
    command = "stitch"
    blend: str = "center"
    layout: str = "hwc"
    quality: int | None = None

    def __call__(self, task: Task) -> None:
        source: TiledSource = task.data
        with _naming(task.sources[0]):
            kind = kind_of(task.sources[0], ("picture", "array"))
        whole, stitcher = (self._stitch_pictures if kind == "picture" else self._stitch_arrays)(source, task)
        if not stitcher.is_aligned:
            task.warn(
                f"some tiles begin between the pixels of results {1 / stitcher.factor} times smaller, "
                "and were moved on to the next whole pixel"
            )
        if stitcher.has_averaged and picture.looks_like_mask(np.array(stitcher.samples)):
            task.warn(
                f"the results look like masks, and averaging invents labels; use {option('blend', 'center')}"
            )

        if extension_of(task.output) == "npy":
            task.wrote(*write(task.output, whole, warn=task.warn))
            return
        if not isinstance(whole, picture.Picture):
            whole = picture.array_to_picture(channels_last(whole, self.layout))
        if extension_of(task.output) in _TIFF and not is_georeferenced(whole.frames[0]):
            whole = _on_the_map(whole, source, stitcher)
        first, *others = picture.write_picture(
            task.output, whole, quality=self.quality, warn=task.warn
        ).frames
        task.wrote((len(others) + 1,) * bool(others) + first.pixels.shape, first.pixels.dtype)

    def _stitch_arrays(
        self, source: TiledSource, task: Task
    ) -> tuple[NDArray[Any] | picture.Picture, Stitcher]:
        stitcher = _start(source, self.layout, self.blend)
        for path in task.sources:
            with _naming(path):
                stitcher.add(read_array(path, task.warn))
        return stitcher.finish(), stitcher

    def _stitch_pictures(
        self, source: TiledSource, task: Task
    ) -> tuple[NDArray[Any] | picture.Picture, Stitcher]:
        def read(path: str) -> picture.Picture:
            with _naming(path):
                # A result's pixels lie as its tile's did, whatever tag was copied along.
                return picture.read_picture(path, orient=False, warn=task.warn)

        threads = min(task.threads, len(task.sources) // _LEAST_TILES_PER_THREAD)
        stitcher = PictureStitcher(functools.partial(_start, source, "hwc"), self.blend, task.warn)
        while not stitcher.stitchers:  # again, whenever the mode widens
            with contextlib.ExitStack() as stack:
                tiles: Iterator[picture.Picture] = map(read, task.sources)
                if threads:
                    tiles = stack.enter_context(map_on_threads(read, task.sources, threads, ordered=True))
                for path, tile in zip(task.sources, tiles, strict=True):
                    with _naming(path):
                        if not stitcher.add(tile):
                            break
        return stitcher.finish(), stitcher.stitchers[0]


def _start(source: TiledSource, layout: str, blend: str) -> Stitcher:
    return Stitcher(source.origins, source.size, blend=blend, tile_size=source.tile_size, layout=layout)


def _on_the_map(whole: picture.Picture, source: TiledSource, stitcher: Stitcher) -> picture.Picture:
    """Most programs save a result without its tile's georeferencing, so the tile is asked, if it is there."""
    if extension_of(source.first_tile) in _TIFF and os.path.isfile(source.first_tile):
        with _naming(source.first_tile):
            tile = picture.read_picture(source.first_tile, orient=False).frames[0]
        if is_georeferenced(tile) and tile.size == source.tile_size:
            return georeferenced(whole, tile, stitcher)
    return whole


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """The job is known by its source, so an error must say which result is at fault."""
    try:
        yield
    except (PreshapeError, OSError) as error:
        raise FileError(f"{path}: {describe_error(error, path)}") from error
