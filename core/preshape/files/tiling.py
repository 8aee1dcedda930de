"""`tile`: decode each picture or array once, and encode its tiles on several threads."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from numpy.typing import NDArray

from preshape.errors import FileError, option
from preshape.files.arguments import checked_number, checked_quality, common_extension, optional_count
from preshape.io import picture
from preshape.io.content import Content, read, write
from preshape.machine import require_disk, require_memory
from preshape.ops.arguments import choice, switch
from preshape.ops.resizing import other_layout
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.plans.mirror import MODES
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
    layout: str = "hwc",
    orient: bool | None = None,
    quality: int | None = None,
    max_pixels: int | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Cut pictures or `.npy` arrays into files named STEM_X_Y.EXT, and write `manifest.jsonl` beside them.

    size, overlap, edge, layout: as for `preshape.tile`.
    pad_value: for `edge="constant"`. The default is the picture's no-data value, or 0.
    orient: with False, a picture is not turned upright by its EXIF tag.
    quality: from 1 to 100, for JPEG, WebP and AVIF.
    """
    grid = Grid.of(size, overlap, edge)
    refuse_unused(
        option("pad_value"),
        pad_value is not None and edge != "constant",
        f"without {option('edge', 'constant')}",
    )
    run = Run(inputs, output, FORMATS, options)
    jobs = run.find_jobs()
    if all(extension_of(job.input) == "npy" for job in jobs):
        refuse_unused(option("orient", orient), orient is not None, "without a picture to read")
        refuse_unused(option("max_pixels"), max_pixels is not None, "without a picture to read")
    operation = Tiling(
        grid,
        checked_number(pad_value, "pad_value"),
        choice(layout, "layout", ("hwc", "chw")),
        orient is None or switch(orient, "orient"),
        checked_quality(quality, common_extension(jobs)),
        optional_count(max_pixels, "max_pixels"),
    )
    return run.execute(operation)


@dataclass(frozen=True)
class Tiling(Operation):
    command = "tile"
    grid: Grid
    pad_value: float | None = None
    layout: str = "hwc"
    orient: bool = True
    quality: int | None = None
    max_pixels: int | None = field(default=None, compare=False)

    def __call__(self, task: Task) -> None:
        device = task.select_device()
        whole = read(task.input, orient=self.orient, max_pixels=self.max_pixels, warn=task.warn)
        if not isinstance(whole, picture.Picture):
            if other := other_layout(whole.shape, self.layout):
                task.warn(
                    f"the array has its channels at the other end, it seems; give {option('layout', other)}"
                )
            self._tile_array(task, whole, self.layout, self.pad_value, device)
            return
        source = whole.frames[0].size
        if any(frame.size != source for frame in whole.frames):
            raise FileError("its pages differ in size, so no one grid fits them")
        height, width = self.grid.tile_size(source)
        picture.require_pixels(
            height * width * len(whole.frames), self.max_pixels or picture.DEFAULT_MAX_PIXELS
        )
        pad_value: Any = whole.frames[0].no_data if self.pad_value is None else self.pad_value

        def tile_at(origin: _Origin) -> Content:
            offset = -origin[1], -origin[0]
            frames = (
                frame.placed(
                    cut(frame.pixels, self.grid, origin, pad_value or 0, "hwc", device), offset=offset
                )
                for frame in whole.frames
            )
            return replace(whole, frames=tuple(frames))

        if extension_of(task.output) == "npy":
            self._tile_array(task, picture.picture_to_array(whole, task.warn), "hwc", pad_value, device)
        else:
            self._write_tiles(task, source, sum(each.pixels.nbytes for each in whole.frames), tile_at)
        for line in task.lines if whole.turned else ():
            line["turned"] = True

    def _tile_array(self, task: Task, array: NDArray[Any], layout: str, pad_value: Any, device: str) -> None:
        def tile_at(origin: _Origin) -> Content:
            tile = cut(array, self.grid, origin, pad_value or 0, layout, device)
            return (
                channels_last(tile, layout) if extension_of(task.output) in picture.WRITE_EXTENSIONS else tile
            )

        self._write_tiles(task, size_of(array.shape, layout), array.nbytes, tile_at)

    def _write_tiles(
        self, task: Task, source: Size, nbytes: int, tile_at: Callable[[_Origin], Content]
    ) -> None:
        (stem, extension), (height, width) = os.path.splitext(task.output), self.grid.tile_size(source)
        tiles = [(f"{stem}_{left}_{top}{extension}", (top, left)) for top, left in self.grid.origins(source)]
        tile_bytes = nbytes // (source[0] * source[1]) * height * width
        require_memory(
            nbytes + 2 * tile_bytes * min(task.threads, len(tiles)), f"cutting tiles of {width}x{height}"
        )
        if extension_of(task.output) == "npy":
            require_disk(tile_bytes * len(tiles), task.output)

        def write_tile(tile: tuple[str, _Origin]) -> None:
            write(tile[0], tile_at(tile[1]), quality=self.quality, warn=task.warn)

        with map_on_threads(write_tile, tiles, task.threads) as written:
            for _ in written:
                pass
        for index, (path, (top, left)) in enumerate(tiles):
            overhangs = top + height > source[0] or left + width > source[1]
            border = self.grid.edge if overhangs and self.grid.edge in MODES else None
            transform = Transform(source, (height, width), (1, 1), (-left, -top))
            task.describe("tile", transform, output=path, index=index, border=border)
        task.result.tiles, task.result.source_size, task.result.size = (
            len(tiles),
            source[::-1],
            (width, height),
        )
