"""`prepare`: a model's recipe on each file, to an array, to all of the model's keys, or to a stack's rows."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from preshape.backends import load_backend
from preshape.errors import ArgumentError, FileError, option, redirect_warnings
from preshape.files.recipes import RecipeOperation, recipe_saver, select_backend
from preshape.io.array import write_array, write_arrays
from preshape.io.content import ARRAY_EXTENSIONS
from preshape.io.kinds import KIND_OF_EXTENSION
from preshape.io.picture import READ_EXTENSIONS, SUBSTITUTE_EXTENSIONS
from preshape.ops.arguments import dtype_name, switch
from preshape.paths import extension_of
from preshape.recipes.collating import collate, make_item
from preshape.recipes.reading import read_source, settled
from preshape.recipes.recipe import STEP_OF_OPTION, Recipe, recipe_for_model
from preshape.recipes.running import run_to_array
from preshape.recipes.steps import Layout, Read
from preshape.run import Formats, Report, Run, Task, command
from preshape.run.options import Destination, Inputs, Path, RunOptions, paths_of, refuse_unused
from preshape.run.stack import Stacking

FORMATS = Formats(
    reads={*READ_EXTENSIONS, "npy"},
    writes=ARRAY_EXTENSIONS,
    default="npy",
    secondary=SUBSTITUTE_EXTENSIONS.keys(),
)


@command
def prepare(
    inputs: Inputs,
    output: Destination,
    model: Path | Recipe,
    *,
    backend: str | None = None,
    modality: str | None = None,
    set: Mapping[str, Any] | None = None,
    stack: bool = False,
    chunk: bool = False,
    truncate: bool = False,
    channel: int | None = None,
    dtype: str | None = None,
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    save_recipe: Path | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Make a model's exact input from pictures or recordings: a `.npy` each, or a `.npz` with every key.

    The default is `.npz` where the main array is useless alone, as patches are without their grid.

    inputs, output, options: see `preshape.files`.
    model: a `Recipe`, or what `Recipe.from_model` takes.
    backend, modality, truncate: as for `Recipe.from_model`.
    set: the settings that `Recipe.from_model` takes as keywords, such as {"max_pixels": 1000000}.
    stack: write one file, with the inputs' results along its first axis.
    chunk: keep all of a recording that is longer than the model takes, as (chunks, ...).
    channel: take this one of a recording's channels, in place of their mix.
    dtype: "float32" or "float16".
    max_pixels, accept_damaged: as for `Read`.
    save_recipe: a file for the `Recipe`, with these choices in it.

    Returns a `Report`.
    """
    stack, chunk, truncate = switch(stack, "stack"), switch(chunk, "chunk"), switch(truncate, "truncate")
    dtype = None if dtype is None else dtype_name(dtype, "dtype", ("float32", "float16"))
    if not isinstance(set, Mapping | None):
        raise ArgumentError(f"{option('set')} must be a dict of settings, not a {type(set).__name__}")
    for name, chosen in (("backend", backend), ("modality", modality), ("set", set)):
        refuse_unused(option(name), chosen and isinstance(model, Recipe), "on a Recipe")
    refuse_unused(option("truncate"), truncate and chunk, f"with {option('chunk')}, which keeps everything")
    paths, warnings = paths_of(inputs), list[str]()
    if isinstance(model, Recipe):
        recipe = model
    else:
        of_inputs = functools.partial(_modality_of, paths, output, options, stack)
        with redirect_warnings(warnings.append):
            recipe = recipe_for_model(model, backend, modality, False, set or {}, of_inputs)
    if switch(accept_damaged, "accept_damaged"):
        steps: Any = recipe if recipe.is_audio or recipe.pipeline.read in recipe.steps else (Read(), *recipe)
        recipe = Recipe([replace(steps[0], accept_damaged=True), *steps[1:]])
    operation: Any
    if recipe.is_audio:
        from preshape.files.preparing_audio import FORMATS as formats
        from preshape.files.preparing_audio import PreparingAudio

        refuse_unused(option("max_pixels"), max_pixels is not None, "on an audio model")
        operation = PreparingAudio.of(recipe, dtype, chunk, truncate, channel)
    else:
        for name, given in (("chunk", chunk), ("truncate", truncate), ("channel", channel is not None)):
            refuse_unused(option(name), given, "on a model for pictures")
        formats, operation = FORMATS, Preparing(_stored_as(recipe, dtype, max_pixels))

    formats = replace(formats, default="npz") if operation.needs_every_key else formats
    run = Run(paths, output, formats, options, stack)
    run.find_jobs()
    for message in warnings:
        run.report.warn(message)
    if not isinstance(model, Recipe) and os.path.isfile(model):
        run.protected.append(os.fspath(model))
    saver = recipe_saver(run, operation.recipe, save_recipe)
    return run.execute(operation, stacking=operation.stacking() if stack else None, conclude=saver)


