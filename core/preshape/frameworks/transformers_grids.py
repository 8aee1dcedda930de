"""How transformers' multi-crop processors choose a grid. Their float roundings are part of it."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from preshape.frameworks.transformers import ratio_inside, within_pixels
from preshape.plans.geometry import Size, round_up

Grid = tuple[int, int]
"""Rows and columns."""


class GridLimits(NamedTuple):
    """The settings of a `MultiCrop` step that a rule may use."""

    size: Size
    counts: tuple[int, int]
    sizes: tuple[Size, ...]
    thumbnail: Size | None
    pixels: tuple[int, int]
    multiple_of: int
    min_size: int
    threshold: float


class Sheet(NamedTuple):
    """A resized copy of the picture, on black if it is smaller than `size`, to be cut into `crop`s."""

    resized: Size
    size: Size
    crop: Size
    anchor: str = "center"
    from_previous: bool = False
    """Whether it is resized from the sheet before it, and not from the picture."""

    @property
    def grid(self) -> Grid:
        return -(-self.size[0] // self.crop[0]), -(-self.size[1] // self.crop[1])


class Cropping(NamedTuple):
    sheets: tuple[Sheet, ...]
    grid: Grid
    """As the processor reports it."""
    image_size: Size | None = None
    """What the processor reports as the picture's size, if not the source's."""


class GridRule(NamedTuple):
    choose: Callable[[Size, GridLimits], Cropping]
    needs: tuple[str, ...]
    """The settings that must be given."""


@functools.lru_cache(16)
def possible_grids(fewest: int, most: int) -> tuple[tuple[int, int], ...]:
    """By their first side, and then their second."""
    pairs = ((one, other) for one in range(1, most + 1) for other in range(1, most // one + 1))
    return tuple(pair for pair in pairs if math.prod(pair) >= fewest)


def _whole(size: Size, from_previous: bool = False) -> Sheet:
    return Sheet(size, size, size, from_previous=from_previous)


def _covered(grid: Grid, tile: Size) -> Size:
    return grid[0] * tile[0], grid[1] * tile[1]


def _stretched(grid: Grid, tile: Size, thumbnail: Size | None, from_grid: bool = False) -> Cropping:
    """The picture fills the grid. A thumbnail follows, unless there is only one tile."""
    sheet = Sheet(_covered(grid, tile), _covered(grid, tile), tile)
    return Cropping((sheet, _whole(thumbnail, from_grid)) if thumbnail and grid != (1, 1) else (sheet,), grid)


def _inside(source: Size, size: Size, rounded: Callable[[float], int]) -> Size:
    down, across = size[0] / source[0], size[1] / source[1]
    if across < down:
        return min(rounded(source[0] * across) or 1, size[0]), size[1]
    return size[0], min(rounded(source[1] * down) or 1, size[1])


def _least_scaled(source: Size, grids: list[Grid], side: int) -> Grid:
    """The first grid that enlarges least; or, if none holds the picture, that shrinks least."""
    scales = [ratio_inside(source, _covered(grid, (side, side))) for grid in grids]
    return grids[scales.index(min((scale for scale in scales if scale >= 1), default=max(scales)))]


def _nearest_aspect(source: Size, tile: Size, columns_and_rows: list[tuple[int, int]]) -> Grid:
    """Of equally near grids, a larger one wins if the picture has over half its pixels."""
    best, least = (1, 1), math.inf
    for columns, rows in sorted(columns_and_rows, key=math.prod):
        distance = abs(source[1] / source[0] - columns / rows)
        is_half_full = 2 * math.prod(source) > math.prod(tile) * columns * rows
        if distance < least or (distance == least and is_half_full):
            best, least = (rows, columns), distance
    return best


def _llava_next(source: Size, limits: GridLimits) -> Cropping:
    """The size that keeps the most of the picture's pixels, and then has the least border."""

    def merit(size: Size) -> tuple[int, int]:
        scale = ratio_inside(source, size)
        kept = min(int(source[0] * scale) * int(source[1] * scale), math.prod(source))
        return kept, kept - math.prod(size)

    size = max(limits.sizes, key=merit)
    sheet = Sheet(_inside(source, size, math.ceil), size, limits.size)
    return Cropping((_whole(limits.thumbnail), sheet) if limits.thumbnail else (sheet,), sheet.grid)


