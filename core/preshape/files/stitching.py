"""`stitch`: put one source's results on its own pixels, reading them one after another."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, FileError, naming_errors, option
from preshape.files.arguments import checked_metadata, checked_number, checked_quality, common_extension
from preshape.files.manifests import require_rows
from preshape.files.stitch_jobs import Tiled, Whole, find_jobs
from preshape.io import picture
from preshape.io.array import open_arrays
from preshape.io.content import Content, read, write
from preshape.io.kinds import kind_of
from preshape.io.picture import Picture, sidecars_of
from preshape.ops.arguments import choice, optional_choice, switch
from preshape.ops.warp import METHODS, evident_layout
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.plans.layouts import LAYOUTS
from preshape.run import Formats, Operation, Report, Run, Task, command
from preshape.run.options import Destination, Inputs, RunOptions, optional_path, paths_of, refuse_unused
from preshape.tiles.blending import BLENDS
from preshape.tiles.layout import channels_last, size_of
from preshape.tiles.pictures import PictureStitcher, is_georeferenced
from preshape.tiles.results import ResultMover, as_labels
from preshape.tiles.stitching import Stitcher, whole_factor
from preshape.transform import Transform
from preshape.workers.feeder import CHUNKS_AHEAD
from preshape.workers.threads import map_on_threads

FORMATS = Formats(reads=(), writes={*picture.WRITE_EXTENSIONS, "npy"})
_TIFF = ("tif", "tiff")
_CHANNEL_AXES = {"hwc": -1, "chw": -3}
_LEAST_TILES_PER_THREAD = 4 * CHUNKS_AHEAD
"""So that no more than a quarter of the tiles are decoded ahead."""
_NUMPY_SECONDS_PER_VALUE = 1e-8


@command
def stitch(
    inputs: Inputs,
    output: Destination,
    *,
    blend: str = "center",
    method: str | None = None,
    argmax: bool = False,
    fill: float | None = None,
    layout: str | None = None,
    quality: int | None = None,
    metadata: str = "safe",
    accept_damaged: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Put a model's results, such as masks, logits or depth, on the pixels of their sources: a file for each.

    output, options: see `preshape.files`.
    inputs: the folder with a picture or an array for each of the manifest's outputs, under its relative path.
        For one output, or one stack, it may be the file itself.
    manifest: the one that `tile`, `resize`, `pad` or `prepare` wrote, by default `inputs/manifest.jsonl`.
    blend: where tiles overlap, as for `preshape.stitch`.
    method: "nearest" or "bilinear". The default is the first for integers, and the second for floats.
    argmax: write the index of the greatest channel, after resizing and blending.
    fill: the value for what a crop left out. The default is the result's no-data value, or 0.
    layout: "hwc" or "chw", for results that are arrays.
    quality: from 1 to 100, for JPEG, WebP and AVIF.
    metadata, accept_damaged: as for `resize`.

    Returns a `Report`.
    """
    if len(folders := paths_of(inputs)) != 1:
        raise ArgumentError(f"stitch takes one folder of results, not {len(folders)}")
    if (manifest := optional_path(options.pop("manifest", None), "manifest")) is None:
        manifest = os.path.join(folders[0], "manifest.jsonl")
        if not os.path.exists(manifest):
            raise ArgumentError(
                f"there is no {manifest}; give {option('manifest')} the one of the model's inputs"
            )
    for name in ("files_from", "scheduler"):
        refuse_unused(option(name), options.get(name), "on stitch")
    operation = Stitching(
        choice(blend, "blend", BLENDS),
        optional_choice(method, "method", METHODS),
        switch(argmax, "argmax"),
        checked_number(fill, "fill"),
        optional_choice(layout, "layout", LAYOUTS),
        metadata=checked_metadata(metadata),
        accept_damaged=switch(accept_damaged, "accept_damaged"),
    )
    run = Run([manifest], output, FORMATS, options)  # as one input, it lets the output name a file
    if run.options.output is None:
        raise ArgumentError(f"give {option('output')} a file or folder")
    find_jobs(run, manifest, folders[0])
    quality = checked_quality(quality, common_extension(run.jobs) if run.jobs else None)
    return run.execute(replace(operation, quality=quality))


