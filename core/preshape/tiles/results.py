"""A model's dense result, as a picture or an array, moved through a `Transform`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import Warn, option
from preshape.io.picture import Frame, Picture
from preshape.tiles.pictures import has_labels
from preshape.transform import Transform


class ResultMover(NamedTuple):
    method: str | None
    """None is nearest for integers, and bilinear for floats."""
    fill: float | None
    """None is a picture's no-data value, or 0."""
    device: str
    warn: Warn

    def array(
        self, array: NDArray[Any], transform: Transform, layout: str, argmax: bool = False
    ) -> NDArray[Any]:
        method = self._method_for(array)
        options: dict[str, Any] = {"layout": layout, "argmax": argmax, "fill": self.fill or 0}
        return np.asarray(transform.image(array, method=method, device=self.device, **options))

    def picture(self, picture: Picture, transform: Transform) -> Picture:
        return replace(picture, frames=tuple(self._frame(each, transform) for each in picture.frames))

    def _method_for(self, array: NDArray[Any]) -> str:
        return self.method or ("bilinear" if array.dtype.kind == "f" else "nearest")

    def _frame(self, frame: Frame, transform: Transform) -> Frame:
        mover, no_data = self._replace(method=self._method_for(frame.pixels)), frame.no_data
        if has_labels(frame) and self.method == "bilinear":
            nearest = option("method", "nearest")
            self.warn(f"palette indices and transparent values cannot be averaged, so {nearest} was used")
            mover = mover._replace(method="nearest")
        if self.fill is None and no_data is not None:
            mover = mover._replace(fill=no_data.item())
        pixels = mover.array(frame.pixels, transform, "hwc")

        def touched_by(gaps: NDArray[np.bool_], outside: int) -> NDArray[np.bool_]:
            return mover._replace(fill=outside).array(gaps.astype(np.float32), transform, "hwc") > 0

        if no_data is not None and (gaps := frame.pixels == no_data).any():  # NaN spreads by itself
            pixels[touched_by(gaps, 0)] = no_data
        valid = None if frame.valid is None else ~touched_by(~frame.valid, 1)
        (height, width), (across, down) = transform.input_size, transform.scale
        scale = across * width / frame.size[1], down * height / frame.size[0]
        return frame.placed(pixels, scale, transform.offset, valid)


def as_labels(indices: NDArray[Any], classes: int) -> NDArray[Any]:
    """Those of `argmax` in the smallest dtype for the classes and the fill. A batch of one loses its axis."""
    dtype = np.result_type(*map(np.min_scalar_type, (classes - 1, indices.min(), indices.max())))
    return (indices[0] if indices.shape[:-2] == (1,) else indices).astype(dtype)
