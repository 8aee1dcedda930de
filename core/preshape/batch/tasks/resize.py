"""One input of `resize`: read a picture or an array, run the recipe, write either."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from preshape.batch.device import DeviceChoice
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.recipe_jobs import ARRAY_EXTENSIONS, begin, resume
from preshape.errors import ArgumentError, FileError, option
from preshape.io.array import map_arrays, read_array, write_array, write_arrays
from preshape.io.kinds import kind_of
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    READ_EXTENSIONS,
    SUBSTITUTE_EXTENSIONS,
    WRITE_EXTENSIONS,
    Picture,
    array_to_picture,
    is_lossy,
    write_picture,
)
from preshape.io.sources import read_if_small
from preshape.ops.resizing import other_layout
from preshape.paths import extension_of
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content, read_source
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import run_to_array, run_to_picture
from preshape.recipes.steps import Layout, Read

FORMATS = Formats(
    reads={*READ_EXTENSIONS, *ARRAY_EXTENSIONS},
    writes={*WRITE_EXTENSIONS, *ARRAY_EXTENSIONS},
    secondary={"npz", *SUBSTITUTE_EXTENSIONS},
    substitutes=SUBSTITUTE_EXTENSIONS,
)


@dataclass(frozen=True)
class ResizeTask:
    recipe: Recipe
    device: DeviceChoice
    layout: Literal["hwc", "chw"] = "hwc"
    """Of the arrays that are read."""
    quality: int | None = None

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        pipeline, extension = self.recipe.pipeline, extension_of(job.output)
        source = read_if_small(job.input) if extension_of(job.input) in READ_EXTENSIONS else job.input
        kind = kind_of(source, ("picture", "array", "archive"))
        if kind == "picture":
            picture = read_source(pipeline, source, None, outcome.warn)
            if extension in ARRAY_EXTENSIONS:
                array = self._to_array(pipeline, picture, outcome)
                if extension == "npz":
                    write_arrays(job.output, [("arr_0", array)])  # the name that numpy.savez gives
                else:
                    write_array(job.output, array)
                outcome.details.update(shape=list(array.shape), dtype=array.dtype.name)
                return
            pipeline = _without_layout(pipeline, extension)
            backend = begin(pipeline, picture, self.device, outcome)
            self._write_picture(job.output, run_to_picture(pipeline, picture, backend, outcome.warn), outcome)
        elif extension in WRITE_EXTENSIONS:
            if kind == "archive":
                raise FileError("is an archive of arrays, which cannot be one picture; write .npz")
            self._array_to_picture(read_array(job.input, outcome.warn), job.output, outcome)
        else:

            def work(array: Any) -> NDArray[Any]:
                return self._to_array(pipeline, self._channels_last(np.asarray(array), outcome), outcome)

            written = map_arrays(job.input, job.output, work, outcome.warn, least_rank=2)
            outcome.details.update(written)

    def resume(self, job: Job, outcome: Outcome) -> None:
        resume(self.recipe.pipeline, job, self.layout, outcome)

    def _to_array(self, pipeline: Pipeline, content: Content, outcome: Outcome) -> NDArray[Any]:
        return np.asarray(
            run_to_array(pipeline, content, begin(pipeline, content, self.device, outcome), outcome.warn)
        )

    def _array_to_picture(self, array: NDArray[Any], output: str, outcome: Outcome) -> None:
        pipeline = _without_layout(self.recipe.pipeline, extension_of(output))
        # An array has a limit on pixels only where it becomes a picture.
        read = replace(pipeline.read, max_pixels=pipeline.read.max_pixels or DEFAULT_MAX_PIXELS)
        limited = Pipeline([read, *(step for step in pipeline.steps if not isinstance(step, Read))])
        result = self._to_array(limited, self._channels_last(array, outcome), outcome)
        picture = array_to_picture(result)
        if result.dtype.kind == "f" and array.dtype.kind in "iu" and not pipeline.normalizes:
            unrounded = array.dtype.newbyteorder("=")
            picture = Picture(tuple(replace(frame, unrounded=unrounded) for frame in picture.frames))
        self._write_picture(output, picture, outcome)

    def _channels_last(self, array: NDArray[Any], outcome: Outcome) -> NDArray[Any]:
        if array.ndim not in (3, 4):
            return array
        if other := other_layout(array.shape, self.layout):
            outcome.warn(
                f"was read as {self.layout} but its shape looks like {other}; see {option('layout', other)}"
            )
        return np.moveaxis(array, -3, -1) if self.layout == "chw" else array

    def _write_picture(self, path: str, picture: Picture, outcome: Outcome) -> None:
        frames = write_picture(path, picture, quality=self.quality, warn=outcome.warn).frames
        if self.recipe.pipeline.read.like and is_lossy(path, picture, self.quality):
            outcome.warn(
                f"the output format is lossy, so its values are not those of {option('like')}; "
                "write .png or .npy"
            )
        pixels = frames[0].pixels
        shape = pixels.shape if len(frames) == 1 else (len(frames), *np.atleast_3d(pixels).shape)
        outcome.details.update(shape=list(shape), dtype=_name_of(pixels.dtype))


def refuse_picture_output(pipeline: Pipeline, extension: str) -> None:
    """Where a picture file would take the result for something that it is not."""
    if pipeline.read.color == "bgr":
        raise ArgumentError(
            f"{option('color', 'bgr')} needs an array as output, as a picture file is RGB; write .npy"
        )
    if pipeline.normalizes and extension not in ("tif", "tiff"):
        raise ArgumentError(
            f"{option('mean')} and {option('std')} give floats, which .{extension} cannot hold; "
            "write .npy or .tiff"
        )


@functools.lru_cache(16)
def _without_layout(pipeline: Pipeline, extension: str) -> Pipeline:
    refuse_picture_output(pipeline, extension)
    return Pipeline([step for step in pipeline.steps if not isinstance(step, Layout)])


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy spells it out in Python each time, which takes as long as resizing a thumbnail."""
    return dtype.name