@dataclass(frozen=True)
class Stitching(Operation):
    command = "stitch"
    blend: str = "center"
    method: str | None = None
    argmax: bool = False
    fill: float | None = None
    layout: str | None = None
    quality: int | None = None
    metadata: picture.MetadataPolicy = "safe"
    accept_damaged: bool = field(default=False, compare=False)

    def __call__(self, task: Task) -> None:
        source: Tiled | Whole = task.data
        with naming_errors(task.sources[0]):
            is_picture = kind_of(task.sources[0], ("picture", "array", "archive")) == "picture"
        # Labels have no part in a picture's palette or colours, so `argmax` takes its values alone.
        as_pictures, stitcher = is_picture and not self.argmax, None
        if isinstance(source, Whole):
            with naming_errors(task.sources[0]):
                whole, layout = self._move_whole(source, as_pictures, task)
        else:
            masks = _MaskCount(self.blend != "center" and self.method != "bilinear" and not self.argmax)
            join = self._join_pictures if as_pictures else self._join_arrays
            whole, layout, stitcher = join(source, task, masks)
            _check_blending(stitcher, masks, task)
        if extension_of(task.output) != "npy":
            if not isinstance(whole, Picture):
                is_batch = self.argmax and whole.ndim == 3
                whole = picture.array_to_picture(
                    whole[..., None] if is_batch else channels_last(whole, layout)
                )
            picture.require_labels_kept(task.output, whole, task.sources[0], self.quality)
            whole = _copy_georeferencing(whole, task, stitcher)
        task.wrote(*write(task.output, whole, quality=self.quality, metadata=self.metadata, warn=task.warn))

    def _move_whole(self, source: Whole, as_picture: bool, task: Task) -> tuple[Content, str]:
        path, back = task.sources[0], source.transform.inverse()
        if as_picture and source.row is None:
            result = self._read_picture(path, task)
            return self._mover(task, result.frames[0].pixels, back).picture(result, back), "hwc"
        array, layout = self._read_array(path, back.input_size, task, source.row)
        moved = self._mover(task, array, back).array(array, back, layout, self.argmax)
        return as_labels(moved, array.shape[_CHANNEL_AXES[layout]]) if self.argmax else moved, layout

    def _join_arrays(self, source: Tiled, task: Task, masks: "_MaskCount") -> tuple[Content, str, Stitcher]:
        # The nearest centre takes all of a pixel's channels from one tile, so the labels can be made early.
        is_early, stitcher, sizes = self.argmax and self.blend == "center", None, _Sizes(source.tile_size)
        for path in task.sources:
            with naming_errors(path):
                tile, layout = self._read_array(path, source.tile_size, task)
                if self.argmax and tile.ndim < 3:
                    raise FileError(f"has shape {tile.shape}, with no axis of classes for {option('argmax')}")
                masks.add(channels_last(tile, layout), path)
                classes = tile.shape[axis := _CHANNEL_AXES[layout]] if self.argmax else 0
                if stretch := sizes.stretch(size_of(tile.shape, layout)):
                    tile = self._mover(task, tile, stretch).array(tile, stretch, layout, is_early)
                elif is_early:
                    tile = tile.argmax(axis)
                stitcher = stitcher or _start(source, "chw" if is_early else layout, self.blend)
                stitcher.add(tile.astype(np.int32) if is_early else tile)
        assert stitcher
        whole = stitcher.finish()
        if self.argmax:
            whole = as_labels(whole if is_early else whole.argmax(axis), classes)
        return whole, layout, stitcher

    def _join_pictures(self, source: Tiled, task: Task, masks: "_MaskCount") -> tuple[Content, str, Stitcher]:
        def read_tile(path: str) -> Picture:
            with naming_errors(path):
                return self._read_picture(path, task)

        threads, sizes = (
            min(task.threads, len(task.sources) // _LEAST_TILES_PER_THREAD),
            _Sizes(source.tile_size),
        )
        stitcher = PictureStitcher(functools.partial(_start, source, "hwc"), self.blend, task.warn)
        while not stitcher.stitchers:  # again, whenever the mode widens
            with contextlib.ExitStack() as stack:
                tiles: Iterator[Picture] = map(read_tile, task.sources)
                if threads:
                    tiles = stack.enter_context(
                        map_on_threads(read_tile, task.sources, threads, ordered=True)
                    )
                for path, tile in zip(task.sources, tiles, strict=True):
                    with naming_errors(path):
                        masks.add(tile.frames[0].pixels, path)
                        if stretch := sizes.stretch(tile.frames[0].size):
                            tile = self._mover(task, tile.frames[0].pixels, stretch).picture(tile, stretch)
                        if not stitcher.add(tile):
                            break
        return stitcher.finish(), "hwc", stitcher.stitchers[0]

    def _read_array(
        self, path: str, covered: Size, task: Task, row: tuple[int, int] | None = None
    ) -> tuple[NDArray[Any], str]:
        """A result, and its layout."""
        if kind_of(path, ("picture", "array", "archive")) == "picture":
            if row:
                raise FileError("is a picture, and the results of a stack must be one .npy")
            return picture.picture_to_array(self._read_picture(path, task), task.warn), "hwc"
        with open_arrays(path, task.warn) as members:
            if len(members) != 1:
                raise FileError(f"holds {len(members)} arrays; save the result alone, as a .npy")
            if row:
                require_rows(members[0].shape[0] if members[0].shape else 0, row[1])
                if row[1] > 1 and extension_of(path) == "npz":
                    raise FileError("would be unpacked again for each row; save a stack's results as a .npy")
            stored = members[0].read()
            array = np.asarray(stored[row[0] : row[0] + 1])[0] if row else np.asarray(stored)
        return array, self.layout or _evident_layout(array.shape, covered, isinstance(task.data, Tiled))

    def _read_picture(self, path: str, task: Task) -> Picture:
        # A result's pixels lie as those of the model's input did, whatever tag was copied along.
        is_first = path == task.sources[0]  # whose metadata the output has
        sidecars = sidecars_of([path])[0] if is_first and extension_of(task.output) != "npy" else ()
        return picture.read_picture(
            path, orient=False, warn=task.warn, accept_damaged=self.accept_damaged, sidecars=sidecars
        )

    def _mover(self, task: Task, result: NDArray[Any], transform: Transform) -> ResultMover:
        channels = min(result.shape[-3:]) if result.ndim > 2 else 1  # near enough to choose a device
        device = task.select_device(_NUMPY_SECONDS_PER_VALUE * channels * math.prod(transform.output_size))
        return ResultMover(self.method, self.fill, device, task.warn)


class _Sizes:
    """Of one source's results, which must all have the size of the first."""

    def __init__(self, tile_size: Size) -> None:
        self._tile_size = tile_size
        self._first: Size | None = None

    def stretch(self, size: Size) -> Transform | None:
        """What brings a result to its tile's size, unless the two differ by a whole factor."""
        if size != (first := self._first or size):
            raise FileError(f"is {size[1]}x{size[0]}, and the first result is {first[1]}x{first[0]}")
        self._first = size
        return None if whole_factor(size, self._tile_size) else Transform(self._tile_size, self._tile_size)


class _MaskCount:
    """Whether a source's results are labels, going by most of those that are not of one value."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._lead, self._extremes = 0, set[int]()

    def add(self, pixels: NDArray[Any], path: str) -> None:
        if self._is_wanted and pixels.dtype.kind in "iu" and pixels.size:
            self._extremes |= (extremes := {int(pixels.min()), int(pixels.max())})
            if len(extremes) > 1:
                self._lead += 1 if picture.is_mask(pixels, path) else -1

    @property
    def may_gain_labels(self) -> bool:
        """No integer lies between 0 and 1, so their average is a vote."""
        return self._lead > 0 and max(self._extremes) - min(self._extremes) > 1


def _evident_layout(shape: tuple[int, ...], covered: Size, is_tile: bool) -> str:
    """Channels last, unless the shape fits the model's input only with them first."""
    if is_tile and whole_factor(size_of(shape, "hwc"), covered):
        return "hwc"
    is_first = is_tile and whole_factor(size_of(shape, "chw"), covered)
    return evident_layout(shape, covered, fits_first=bool(is_first))


def _start(source: Tiled, layout: str, blend: str) -> Stitcher:
    return Stitcher(source.origins, source.size, blend=blend, tile_size=source.tile_size, layout=layout)


def _check_blending(stitcher: Stitcher, masks: _MaskCount, task: Task) -> None:
    if not stitcher.is_aligned:
        task.warn(
            f"some tiles begin between the pixels of results {1 / stitcher.factor} times smaller, "
            "and were moved on to the next whole pixel"
        )
    if stitcher.has_averaged and masks.may_gain_labels:
        raise FileError(
            f"its results look like masks, and averaging would invent labels; {option('blend', 'center')} "
            f"keeps them, and {option('method', 'bilinear')} averages them as pictures"
        )


def _copy_georeferencing(whole: Picture, task: Task, stitcher: Stitcher | None) -> Picture:
    """Most programs save a result without it, so the first tile or the source is asked, if that is there."""
    source: Tiled | Whole = task.data
    if isinstance(source, Tiled):
        path, size, turned = source.first_tile, source.tile_size, False
    else:
        path, size, turned = task.input, source.transform.source_size, source.turned
    may_have_tags = extension_of(task.output) in _TIFF and extension_of(path) in _TIFF
    sidecars = sidecars_of([path])[0]
    if is_georeferenced(whole.frames[0]) or not ((may_have_tags or sidecars) and os.path.isfile(path)):
        return whole
    with naming_errors(path):
        # Its pixels were read once already, under whatever limits that needed, and are not used here.
        located = read(path, orient=turned, max_pixels=sys.maxsize, accept_damaged=True, sidecars=sidecars)
    frame = located.frames[0] if isinstance(located, Picture) else None
    if not (frame and is_georeferenced(frame) and frame.size == size):
        return whole
    if stitcher:
        scale = float(stitcher.factor)
        frame = frame.placed(whole.frames[0].pixels, (scale, scale), stitcher.first_origin[::-1])
    frames = tuple(each.located_as(frame) for each in whole.frames)
    return replace(whole, frames=frames, format="TIFF" if may_have_tags else whole.format)
