"""`tile`: decode each picture or array once, and encode its tiles on several threads."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from numpy.typing import NDArray

from preshape.errors import FileError, option
from preshape.files.arguments import (
    add_sidecars,
    checked_metadata,
    checked_number,
    checked_quality,
    common_extension,
    refuse_without_pictures,
)
from preshape.files.datasets import DatasetOptions, picture_run
from preshape.io import picture
from preshape.io.content import Content, read, write
from preshape.machine import require_disk, require_memory
from preshape.ops.arguments import optional_choice, optional_count, optional_switch, switch
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.plans.layouts import LAYOUTS, layout_of
from preshape.plans.mirror import MODES
from preshape.run import Formats, Operation, Report, Task, command
from preshape.run.options import Destination, Inputs, refuse_unused
from preshape.tiles.cutting import cut
from preshape.tiles.grid import Grid
from preshape.tiles.layout import channels_last, size_of
from preshape.transform import Transform
from preshape.workers.threads import map_on_threads

FORMATS = Formats(
    reads={*picture.READ_EXTENSIONS, "npy"},
    writes={*picture.WRITE_EXTENSIONS, "npy"},
    secondary=picture.SUBSTITUTE_EXTENSIONS.keys(),
    substitutes=picture.SUBSTITUTE_EXTENSIONS,
    parts=r"_\d+_\d+",
    manifest="manifest.jsonl",
)

_Origin = tuple[int, int]


@command
def tile(
    inputs: Inputs,
    output: Destination,
    size: int | tuple[int, int],
    *,
    overlap: float | tuple[float, float] = 0,
    edge: str = "shift",
    pad_value: float | None = None,
    layout: str | None = None,
    orient: bool | None = None,
    quality: int | None = None,
    metadata: str = "safe",
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    drop_empty: bool = False,
    **options: Unpack[DatasetOptions],
) -> Report:
    """Cut pictures or `.npy` arrays into files named STEM_X_Y.EXT, and write `manifest.jsonl` beside them.

    inputs, output, options: see `preshape.files`.
    size, overlap, edge, layout: as for `preshape.tile`.
    pad_value: for `edge="constant"`. The default is the picture's no-data value, or 0.
    orient: with False, a picture is not turned upright by its EXIF tag.
    quality, metadata, max_pixels, accept_damaged: as for `resize`.
    drop_empty: in a dataset, leave out the tiles that show no label, and nothing of their mask.

    Returns a `Report`.
    """
    grid = Grid.of(size, overlap, edge)
    refuse_unused(
        option("pad_value"),
        pad_value is not None and edge != "constant",
        f"without {option('edge', 'constant')}",
    )
    run = picture_run(inputs, output, FORMATS, options, metadata, max_pixels, accept_damaged, drop_empty)
    jobs = run.find_jobs()
    if all(extension_of(job.input) == "npy" for job in jobs):
        refuse_without_pictures(orient, max_pixels)
    operation = Tiling(
        grid,
        checked_number(pad_value, "pad_value"),
        optional_choice(layout, "layout", LAYOUTS),
        optional_switch(orient, "orient"),
        checked_quality(quality, common_extension(jobs)),
        optional_count(max_pixels, "max_pixels"),
        checked_metadata(metadata),
        switch(accept_damaged, "accept_damaged"),
    )
    add_sidecars(run)
    return run.execute(operation)


@dataclass(frozen=True)
class Tiling(Operation):
    command = "tile"
    grid: Grid
    pad_value: float | None = None
    layout: str | None = None
    orient: bool | None = None
    quality: int | None = None
    max_pixels: int | None = field(default=None, compare=False)
    metadata: picture.MetadataPolicy = "safe"
    accept_damaged: bool = field(default=False, compare=False)

    def __call__(self, task: Task) -> None:
        device = task.select_device()
        whole = read(
            task.input,
            orient=self.orient is not False,
            max_pixels=self.max_pixels,
            accept_damaged=self.accept_damaged,
            sidecars=task.sidecars,
            warn=task.warn,
        )
        if not isinstance(whole, picture.Picture):
            layout = layout_of(whole.shape, self.layout)
            picture.require_labels_kept(task.output, channels_last(whole, layout), task.input, self.quality)
            self._tile_array(task, whole, layout, self.pad_value, device)
            return
        picture.require_labels_kept(task.output, whole, task.input, self.quality)
        if whole.turned and self.orient is None:
            task.warn(picture.TURNED)
        source = whole.frames[0].size
        if any(frame.size != source for frame in whole.frames):
            raise FileError("its pages differ in size, so no one grid fits them")
        height, width = self.grid.tile_size(source)
        picture.require_pixels(
            height * width * len(whole.frames), self.max_pixels or picture.DEFAULT_MAX_PIXELS
        )
        pad_value: Any = whole.frames[0].no_data if self.pad_value is None else self.pad_value

        def cut_frame(frame: picture.Frame, origin: _Origin) -> picture.Frame:
            pixels = cut(frame.pixels, self.grid, origin, pad_value or 0, "hwc", device)
            valid = None if frame.valid is None else cut(frame.valid, self.grid, origin, False)
            return frame.placed(pixels, offset=(-origin[1], -origin[0]), valid=valid)

        def tile_at(origin: _Origin) -> Content:
            return replace(whole, frames=tuple(cut_frame(frame, origin) for frame in whole.frames))

        if extension_of(task.output) == "npy":
            self._tile_array(
                task, picture.picture_to_array(whole, task.warn), "hwc", pad_value, device, whole.turned
            )
        else:
            self._write_tiles(
                task, source, sum(each.pixels.nbytes for each in whole.frames), tile_at, whole.turned
            )

    def _tile_array(
        self, task: Task, array: NDArray[Any], layout: str, pad_value: Any, device: str, turned: bool = False
    ) -> None:
        def tile_at(origin: _Origin) -> Content:
            tile = cut(array, self.grid, origin, pad_value or 0, layout, device)
            return (
                channels_last(tile, layout) if extension_of(task.output) in picture.WRITE_EXTENSIONS else tile
            )

        self._write_tiles(task, size_of(array.shape, layout), array.nbytes, tile_at, turned)

    def _write_tiles(
        self, task: Task, source: Size, nbytes: int, tile_at: Callable[[_Origin], Content], turned: bool
    ) -> None:
        (stem, extension), (height, width) = os.path.splitext(task.output), self.grid.tile_size(source)
        tiles = [(f"{stem}_{left}_{top}{extension}", (top, left)) for top, left in self.grid.origins(source)]
        for index, (path, (top, left)) in enumerate(tiles):
            overhangs = top + height > source[0] or left + width > source[1]
            border = self.grid.edge if overhangs and self.grid.edge in MODES else None
            transform = Transform(source, (height, width), (1, 1), (-left, -top))
            task.describe("tile", transform, output=path, index=index, border=border, turned=turned or None)
        if task.wanted:
            is_wanted = task.wanted(task.lines)
            tiles, task.lines = (
                [*itertools.compress(tiles, is_wanted)],
                [*itertools.compress(task.lines, is_wanted)],
            )
        tile_bytes = nbytes // (source[0] * source[1]) * height * width
        require_memory(
            nbytes + 2 * tile_bytes * min(task.threads, len(tiles)), f"cutting tiles of {width}x{height}"
        )
        if extension_of(task.output) == "npy":
            require_disk(tile_bytes * len(tiles), task.output)

        def write_tile(tile: tuple[str, _Origin]) -> None:
            write(tile[0], tile_at(tile[1]), quality=self.quality, metadata=self.metadata, warn=task.warn)

        with map_on_threads(write_tile, tiles, task.threads) as written:
            for _ in written:
                pass
        task.result.tiles, task.result.source_size, task.result.size = (
            len(tiles),
            source[::-1],
            (width, height),
        )
