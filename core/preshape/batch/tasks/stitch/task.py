"""Stitch one source's results, reading them one after another."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.stitch.sources import TiledSource
from preshape.errors import FileError, PreshapeError, describe_error, option
from preshape.io import picture
from preshape.io.array import read_array, write_array
from preshape.io.kinds import kind_of
from preshape.paths import extension_of
from preshape.tiles.layout import channels_last
from preshape.tiles.pictures import PictureStitcher, georeferenced, is_georeferenced
from preshape.tiles.stitching import Stitcher
from preshape.workers.threads import AHEAD_PER_THREAD, map_on_threads

_TIFF = ("tif", "tiff")
_LEAST_TILES_PER_THREAD = 4 * AHEAD_PER_THREAD
"""So that no more than a quarter of the tiles are decoded ahead."""


@dataclass(frozen=True)
class StitchTask:
    sources: Mapping[str, TiledSource]
    blend: str
    layout: str
    quality: int | None
    threads: int

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        source = self.sources[job.input]
        with _naming(source.results[0]):
            kind = kind_of(source.results[0], ("picture", "array"))
        stitch = self._stitch_pictures if kind == "picture" else self._stitch_arrays
        whole, stitcher = stitch(source, outcome)
        if not stitcher.is_aligned:
            outcome.warn(
                f"some tiles begin between the pixels of results {1 / stitcher.factor} times smaller, "
                "and were moved on to the next whole pixel"
            )
        if stitcher.has_averaged and picture.looks_like_mask(np.array(stitcher.samples)):
            outcome.warn(
                f"the results look like masks, and averaging invents labels; use {option('blend', 'center')}"
            )

        if extension_of(job.output) == "npy":
            if isinstance(whole, picture.Picture):
                whole = picture.picture_to_array(whole, outcome.warn)
            write_array(job.output, whole)
            shape, dtype = whole.shape, whole.dtype
        else:
            if not isinstance(whole, picture.Picture):
                whole = picture.array_to_picture(channels_last(whole, self.layout))
            if extension_of(job.output) in _TIFF and not is_georeferenced(whole.frames[0]):
                whole = _on_the_map(whole, source, stitcher)
            frames = picture.write_picture(job.output, whole, quality=self.quality, warn=outcome.warn).frames
            shape, dtype = (len(frames),) * (len(frames) > 1) + frames[0].pixels.shape, frames[0].pixels.dtype
        outcome.details = {"shape": list(shape), "dtype": dtype.name}

    def is_up_to_date(self, job: Job) -> bool:
        try:
            newest = max(os.stat(path).st_mtime_ns for path in self.sources[job.input].results)
            return os.path.isfile(output := job.output or "") and os.stat(output).st_mtime_ns >= newest
        except OSError:
            return False

    def _stitch_arrays(
        self, source: TiledSource, outcome: Outcome
    ) -> tuple[NDArray[Any] | picture.Picture, Stitcher]:
        stitcher = _start(source, self.layout, self.blend)
        for path in source.results:
            with _naming(path):
                stitcher.add(read_array(path, outcome.warn))
        return stitcher.finish(), stitcher

    def _stitch_pictures(
        self, source: TiledSource, outcome: Outcome
    ) -> tuple[NDArray[Any] | picture.Picture, Stitcher]:
        def read(path: str) -> picture.Picture:
            with _naming(path):
                # A result's pixels lie as its tile's did, whatever tag was copied along.
                return picture.read_picture(path, orient=False, warn=outcome.warn)

        threads = min(self.threads, len(source.results) // _LEAST_TILES_PER_THREAD)
        stitcher = PictureStitcher(functools.partial(_start, source, "hwc"), self.blend, outcome.warn)
        while not stitcher.stitchers:  # again, whenever the mode widens
            with contextlib.ExitStack() as stack:
                tiles: Iterator[picture.Picture] = map(read, source.results)
                if threads:
                    tiles = stack.enter_context(map_on_threads(read, source.results, threads, ordered=True))
                for path, tile in zip(source.results, tiles, strict=True):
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
