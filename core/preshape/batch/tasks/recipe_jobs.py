"""What the commands that run a recipe share: the device, the manifest's lines, and saving the recipe."""

import math
import os
from collections.abc import Sequence

from preshape.atomic import remove_leftovers
from preshape.backends import Backend, load_backend
from preshape.batch.collisions import refuse_extra_output, refuse_other_data
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.errors import ArgumentError, FileError, option
from preshape.io.array import open_arrays
from preshape.io.kinds import kind_of
from preshape.io.picture import Orient, Picture, picture_size
from preshape.plans.geometry import Size
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content, applies_exif_orientation
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import size_of
from preshape.recipes.saving import MARK
from preshape.transform import Transform

ARRAY_EXTENSIONS = ("npy", "npz")
_NUMPY_SECONDS_PER_VALUE = 4e-9
_COST_OF_AN_AVERAGE = 9
"""What making one value costs NumPy, in values read."""


def begin(pipeline: Pipeline, content: Content, device: DeviceChoice, outcome: Outcome) -> Backend:
    """Choose the device, and record how the result will lie on the source."""
    if isinstance(content, Picture):
        values = len(content.frames) * content.frames[0].pixels.size
    else:
        values = math.prod(content.shape)
        if not 2 <= len(content.shape) <= 4 or 0 in size_of(content):  # the recipe says what is wrong
            return load_backend("numpy")
    transform = pipeline.transform(size_of(content))
    if "scale" not in outcome.details:  # of an archive's arrays, the first
        outcome.details.update(scale=list(transform.scale), offset=list(transform.offset))
        add_entry(transform, outcome)
    made = values * transform.scale[0] * transform.scale[1]
    cost = values + _COST_OF_AN_AVERAGE * made if pipeline.averages else made
    outcome.device = device.pick(_NUMPY_SECONDS_PER_VALUE * cost)
    return load_backend(outcome.device)


def add_entry(transform: Transform, outcome: Outcome) -> None:
    if outcome.entries is not None:
        from preshape.io.manifest import Entry

        outcome.entries.append(
            Entry(
                output=outcome.job.output or "",
                index=None,
                source_size=transform.source_size[::-1],
                size=transform.output_size[::-1],
                scale=transform.scale,
                offset=transform.offset,
            )
        )


def stored_size(path: str, layout: str, orient: Orient) -> Size:
    """Of a picture or an array, from its header."""
    if kind_of(path, ("picture", "array", "archive")) == "picture":
        return picture_size(path, orient=orient)
    with open_arrays(path) as members:
        shape = next((each.shape for each in members if len(each.shape) >= 2), None)
    if shape is None:
        raise FileError("holds no array of two axes or more")
    return (shape[-2], shape[-1]) if layout == "chw" or len(shape) == 2 else (shape[-3], shape[-2])


def resume(pipeline: Pipeline, job: Job, input_layout: str, outcome: Outcome) -> None:
    """The manifest's line for an output that an earlier run wrote."""
    from preshape.batch.tasks.existing import disagreement

    assert job.output is not None
    transform = pipeline.transform(stored_size(job.input, input_layout, applies_exif_orientation(pipeline)))
    found: tuple[int, ...]
    if patches := pipeline.patches:
        what, found = "a patch count of", stored_size(job.output, "chw", False)[:1]
        wanted: tuple[int, ...] = (patches.count or math.prod(transform.output_size) // patches.size**2,)
    else:
        layout = pipeline.layout.order if pipeline.layout else "hwc"
        what, found, wanted = (
            "height and width",
            stored_size(job.output, layout, False),
            transform.output_size,
        )
    if found != wanted:
        raise disagreement(job.output, what, found, wanted)
    add_entry(transform, outcome)


def save_recipe(
    recipe: Recipe, path: str | None, jobs: Sequence[Job], others: Sequence[str | None], dry_run: bool
) -> None:
    """Never over an input, an output, or one of the `others` that the run reads or writes."""
    if path is None:
        return
    if not path or os.path.isdir(path):
        raise ArgumentError(f"{option('save_recipe')} must name a file")
    if os.path.realpath(path) in [os.path.realpath(each) for each in others if each]:
        raise ArgumentError(
            f"{option('save_recipe')} would replace {path}, which this run uses; choose another name"
        )
    refuse_extra_output("save_recipe", path, jobs)
    refuse_other_data("save_recipe", path, "a recipe", MARK.encode())
    if not dry_run:
        remove_leftovers([path])
        recipe.save(path)
