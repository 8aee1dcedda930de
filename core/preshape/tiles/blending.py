"""What becomes of pixels where tiles overlap. Arrays here are NHWC.

A blend needs more than the result itself: distances, or sums and weights. It keeps those only for the band of
rows that a later tile may still touch, which is one tile high when the tiles come row by row.
"""

import abc
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import convert
from preshape.errors import ArgumentError
from preshape.machine import require_memory
from preshape.plans.geometry import Size

BLENDS = ("center", "mean", "hann")

_Window = tuple[slice, slice, slice]
"""All of a batch, some rows and some columns."""


class Blend(abc.ABC):
    """Fills `result` from tiles of `tile_size`, which are added in the order of `origins`."""

    has_averaged = False

    def __init__(self, result: NDArray[Any], origins: NDArray[np.int64], tile_size: Size) -> None:
        size = result.shape[1:3]
        starts, stops = np.maximum(origins, 0), np.minimum(origins + tile_size, size)
        if (outside := (starts >= stops).any(axis=1)).any():
            origin = tuple(origins[outside][0].tolist())
            raise ArgumentError(f"the tile at {origin} lies outside a result of size {size}")
        open_from = np.minimum.accumulate(starts[::-1, 0])[::-1]
        if open_from[0]:
            raise _uncovered(0, 0)
        self._result = result
        self._places = zip(origins, starts, stops, [*open_from[1:].tolist(), size[0]], strict=True)
        self._band_top = 0
        self._band_height = int((np.maximum.accumulate(stops[:, 0]) - open_from).max())
        self._bands: list[tuple[NDArray[Any], Any]] = []
        self._covered = self._new_band(result[:1, ..., :1], bool, False)

    def add(self, tile: NDArray[Any]) -> None:
        origin, start, stop, open_from = next(self._places)
        in_tile, in_result, in_band = (
            _window(start - corner, stop - corner) for corner in (origin, 0, (self._band_top, 0))
        )
        self._mix(tile[in_tile], in_tile, self._result[in_result], in_band)
        self._covered[in_band] = True
        if open_from > self._band_top:
            self._close(open_from - self._band_top)

    def _new_band(self, like: NDArray[Any], dtype: Any, blank: Any) -> NDArray[Any]:
        """It has the batch and the channels of `like`."""
        shape = (len(like), self._band_height, self._result.shape[2], like.shape[3])
        require_memory(self._result.nbytes + math.prod(shape) * np.dtype(dtype).itemsize, "blending")
        self._bands.append((np.full(shape, blank, dtype), blank))
        return self._bands[-1][0]

    def _close(self, rows: int) -> None:
        """Finish the band's first rows, and move it down past them."""
        if not (covered := self._covered[0, :rows, :, 0]).all():
            row, column = np.unravel_index(covered.argmin(), covered.shape)
            raise _uncovered(self._band_top + int(row), int(column))
        if rows > self._band_height:
            raise _uncovered(self._band_top + self._band_height, 0)
        self._settle(self._result[:, self._band_top : self._band_top + rows])
        kept = self._band_height - rows
        for band, blank in self._bands:
            band[:, :kept], band[:, kept:] = band[:, rows:], blank
        self._band_top += rows

    @abc.abstractmethod
    def _mix(self, part: NDArray[Any], in_tile: _Window, target: NDArray[Any], in_band: _Window) -> None:
        """Take the `part` of a tile that lies on `target`."""

    @abc.abstractmethod
    def _settle(self, finished: NDArray[Any]) -> None:
        """Give the result's rows at the top of the band their last values."""


class _Nearest(Blend):
    def __init__(self, result: NDArray[Any], origins: NDArray[np.int64], tile_size: Size) -> None:
        super().__init__(result, origins, tile_size)
        dtype = np.min_scalar_type(tile_size[0] ** 2 + tile_size[1] ** 2)
        down, across = ((np.arange(1 - side, side, 2) ** 2).astype(dtype) for side in tile_size)
        self._distances = (down[:, None] + across)[None, :, :, None]  # squared, in half pixels
        self._nearest = self._new_band(self._distances, dtype, np.iinfo(dtype).max)

    def _mix(self, part: NDArray[Any], in_tile: _Window, target: NDArray[Any], in_band: _Window) -> None:
        distances, nearest = self._distances[in_tile], self._nearest[in_band]
        # A pixel as one element lets NumPy copy whole runs of them.
        pixel = np.dtype((np.void, target.shape[3] * target.itemsize))
        np.copyto(target.view(pixel), np.ascontiguousarray(part).view(pixel), where=distances < nearest)
        np.minimum(nearest, distances, out=nearest)

    def _settle(self, finished: NDArray[Any]) -> None:
        """They have them already."""


class _Average(Blend):
    """The result holds the latest tile's value, which stays if all agree: a rounded average might not."""

    def __init__(
        self,
        result: NDArray[Any],
        origins: NDArray[np.int64],
        tile_size: Size,
        weights: NDArray[np.float64],
        no_data: np.generic | None,
    ) -> None:
        super().__init__(result, origins, tile_size)
        channels = result.shape[3]  # NumPy is slow to broadcast over a few
        self._weights = weights[None, :, :, None].repeat(channels if channels < 16 else 1, 3)
        self._no_data = no_data
        self._totals = self._new_band(self._weights if no_data is None else result, np.float64, 0)
        self._sums = self._new_band(result, np.promote_types(result.dtype, np.float64), 0)
        self._differs = self._new_band(result, bool, False)

    def _mix(self, part: NDArray[Any], in_tile: _Window, target: NDArray[Any], in_band: _Window) -> None:
        weights, values, has_value = self._weights[in_tile], part, self._totals[in_band] > 0
        if self._no_data is not None:
            missing = np.isnan(part) if np.isnan(self._no_data) else part == self._no_data
            weights, values = weights * ~missing, np.where(missing, 0, part)
            part = np.where(missing & has_value, target, part)
        with np.errstate(all="ignore"):
            self._differs[in_band] |= (part != target) & has_value
            self._sums[in_band] += values * weights
        self._totals[in_band] += weights
        target[...] = part

    def _settle(self, finished: NDArray[Any]) -> None:
        for row in np.flatnonzero(self._differs[:, : finished.shape[1]].any(axis=(0, 2, 3))):
            self.has_averaged = True
            with np.errstate(all="ignore"):
                average = self._sums[:, row] / self._totals[:, row]
            values = average > 0.5 if finished.dtype == bool else convert(average, finished.dtype)
            np.copyto(finished[:, row], values, where=self._differs[:, row])


def blend_for(
    name: str, result: NDArray[Any], origins: NDArray[np.int64], tile_size: Size, no_data: np.generic | None
) -> Blend:
    """An average leaves out the values that are `no_data`, unless there are no others."""
    if name == "center":
        return _Nearest(result, origins, tile_size)
    # Sampled at the pixels' centres, the Hann window is nowhere zero.
    down, across = (
        np.sin((np.arange(side) + 0.5) * np.pi / side) ** 2 if name == "hann" else np.ones(side)
        for side in tile_size
    )
    return _Average(result, origins, tile_size, np.outer(down, across), no_data)


def _window(start: NDArray[np.int64], stop: NDArray[np.int64]) -> _Window:
    return slice(None), slice(start[0], stop[0]), slice(start[1], stop[1])


def _uncovered(row: int, column: int) -> ArgumentError:
    return ArgumentError(f"no tile covers the pixel at row {row}, column {column}")
