"""How a result lies on its source."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from preshape.errors import ArgumentError
from preshape.plans.geometry import Size


@dataclass(frozen=True)
class Transform:
    """Moves a point of the source to `point * scale + offset` in the result, in float64 and with no clipping.

    Sizes are (height, width); `scale` and `offset` are (x, y), like the points.

    >>> halved = Transform((100, 200), (64, 100), (0.5, 0.5), (0, 7))
    >>> halved.boxes([[20, 20, 60, 40]]).tolist(), halved.inverse().points([10, 17]).tolist()
    ([[10.0, 17.0, 30.0, 27.0]], [20.0, 20.0])
    """

    source_size: Size
    output_size: Size
    scale: tuple[float, float]
    offset: tuple[float, float]

    def points(self, xy: ArrayLike) -> NDArray[np.float64]:
        """`xy` is (..., 2)."""
        return self._moved(xy, "points", 1)

    def boxes(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """`xyxy` is (..., 4)."""
        return self._moved(xyxy, "boxes", 2)

    def inverse(self) -> "Transform":
        """From the result back to the source."""
        (across, down), (left, top) = self.scale, self.offset
        return Transform(
            self.output_size, self.source_size, (1 / across, 1 / down), (-left / across, -top / down)
        )

    def _moved(self, values: Any, name: str, corners: int) -> NDArray[np.float64]:
        try:
            array = np.asarray(values).astype(np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ArgumentError(f"{name} must be an array of numbers on the host: {error}") from error
        if array.shape == (0,):
            array = array.reshape(0, 2 * corners)
        if array.shape[-1:] != (2 * corners,):
            raise ArgumentError(f"{name} must have shape (..., {2 * corners}), not {array.shape}")
        return array * (self.scale * corners) + self.offset * corners
