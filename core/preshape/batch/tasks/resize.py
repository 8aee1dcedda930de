"""One input of `resize`: read a picture or an array, resize it, write either."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.files.array import read_array, write_array
from preshape.files.kinds import kind_of
from preshape.files.picture import (
    MOST_COLOR_CHANNELS,
    WRITE_EXTENSIONS,
    Picture,
    array_to_picture,
    is_lossy,
    picture_to_array,
    read_picture,
    write_picture,
)
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.recipes.resizing import ResizeSettings, resize_array, resize_picture
from preshape.recipes.size import place


@dataclass(frozen=True)
class ResizeTask:
    settings: ResizeSettings
    device: DeviceChoice
    layout: Literal["hwc", "chw"] = "hwc"
    quality: int | None = None
    fast_decode: bool = False

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        if kind_of(job.input, ("picture", "array")) == "array":
            self._from_array(job.input, job.output, outcome)
        else:
            self._from_picture(job.input, job.output, outcome)

    def _from_picture(self, source: str, output: str, outcome: Outcome) -> None:
        settings = self.settings
        picture = read_picture(
            source,
            orient=settings.turns,
            max_pixels=settings.pixel_limit,
            warn=outcome.warn,
            least_size=self._least_size if self.fast_decode else None,
        )
        if settings.orient is None and any(frame.metadata.orientation != 1 for frame in picture.frames):
            outcome.note(
                f"was not turned upright by its EXIF tag, as `like={settings.like}` turns nothing; "
                "`orient=True` turns it, and `orient=False` accepts this"
            )
        if picture.full_size and settings.like:
            outcome.warn("`fast_decode` changes the values, so they are not those of `like`")
        picture = resize_picture(picture, settings, self.device, outcome)
        if extension_of(output) == "npy":
            self._write_array(output, picture_to_array(picture, outcome.warn), outcome)
        else:
            self._write_picture(output, picture, outcome)

    def _from_array(self, source: str, output: str, outcome: Outcome) -> None:
        array, settings = read_array(source), self.settings
        if array.ndim in (3, 4):
            array = np.moveaxis(array, -3, -1) if self.layout == "chw" else array
            self._doubt_layout(array.shape, outcome)
        if extension_of(output) not in WRITE_EXTENSIONS:
            self._write_array(output, resize_array(array, settings, self.device, outcome), outcome)
            return
        result = resize_array(array, replace(settings, max_pixels=settings.pixel_limit), self.device, outcome)
        picture = array_to_picture(result)
        if settings.dtype and array.dtype.kind in "iu":
            unrounded = array.dtype.newbyteorder("=")
            picture = Picture(tuple(replace(frame, unrounded=unrounded) for frame in picture.frames))
        self._write_picture(output, picture, outcome)

    def _least_size(self, source: Size) -> Size:
        return place(self.settings.target, source).resized

    def _doubt_layout(self, shape: tuple[int, ...], outcome: Outcome) -> None:
        """`shape` has what was taken for channels last."""
        other, side = ("chw", shape[-3]) if self.layout == "hwc" else ("hwc", shape[-2])
        if side <= MOST_COLOR_CHANNELS < shape[-1]:
            outcome.warn(f"was read as {self.layout} but its shape looks like {other}; see `layout={other}`")

    def _write_array(self, path: str, array: NDArray[Any], outcome: Outcome) -> None:
        if self.layout == "chw" and array.ndim > 2:
            array = np.moveaxis(array, -1, -3)
        write_array(path, np.ascontiguousarray(array))
        outcome.details.update(shape=list(array.shape), dtype=array.dtype.name)

    def _write_picture(self, path: str, picture: Picture, outcome: Outcome) -> None:
        frames = write_picture(path, picture, quality=self.quality, warn=outcome.warn).frames
        if self.settings.like and is_lossy(path, picture, self.quality):
            outcome.warn(
                "the output format is lossy, so its values are not those of `like`; write .png or .npy"
            )
        pixels = frames[0].pixels
        shape = pixels.shape if len(frames) == 1 else (len(frames), *np.atleast_3d(pixels).shape)
        outcome.details.update(shape=list(shape), dtype=pixels.dtype.name)
