"""`preshape tile` on one picture or array: decode it once, and encode its tiles on several threads."""

import contextlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from preshape.atomic import write_file
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.errors import FileError, option
from preshape.io import picture
from preshape.io.array import Blocks, open_array, read_array
from preshape.io.array.npy import encode
from preshape.io.kinds import kind_of
from preshape.io.manifest import Entry
from preshape.machine import require_disk, require_memory
from preshape.ops.resizing import other_layout
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.tiles.cutting import cut
from preshape.tiles.grid import Grid
from preshape.tiles.layout import channels_last, size_of
from preshape.workers.threads import map_on_threads

__all__ = ["FORMATS", "EarlierTiles", "Grid", "TileTask"]

FORMATS = Formats(
    reads={*picture.READ_EXTENSIONS, "npy"},
    writes={*picture.WRITE_EXTENSIONS, "npy"},
    secondary=picture.SUBSTITUTE_EXTENSIONS.keys(),
    substitutes=picture.SUBSTITUTE_EXTENSIONS,
    parts=r"_\d+_\d+",
    manifest="manifest.jsonl",
)

_Origin = tuple[int, int]


@dataclass(frozen=True)
class TileTask:
    grid: Grid
    pad_value: float | None
    layout: str
    device: str
    threads: int
    orient: bool
    quality: int | None
    max_pixels: int | None

    def __call__(self, job: Job, outcome: Outcome) -> None:
        outcome.device = self.device
        if kind_of(job.input, ("picture", "array")) == "picture":
            self._tile_picture(job, outcome)
            return
        array = read_array(job.input, outcome.warn)
        if other := other_layout(array.shape, self.layout):
            outcome.warn(
                f"the array has its channels at the other end, it seems; give {option('layout', other)}"
            )
        self._tile_array(job, array, self.layout, self.pad_value, outcome)

    def resume(self, job: Job, outcome: Outcome) -> None:
        source = self._size_of_file(job.input)
        entries, size = self._entries(job, source), self.grid.tile_size(source)
        # Tiles that are missing or old will be cut again, whatever their size.
        if min(os.stat(each.output).st_mtime_ns for each in entries) >= os.stat(job.input).st_mtime_ns:
            layout = self.layout if kind_of(job.input) == "array" else "hwc"
            for entry in entries:
                if (found := self._size_of_file(entry.output, layout)) != size:
                    raise FileError(
                        f"the existing tile {entry.output} is {found[1]}x{found[0]}, "
                        f"not {size[1]}x{size[0]}; run without {option('skip_existing')}"
                    )
        if outcome.entries is not None:
            outcome.entries += entries

    def _tile_array(
        self, job: Job, array: NDArray[Any], layout: str, pad_value: Any, outcome: Outcome
    ) -> None:
        def encode_tile(path: str, origin: _Origin) -> bytes:
            tile = self._cut(array, origin, pad_value, layout)
            if extension_of(path) in picture.WRITE_EXTENSIONS:
                return self._encode(path, picture.array_to_picture(channels_last(tile, layout)), outcome)
            encode(buffer := io.BytesIO(), Blocks.of(tile))
            return buffer.getvalue()

        source = size_of(array.shape, layout)
        self._write_tiles(job, source, array.nbytes, encode_tile, outcome)

    def _tile_picture(self, job: Job, outcome: Outcome) -> None:
        max_pixels = self.max_pixels or picture.DEFAULT_MAX_PIXELS
        whole = picture.read_picture(job.input, orient=self.orient, max_pixels=max_pixels, warn=outcome.warn)
        source = whole.frames[0].size
        if any(frame.size != source for frame in whole.frames):
            raise FileError("its pages differ in size, so no one grid fits them")
        height, width = self.grid.tile_size(source)
        picture.require_pixels(height * width * len(whole.frames), max_pixels)
        no_data = whole.frames[0].no_data
        pad_value = no_data if self.pad_value is None else self.pad_value
        if extension_of(job.output or "") == "npy":
            self._tile_array(job, picture.picture_to_array(whole, outcome.warn), "hwc", pad_value, outcome)
            return

        def encode_tile(path: str, origin: _Origin) -> bytes:
            frames = tuple(
                frame.placed(
                    self._cut(frame.pixels, origin, pad_value, "hwc"), offset=(-origin[1], -origin[0])
                )
                for frame in whole.frames
            )
            return self._encode(path, replace(whole, frames=frames), outcome)

        self._write_tiles(job, source, sum(each.pixels.nbytes for each in whole.frames), encode_tile, outcome)

    def _cut(self, array: NDArray[Any], origin: _Origin, pad_value: Any, layout: str) -> NDArray[Any]:
        return cut(array, self.grid, origin, pad_value or 0, layout, self.device)

    def _encode(self, path: str, tile: picture.Picture, outcome: Outcome) -> bytes:
        return picture.encode_picture(path, tile, quality=self.quality, warn=outcome.warn)[0]

    def _write_tiles(
        self,
        job: Job,
        source: Size,
        nbytes: int,
        encode_tile: Callable[[str, _Origin], bytes],
        outcome: Outcome,
    ) -> None:
        entries, (height, width) = self._entries(job, source), self.grid.tile_size(source)
        tiles = list(zip((each.output for each in entries), self.grid.origins(source), strict=True))
        tile_bytes = nbytes // (source[0] * source[1]) * height * width
        require_memory(
            nbytes + 2 * tile_bytes * min(self.threads, len(tiles)), f"cutting tiles of {width}x{height}"
        )
        if extension_of(tiles[0][0]) == "npy":
            require_disk(tile_bytes * len(tiles), tiles[0][0])
        with map_on_threads(lambda tile: (tile[0], encode_tile(*tile)), tiles, self.threads) as encoded:
            for path, data in encoded:
                write_file(path, data)
        outcome.details = {"tiles": len(tiles), "source_size": [*source[::-1]], "size": [width, height]}
        if outcome.entries is not None:
            outcome.entries += entries

    def _entries(self, job: Job, source: Size) -> list[Entry]:
        stem, extension = os.path.splitext(job.output or "")
        return [
            Entry(
                output=f"{stem}_{left}_{top}{extension}",
                index=index,
                source_size=source[::-1],
                size=self.grid.tile_size(source)[::-1],
                scale=(1, 1),
                offset=(-left, -top),
            )
            for index, (top, left) in enumerate(self.grid.origins(source))
        ]

    def _size_of_file(self, path: str, layout: str | None = None) -> Size:
        if kind_of(path, ("picture", "array")) == "picture":
            return picture.picture_size(path, orient=self.orient)
        with open_array(path) as array:
            return size_of(array.shape, layout or self.layout)


class EarlierTiles:
    """The tiles in the output before a run. Those of another grid would pass for part of the new one."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        self._has_others = False
        """Whether some are of sources that this run does not have."""

    def find(self, jobs: Sequence[Job]) -> None:
        for folder in {os.path.dirname(job.output or "") for job in jobs}:
            with contextlib.suppress(OSError):
                for name in os.listdir(folder):
                    match = re.fullmatch(rf"(.*){FORMATS.parts}\.\w+", name)
                    if match and extension_of(name) in FORMATS.writes:
                        self._names[os.path.join(folder, match[1])].add(name)
        self._has_others = bool(self._names.keys() - {os.path.splitext(job.output or "")[0] for job in jobs})

    def warn_of_leftovers(self, outcome: Outcome) -> None:
        earlier = self._names.pop(os.path.splitext(outcome.job.output or "")[0], set())
        has_others, self._has_others = self._has_others, False
        if has_others or (
            outcome.entries and earlier - {os.path.basename(each.output) for each in outcome.entries}
        ):
            outcome.warn(
                f"tiles of an earlier run are still in {option('output')}, "
                "though the manifest no longer lists them"
            )