def _idefics3(source: Size, limits: GridLimits) -> Cropping:
    """The long side grows to whole tiles, and the short side follows it and then does the same."""
    (height, width), aspect = round_up(source, limits.size[0]), source[1] / source[0]
    size = (int(width / aspect), width) if source[1] >= source[0] else (height, int(height * aspect))
    rows, columns = (max(1, -(-side // limits.size[0])) for side in size)
    cropping = _stretched((rows, columns), limits.size, limits.thumbnail, from_grid=True)
    return cropping._replace(grid=(0, 0)) if rows == columns == 1 else cropping


def _got_ocr2(source: Size, limits: GridLimits) -> Cropping:
    grid = _nearest_aspect(source, limits.size, list(possible_grids(*limits.counts)))
    return _stretched(grid, limits.size, limits.thumbnail)


def _cohere2_vision(source: Size, limits: GridLimits) -> Cropping:
    grids = [(rows, columns) for columns, rows in sorted(possible_grids(*limits.counts), key=math.prod)]
    return _stretched(_least_scaled(source, grids, limits.size[0]), limits.size, limits.thumbnail)


def _mllama(source: Size, limits: GridLimits) -> Cropping:
    """A picture is enlarged only up to one tile, and there is no thumbnail."""
    side = limits.size[0]
    grid = _least_scaled(source, sorted(possible_grids(*limits.counts), key=math.prod), side)
    size = _covered(grid, limits.size)
    room = min(max(source[0], side), size[0]), min(max(source[1], side), size[1])
    return Cropping((Sheet(_inside(source, room, math.floor), size, limits.size, "top-left"),), grid)


def _lfm2_vl(source: Size, limits: GridLimits) -> Cropping:
    """A picture of up to `threshold` times the most `pixels` stays whole. Its thumbnail keeps its aspect."""
    unit, (fewest, most) = limits.multiple_of, limits.counts
    thumbnail = within_pixels(source, unit, limits.pixels, least=1)
    area = math.prod(max(limits.min_size, round(side / unit) * unit) for side in source)
    if most == 1 or area <= limits.pixels[1] * limits.threshold:
        return Cropping((_whole(thumbnail),), (1, 1), thumbnail)
    # The processor keeps its grids in a set, whose order settles ties. This one is filled in the same order.
    grids = set(sorted(possible_grids(fewest, most), key=lambda grid: max(*grid, fewest)))  # noqa: C414
    grid = _nearest_aspect(source, limits.size, list(grids))
    return _stretched(grid, limits.size, limits.thumbnail and thumbnail)._replace(image_size=thumbnail)


def _gemma3(source: Size, limits: GridLimits) -> Cropping:
    """Pan and scan: the picture, and then parts along it if it is long enough. Nothing is resized."""
    short, long = sorted(source)
    count = min(long // limits.min_size, math.floor(long / short + 0.5))
    count = min(max(count, limits.counts[0]), limits.counts[1])
    part = math.ceil(long / count)
    if long / short < limits.threshold or min(short, part) < limits.min_size:
        return Cropping((_whole(source),), (1, 1))
    sheet = Sheet(source, source, (short, part) if source[1] >= source[0] else (part, short))
    return Cropping((_whole(source), sheet), sheet.grid)


GRID_RULES = {
    "single": GridRule(lambda _, limits: Cropping((_whole(limits.size),), (0, 0)), ("size",)),
    "llava_next": GridRule(_llava_next, ("size", "sizes")),
    "idefics3": GridRule(_idefics3, ("size",)),
    "got_ocr2": GridRule(_got_ocr2, ("size", "counts")),
    "cohere2_vision": GridRule(_cohere2_vision, ("size", "counts")),
    "mllama": GridRule(_mllama, ("size", "counts")),
    "lfm2_vl": GridRule(_lfm2_vl, ("size", "counts", "pixels", "multiple_of", "min_size", "threshold")),
    "gemma3": GridRule(_gemma3, ("counts", "min_size", "threshold")),
}