def _modality_of(inputs: list[str], output: Destination, options: RunOptions, stack: bool) -> str:
    """For a model that takes both, by the inputs' names. A video counts only where nothing else does."""
    from preshape.files.preparing_audio import FORMATS as AUDIO

    either = replace(FORMATS, reads={*FORMATS.reads, *AUDIO.reads}, secondary=AUDIO.secondary)
    run = Run(inputs, output, either, options, stack)
    can_read_twice = run.options.files_from is None or os.path.isfile(run.options.files_from)
    jobs = (
        run.finder.find_jobs(run.options, either, None, run.output, one_output=True) if can_read_twice else []
    )
    named = [job for job in jobs if not job.optional] or jobs
    kinds = {KIND_OF_EXTENSION.get(extension_of(job.input)) for job in named} & {"picture", "audio"}
    if can_read_twice and not jobs:  # the run will say why
        return "picture"
    if len(kinds) != 1:
        raise ArgumentError(
            f"takes pictures and audio, and the inputs {'hold both' if kinds else 'do not show which'}; "
            f"give {option('modality', 'picture')} or {option('modality', 'audio')}"
        )
    return str(kinds.pop())


@dataclass(frozen=True)
class Preparing(RecipeOperation):
    command = "prepare"

    def __call__(self, task: Task) -> None:
        pipeline = self.recipe.pipeline
        content = read_source(pipeline, task.input, load_backend("numpy"), task.warn)
        try:
            content = settled(pipeline, content, task.input, load_backend("numpy"))
        except (FileError, ArgumentError) as error:
            message = error.message.with_owners(STEP_OF_OPTION).template
            advice = f"set that in a recipe, and give it to {option('model')}"
            raise FileError(f"{message}; {advice}") from error
        backend = select_backend(pipeline, content, task)
        if extension_of(task.output) == "npz":
            item = make_item(pipeline, content, backend, task.warn, together=False)
            batch = {
                key: np.asarray(each) for key, each in collate(pipeline, iter([item]), 1, backend).items()
            }
            array = batch[pipeline.collate.name]
            if task.rows:
                if pipeline.multi_crop and not pipeline.collate.nesting:
                    task.lines *= len(item.parts)  # each crop is a row
                for key, each in batch.items():
                    task.rows.add(each, key)
            else:
                write_arrays(task.output, batch.items())
        else:
            array = np.asarray(run_to_array(pipeline, content, backend, task.warn))
            if task.rows:
                task.rows.add(array[None])
            else:
                write_array(task.output, array)
        task.wrote(array.shape, array.dtype)

    @property
    def needs_every_key(self) -> bool:
        return self.recipe.pipeline.cuts and bool(self.recipe.pipeline.collate.keys)

    def stacking(self) -> Stacking:
        """A `.npz` is padded as `Recipe.batch` pads."""
        pipeline = self.recipe.pipeline
        pads = pipeline.collate.nesting if pipeline.cuts else pipeline.collate.pad
        fills = dict.fromkeys((pipeline.collate.name, "pixel_mask") if pads else (), 0)
        masks = {"pixel_attention_mask": 0, "aspect_ratio_mask": 0, "image_position_ids": -1}
        return Stacking(one_row_each=True, fills=fills | masks)


def _stored_as(recipe: Recipe, dtype: str | None, max_pixels: int | None) -> Recipe:
    """The recipe with the command's own choices in it, so that a saved one gives the same bits."""
    if dtype is None and max_pixels is None:
        return recipe
    pipeline = recipe.pipeline
    read = pipeline.read if max_pixels is None else replace(pipeline.read, max_pixels=max_pixels)
    layout = (
        replace(pipeline.layout or Layout("hwc", squeeze=True), dtype=dtype) if dtype else pipeline.layout
    )
    last = [step for step in recipe.steps if step is pipeline.patches or step is pipeline.collate]
    return Recipe([read, *pipeline.middle, *filter(None, [layout]), *last])
