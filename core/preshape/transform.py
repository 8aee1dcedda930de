"""How a result lies on its source."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from preshape.errors import ArgumentError
from preshape.plans.geometry import Size

Pair = tuple[float, float]
"""Along x, then y."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Transform:
    """Moves a point of the source to `point * scale + offset` in the result, in float64 and with no clipping.

    source_size, output_size: (height, width).
    scale, offset: (x, y), like the points.
    transposed: whether x and y first change places. That, and a negative scale, come only from an EXIF turn.
    window: the part of the input that `image` reads, if not all: what a crop kept, or a border surrounds.

    >>> halved = Transform((100, 200), (64, 100), (0.5, 0.5), (0, 7))
    >>> halved.boxes([[20, 20, 60, 40]]).tolist(), halved.inverse().points([10, 17]).tolist()
    ([[10.0, 17.0, 30.0, 27.0]], [20.0, 20.0])
    """

    source_size: Size
    output_size: Size
    scale: Pair = (1.0, 1.0)
    offset: Pair = (0, 0)
    transposed: bool = field(default=False, repr=False)
    window: Box | None = field(default=None, repr=False, compare=False)

    @property
    def input_size(self) -> Size:
        """The size that it starts from: the source's, or for an inverse the result's."""
        return self.source_size

    @property
    def resamples(self) -> bool:
        return (abs(self.scale[0]), abs(self.scale[1])) != (1, 1)

    def then(self, step: "Transform") -> "Transform":
        """Returns one transform for this one and the next.

        step: the next, which starts from this one's output.
        """
        scale, offset = step.point(self.scale, as_length=True), step.point(self.offset)
        transposed = self.transposed != step.transposed
        return Transform(self.source_size, step.output_size, scale, offset, transposed, self.window)

    def point(self, xy: Pair, *, as_length: bool = False) -> Pair:
        """Returns one moved (x, y).

        xy: a pair of numbers.
        as_length: leave the offset out.
        """
        x, y = xy[::-1] if self.transposed else xy
        left, top = (0, 0) if as_length else self.offset
        return x * self.scale[0] + left, y * self.scale[1] + top

    def density(self, pixels_per_unit: Pair) -> Pair:
        """Returns a resolution after the move, (across, down).

        pixels_per_unit: the source's, such as its dpi.
        """
        across, down = self.point(pixels_per_unit, as_length=True)
        return abs(across), abs(down)

    def points(self, xy: ArrayLike) -> NDArray[np.float64]:
        """Returns the moved points, in the same shape.

        xy: (..., 2).
        """
        return self._moved(xy, "points", 1)

    def boxes(self, xyxy: ArrayLike) -> NDArray[np.float64]:
        """Returns the moved boxes, in the same shape.

        xyxy: (..., 4).
        """
        return self._moved(xyxy, "boxes", 2)

    def image(
        self,
        array: Any,
        *,
        method: str = "nearest",
        layout: str | None = None,
        argmax: bool = False,
        fill: float = 0,
        device: str = "cpu",
    ) -> Any:
        """Move a mask, logits or a depth map to `output_size`. On an inverse, that is the source's pixels.

        array: HW, HWC or NHWC, of any size. It covers the whole of `input_size`, border included.
        method: "nearest" or "bilinear", between pixel centres. A border's values are never mixed in.
        layout: "chw" for CHW or NCHW. The default is "hwc", but a shape that suggests the other needs one.
        argmax: give the int64 index of the greatest channel after resizing, as HW or NHW. The resized
            channels are never all held at once.
        fill: the value where the array has none, such as what a crop left out.
        device: "cpu", "numpy" or "cuda".

        Returns, without `argmax`, an array of the same dtype and layout, integers rounded half to even.

        >>> letterbox = Transform((2, 8), (3, 4), (0.5, 0.5), (0, 1))
        >>> letterbox.inverse().image([[9, 9], [1, 2], [9, 9]], device="numpy").tolist()
        [[1, 1, 1, 1, 2, 2, 2, 2], [1, 1, 1, 1, 2, 2, 2, 2]]
        """
        # Reading a file needs a Transform, and must not load the kernels.
        from preshape.ops.warp import warp
        from preshape.plans.warping import Sampling, plan_sampling

        sides, spans = self.source_size[::-1], (self._window[::2], self._window[1::2])

        def plan(size: Size) -> tuple[Sampling, Sampling]:
            x, y = (
                plan_sampling(size[::-1][to], sides[of], self.output_size[::-1][to], scale, offset, spans[of])
                for to, of, scale, offset in zip(
                    (0, 1), (1, 0) if self.transposed else (0, 1), self.scale, self.offset, strict=True
                )
            )
            return y, x

        options: dict[str, Any] = {"method": method, "layout": layout, "argmax": argmax, "fill": fill}
        sizes = self.source_size, self.output_size
        return warp(array, *sizes, plan, transposed=self.transposed, device=device, **options)

    def inverse(self) -> "Transform":
        """Returns the transform from the result back to the source."""
        (across, down), (left, top) = self.scale, self.offset
        scale, offset = (1 / across, 1 / down), (-left / across, -top / down)
        if self.transposed:
            scale, offset = scale[::-1], offset[::-1]
        (x1, y1), (x2, y2) = self.point(self._window[:2]), self.point(self._window[2:])
        window = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        return Transform(self.output_size, self.source_size, scale, offset, self.transposed, window)

    def narrowed(self) -> "Transform":
        """Returns a copy whose `window` ends where the output does."""
        own, seen = self._window, replace(self.inverse(), window=None).inverse()._window
        window = max(own[0], seen[0]), max(own[1], seen[1]), min(own[2], seen[2]), min(own[3], seen[3])
        return replace(self, window=window)

    @property
    def _window(self) -> Box:
        return self.window or (0, 0, self.source_size[1], self.source_size[0])

    def _moved(self, values: Any, name: str, corners: int) -> NDArray[np.float64]:
        try:
            array = np.asarray(values).astype(np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ArgumentError(f"{name} must be an array of numbers on the host: {error}") from error
        if array.shape == (0,):
            array = array.reshape(0, 2 * corners)
        if array.shape[-1:] != (2 * corners,):
            raise ArgumentError(f"{name} must have shape (..., {2 * corners}), not {array.shape}")
        if self.transposed:
            array = array[..., [1, 0, 3, 2][: 2 * corners]]
        return array * (self.scale * corners) + self.offset * corners
