"""`resize`: its keywords become a recipe, which takes each picture or array to either."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, FileError, option
from preshape.files.arguments import add_sidecars, checked_metadata, checked_quality
from preshape.files.datasets import DatasetOptions, picture_run
from preshape.files.recipes import RecipeOperation, recipe_saver, select_backend
from preshape.files.shortcut import JpegShortcuts
from preshape.io.content import ARRAY_EXTENSIONS, shape_and_dtype, write
from preshape.io.kinds import kind_of
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    READ_EXTENSIONS,
    SUBSTITUTE_EXTENSIONS,
    WRITE_EXTENSIONS,
    MetadataPolicy,
    Picture,
    array_to_picture,
    codec_for,
    require_labels_kept,
    write_picture,
)
from preshape.ops.arguments import choice, optional_choice, switch
from preshape.paths import extension_of
from preshape.plans.layouts import LAYOUTS
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content, read_source, settled
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import run_to_array, run_to_picture
from preshape.recipes.steps import Crop, Layout, Normalize, Pad, Read, Resize
from preshape.run import Formats, Job, Report, Run, Task, command
from preshape.run.options import Destination, Inputs, Path, refuse_unused
from preshape.run.task import Shortcut

FORMATS = Formats(
    reads={*READ_EXTENSIONS, *ARRAY_EXTENSIONS},
    writes={*WRITE_EXTENSIONS, *ARRAY_EXTENSIONS},
    secondary={"npz", *SUBSTITUTE_EXTENSIONS},
    substitutes=SUBSTITUTE_EXTENSIONS,
)


@command
def resize(
    inputs: Inputs,
    output: Destination,
    size: int | tuple[int | None, int | None] | str,
    *,
    fit: str | None = None,
    rounding: str | None = None,
    enlarge: bool = True,
    crop: int | tuple[int, int] | None = None,
    crop_rounding: str | None = None,
    fill: float | Sequence[float] | str | None = None,
    anchor: str | None = None,
    like: str | None = None,
    method: str | None = None,
    coords: str | None = None,
    antialias: bool | None = None,
    color: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: str | None = None,
    layout: str | None = None,
    premultiply: bool | None = None,
    orient: bool | None = None,
    quality: int | None = None,
    metadata: str = "safe",
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    fast_decode: bool = False,
    save_recipe: Path | None = None,
    **options: Unpack[DatasetOptions],
) -> Report:
    """Resize pictures, `.npy` and `.npz` files.

    inputs, output, options: see `preshape.files`.
    size: (height, width), one number for a square, a pair with None for the side that follows, or "50%".
    fit, rounding, enlarge, crop, crop_rounding, fill, anchor: as for `preshape.resize`.
    like, method, coords, antialias, dtype: as there too. `like` also reads as that framework does.
    color, orient, max_pixels, fast_decode, accept_damaged: as for `Read`.
    mean, std: last, compute `(x / 255 - mean) / std`.
    layout: "hwc" or "chw", for the arrays that are read and written.
    premultiply: whether colour is weighted by alpha.
    quality: from 1 to 100, for JPEG, WebP and AVIF.
    metadata: "safe" drops positions, serial numbers, the owner's name and maker notes; or "all", or "none".
    save_recipe: a file for the job's `Recipe`.

    Returns a `Report`.
    """
    fit = optional_choice(fit, "fit", ("stretch", "inside", "outside", "pad"))
    layout = optional_choice(layout, "layout", LAYOUTS)
    color, enlarge = None if color == "keep" else color, switch(enlarge, "enlarge")
    is_box = not isinstance(size, str) and None not in np.array(size, object).ravel().tolist()
    refuse_unused(option("fit"), fit and not is_box, f"with a {option('size')} that keeps the aspect")
    resizing = Resize(
        size,
        fit="inside" if fit == "pad" else fit or "stretch",
        rounding=choice(rounding or "nearest", "rounding", ("nearest", "down")),
        enlarge=enlarge,
        method=method,
        like="tf" if like is None else like,
        coords=coords,
        antialias=antialias,
        premultiply=premultiply,
        dtype=dtype,
    )
    if isinstance(size, str) and not enlarge:
        refuse_unused(
            option("enlarge", False), float(size.strip()[:-1]) <= 100, f"with {option('size', size)}"
        )
        raise ArgumentError(f"{option('enlarge', False)} contradicts {option('size', size)}")
    pads, crops = fit == "pad", crop is not None
    for name, unused, reason in (
        (
            "rounding",
            rounding and is_box and fit in (None, "stretch"),
            f"when both sides are exact; see {option('fit')}",
        ),
        ("fill", fill is not None and not pads, f"without {option('fit', 'pad')}"),
        ("anchor", anchor and not (pads or crops), f"without {option('fit', 'pad')} or {option('crop')}"),
        ("crop_rounding", crop_rounding and not crops, f"without {option('crop')}"),
        ("crop_rounding", crop_rounding and anchor == "top-left", "in a corner"),
        ("premultiply", premultiply and not resizing.averages, f"with {option('method', method)}"),
        ("premultiply", premultiply and color, f"with {option('color')}, which drops alpha"),
    ):
        refuse_unused(option(name), unused, reason)
    normalizes = mean is not None or std is not None
    steps = [
        Read(
            like,
            color=color,
            orient=orient,
            fast_decode=fast_decode,
            max_pixels=max_pixels,
            accept_damaged=accept_damaged,
        ),
        resizing,
        pads and Pad(size, fill=fill, anchor=anchor or "center"),
        crops
        and Crop(
            crop,
            rounding=choice(crop_rounding or "even", "crop_rounding", ("even", "down")),
            anchor=anchor or "center",
        ),
        normalizes and Normalize(0.0 if mean is None else mean, 1.0 if std is None else std),
        layout == "chw" and Layout("chw", squeeze=not normalizes),
    ]
    recipe = Recipe(step for step in steps if step)
    if is_box and fit != "outside":  # no source gives a larger picture than one of this size does
        recipe.transform(size)

    run = picture_run(inputs, output, FORMATS, options, metadata, max_pixels, accept_damaged)
    run.find_jobs()
    add_sidecars(run)
    _refuse_unsuited(run, recipe.pipeline, layout)
    if mean is not None and np.max(mean) > 1:
        run.report.warn(
            f"{option('mean')} and {option('std')} apply to x / 255; "
            "divide values that are meant for 0 to 255 by 255"
        )
    operation = Resizing(recipe, layout, checked_quality(quality, run.extension), checked_metadata(metadata))
    return run.execute(operation, conclude=recipe_saver(run, recipe, save_recipe))


def _refuse_unsuited(run: Run, pipeline: Pipeline, layout: str | None) -> None:
    """What, going by their names, suits none of the files."""
    needs_arrays = pipeline.normalizes or pipeline.read.color == "bgr"
    has_folder = any(map(os.path.isdir, run.options.inputs))
    outputs = {extension_of(job.output) for job in run.jobs} if needs_arrays or not has_folder else set()
    if needs_arrays and outputs.isdisjoint(("", *ARRAY_EXTENSIONS)):
        _without_layout(pipeline, max(outputs, key=lambda each: each.startswith("tif")))
    if not has_folder:  # what a folder holds today is no usage error
        inputs = {extension_of(job.input) for job in run.jobs}
        only_pictures = inputs <= {*READ_EXTENSIONS} and outputs.isdisjoint(ARRAY_EXTENSIONS)
        refuse_unused(option("layout"), layout and only_pictures, "without a .npy input or output")
        for name in ("orient", "fast_decode"):
            refuse_unused(
                option(name), getattr(pipeline.read, name) and inputs <= ARRAY_EXTENSIONS, "on .npy input"
            )


@dataclass(frozen=True)
class Resizing(RecipeOperation):
    command = "resize"
    layout: str | None = None
    """Of the arrays that are read."""
    quality: int | None = None
    metadata: MetadataPolicy = "safe"
    _shortcuts: JpegShortcuts = field(default_factory=JpegShortcuts, compare=False, repr=False)

    def __call__(self, task: Task) -> None:
        pipeline, extension = self.recipe.pipeline, extension_of(task.output)
        is_named_as_picture = extension_of(task.input) in READ_EXTENSIONS
        kind = "picture" if is_named_as_picture else kind_of(task.input, ("picture", "array", "archive"))
        if kind != "picture" and extension not in WRITE_EXTENSIONS:
            self._resize_arrays(task)
            return
        if kind == "archive":
            raise FileError("is an archive of arrays, which cannot be one picture; write .npz")
        content = self._settled(
            read_source(pipeline, task.input, load_backend("numpy"), task.warn, task.sidecars), task.input
        )
        if extension in ARRAY_EXTENSIONS:
            task.wrote(*write(task.output, _to_array(pipeline, content, task)))
            return
        assert isinstance(content, Picture | np.ndarray)
        require_labels_kept(task.output, content, task.input, self.quality)
        if not isinstance(content, Picture):
            self._write_picture(task, self._array_to_picture(np.asarray(content), task))
        else:
            pipeline = _without_layout(pipeline, extension)
            made = run_to_picture(pipeline, content, select_backend(pipeline, content, task), task.warn)
            written = self._write_picture(task, made)
            self._shortcuts.learn(task, pipeline, content, made, written, self.quality)

    def shortcut_for(self, job: Job) -> Shortcut | None:
        return self._shortcuts.for_job(job)

    def _write_picture(self, task: Task, picture: Picture) -> Picture:
        written = write_picture(
            task.output, picture, quality=self.quality, metadata=self.metadata, warn=task.warn
        )
        task.wrote(*shape_and_dtype(written))
        if self.recipe.pipeline.read.like and codec_for(task.output, picture, self.quality)[1] is not None:
            task.warn(
                f"the output format is lossy, so its values are not those of {option('like')}; "
                "write .png or .npy"
            )
        return written

    def _resize_arrays(self, task: Task) -> None:
        from preshape.io.array import map_arrays

        def change(array: Any, name: str) -> NDArray[Any]:
            path = f"{task.input}:{name}"  # its name in an archive may also say that it is a mask
            return _to_array(self.recipe.pipeline, self._settled(np.asarray(array), path), task)

        task.wrote(*map_arrays(task.input, task.output, change, task.warn, least_rank=2))

    def _array_to_picture(self, array: NDArray[Any], task: Task) -> Picture:
        pipeline = _without_layout(self.recipe.pipeline, extension_of(task.output))
        # An array has a limit on pixels only where it becomes a picture.
        read = replace(pipeline.read, max_pixels=pipeline.read.max_pixels or DEFAULT_MAX_PIXELS)
        limited = Pipeline([read, *(step for step in pipeline.steps if not isinstance(step, Read))])
        picture = array_to_picture(result := _to_array(limited, array, task))
        if result.dtype.kind == "f" and array.dtype.kind in "iu" and not pipeline.normalizes:
            unrounded = array.dtype.newbyteorder("=")
            return Picture(tuple(replace(frame, unrounded=unrounded) for frame in picture.frames))
        return picture

    def _settled(self, content: Content, path: str) -> Content:
        return settled(self.recipe.pipeline, content, path, load_backend("numpy"), self.layout)


def _to_array(pipeline: Pipeline, content: Content, task: Task) -> NDArray[Any]:
    return np.asarray(run_to_array(pipeline, content, select_backend(pipeline, content, task), task.warn))


@functools.lru_cache(16)
def _without_layout(pipeline: Pipeline, extension: str) -> Pipeline:
    """For a picture file. Refuses a result that it would take for something else."""
    if pipeline.read.color == "bgr":
        raise ArgumentError(
            f"{option('color', 'bgr')} needs an array as output, as a picture file is RGB; write .npy"
        )
    if pipeline.normalizes and extension not in ("tif", "tiff"):
        raise ArgumentError(
            f"{option('mean')} and {option('std')} give floats, which .{extension} cannot hold; "
            "write .npy or .tiff"
        )
    if not pipeline.layout:  # the very same one, by which its plans are found quickest
        return pipeline
    return Pipeline([step for step in pipeline.steps if not isinstance(step, Layout)])
