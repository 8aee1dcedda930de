"""`stitch`."""

import itertools
import math
import reprlib
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, option, warn_caller
from preshape.machine import require_array
from preshape.ops.arguments import choice, numeric_array, whole_pair
from preshape.plans.geometry import Size
from preshape.plans.layouts import LAYOUTS
from preshape.tiles.blending import BLENDS, Blend, blend_for
from preshape.tiles.layout import row_axis, size_of, with_size


def stitch(
    tiles: Iterable[Any],
    origins: Any,
    size: Any,
    *,
    blend: str = "center",
    tile_size: Any = None,
    layout: str = "hwc",
) -> NDArray[Any]:
    """Put tiles, or a model's results for them, together.

    tiles: a batch, or any iterable of arrays of one shape. Each is used once and let go.
    origins: (tiles, 2), the (top, left) of each.
    size: the (height, width) of the whole. What lies outside it is cut off.
    blend: where tiles overlap, "center" takes each pixel from the tile with the nearest centre, the earlier
        on a tie, so it invents no label. "mean" averages them, and "hann" weighs each by a window that fades
        towards its edges; integers are rounded half to even. Where tiles agree, each gives that very value.
    tile_size: the size at which the picture was cut, for results that are larger or smaller by a whole
        factor. `origins` and `size` are then scaled too, rounding up.
    layout: "hwc" or "chw".

    Returns one array, of the tiles' dtype and channels. Raises `ValueError` for a bad argument, and for a
    pixel that no tile covers.

    >>> stitch([[[1, 2, 4]], [[6, 7, 8]]], [(0, 0), (0, 2)], (1, 5), blend="mean").tolist()
    [[1, 2, 5, 7, 8]]
    """
    stitcher = Stitcher(origins, size, blend=blend, tile_size=tile_size, layout=layout)
    for each in tiles:
        stitcher.add(each)
    if tile_size is None and stitcher.has_spare_tiles:
        message = (
            f"the tiles are larger than their origins need; if they were upscaled, give {option('tile_size')}"
        )
        warn_caller(message)
    return stitcher.finish()


class Stitcher:
    """`stitch`, for a caller that hands in one tile at a time. The first sets the shape and the dtype."""

    def __init__(self, origins: Any, size: Any, *, blend: str, tile_size: Any, layout: str) -> None:
        self._origins = _checked_origins(origins)
        self._size = whole_pair(size, "size", 1, "(height, width)")
        self._blend_name, self._layout = choice(blend, "blend", BLENDS), choice(layout, "layout", LAYOUTS)
        if isinstance(tile_size, int | np.integer):
            tile_size = tile_size, tile_size
        self._tile_size = (
            None if tile_size is None else whole_pair(tile_size, "tile_size", 1, "(height, width)")
        )
        self._count = 0
        self.factor = Fraction(1)
        """The results' size over the tiles'."""
        self.is_aligned = True
        """Whether every origin, once scaled, lies on a whole pixel."""

    def add(self, tile: Any, no_data: np.generic | None = None) -> None:
        """The first tile's `no_data` is a value that averages leave out."""
        array = np.asarray(numeric_array(tile, "a tile", load_backend("numpy")))
        if self._count == len(self._origins):
            raise ArgumentError(f"there are more tiles than the {self._count:,} origins")
        if not self._count:
            self._begin(array, no_data)
        elif (array.shape, array.dtype.name) != (self._shape, self._result.dtype.name):
            raise ArgumentError(
                f"tile {self._count} is {array.dtype.name} of shape {array.shape}, and tile 0 is "
                f"{self._result.dtype.name} of shape {self._shape}"
            )
        self._blend.add(self._as_nhwc(np.asarray(array, self._result.dtype)))
        self._count += 1

    def finish(self) -> NDArray[Any]:
        if self._count < len(self._origins):
            raise ArgumentError(f"there are {len(self._origins):,} origins, but {self._count:,} tiles")
        return self._result

    @property
    def first_origin(self) -> tuple[int, int]:
        """In the result's pixels."""
        top, left = (math.ceil(each * self.factor) for each in self._origins[0].tolist())
        return top, left

    @property
    def has_spare_tiles(self) -> bool:
        """Whether the last row or column but one already reaches the edge, which no grid's does."""
        if not self._count:
            return False
        starts = (np.unique(self._origins[:, axis]) for axis in (0, 1))
        axes = zip(starts, size_of(self._shape, self._layout), self._size, strict=True)
        return any(len(each) > 1 and each[-2] + side >= length for each, side, length in axes)

    @property
    def has_averaged(self) -> bool:
        """Whether unequal values were mixed."""
        return self._blend.has_averaged

    def _begin(self, first: NDArray[Any], no_data: np.generic | None) -> None:
        self._shape = first.shape
        if self._tile_size is not None:
            self.factor = _factor(first.shape, self._layout, self._tile_size)
        up, down = self.factor.as_integer_ratio()
        self.is_aligned = not (self._origins % down).any()
        height, width = (math.ceil(side * self.factor) for side in self._size)
        shape = with_size(first.shape, self._layout, (height, width))
        require_array(shape, first.itemsize)
        self._result = np.empty(shape, first.dtype)
        self._blend: Blend = blend_for(
            self._blend_name,
            self._as_nhwc(self._result),
            -(-self._origins * up // down),
            size_of(first.shape, self._layout),
            no_data,
        )

    def _as_nhwc(self, array: NDArray[Any]) -> NDArray[Any]:
        axis = row_axis(array.shape, self._layout)
        return array.reshape(math.prod(array.shape[:axis]), *array.shape[axis : axis + 2], -1)


def _checked_origins(origins: Any) -> NDArray[np.int64]:
    array = np.asarray(numeric_array(origins, "origins", load_backend("numpy"), "iuf"))
    if (
        array.shape[1:] != (2,)
        or not len(array)
        or not ((array == np.rint(array)) & (abs(array) < 2**40)).all()
    ):
        raise ArgumentError(
            f"origins must be pairs (top, left) of whole numbers, not {reprlib.repr(origins)}"
        )
    return array.astype(np.int64)


def whole_factor(size: Size, tile_size: Size) -> Fraction | None:
    """A result's size over its tile's, if that or its inverse is one whole number on both axes."""
    down, across = itertools.starmap(Fraction, zip(size, tile_size, strict=True))
    return down if down == across and 1 in down.as_integer_ratio() else None


def _factor(shape: tuple[int, ...], layout: str, tile_size: Size) -> Fraction:
    factors = {each: whole_factor(size_of(shape, each), tile_size) for each in LAYOUTS}
    if factor := factors[layout]:
        return factor
    hint = "".join(f"; it fits {option('layout', other)}" for other in LAYOUTS if factors[other])
    raise ArgumentError(
        f"a result of shape {shape} is not its tile, {tile_size[0]} high and {tile_size[1]} wide, "
        f"made larger or smaller by a whole factor{hint}"
    )
