"""`prepare`: a model's recipe on each file, to an array, to all of the model's keys, or to a stack's rows."""

import os
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from preshape.backends import load_backend
from preshape.errors import option, warnings_go_to
from preshape.files.recipes import RecipeOperation, recipe_saver, select_backend
from preshape.io.array import write_array, write_arrays
from preshape.io.content import ARRAY_EXTENSIONS
from preshape.io.picture import READ_EXTENSIONS, SUBSTITUTE_EXTENSIONS
from preshape.ops.arguments import choice, switch
from preshape.paths import extension_of
from preshape.recipes.collating import MAIN_KEY, collate, make_item
from preshape.recipes.reading import read_source, settled
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import run_to_array
from preshape.recipes.steps import Layout, Read
from preshape.run import (
    Destination,
    Formats,
    Inputs,
    Path,
    Report,
    Run,
    RunOptions,
    Task,
    command,
    refuse_unused,
)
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

    model: a `Recipe`, or what `Recipe.from_model` takes, with its `backend` and `truncate`.
    stack: write one file, with the inputs' results along its first axis.
    chunk: keep all of a recording that is longer than the model takes, as (chunks, ...).
    channel: take this one of a recording's channels, in place of their mix.
    dtype: "float32" or "float16".
    accept_damaged: read a file of which the decoder has to invent a part.
    save_recipe: a file for the `Recipe`, with these choices in it.
    """
    stack, chunk, truncate = switch(stack, "stack"), switch(chunk, "chunk"), switch(truncate, "truncate")
    dtype = None if dtype is None else choice(dtype, "dtype", ("float32", "float16"))
    refuse_unused(option("backend"), backend and isinstance(model, Recipe), "on a Recipe")
    refuse_unused(option("truncate"), truncate and chunk, f"with {option('chunk')}, which keeps everything")
    warnings: list[str] = []
    token = warnings_go_to.set(warnings.append)
    try:
        recipe = model if isinstance(model, Recipe) else Recipe.from_model(model, backend=backend)
    finally:
        warnings_go_to.reset(token)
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

    run = Run(inputs, output, formats, options, stack)
    run.find_jobs()
    for message in warnings:
        run.report.warn(message)
    if not isinstance(model, Recipe) and os.path.isfile(model):
        run.protected.append(os.fspath(model))
    saver = recipe_saver(run, operation.recipe, save_recipe)
    return run.execute(operation, stacking=operation.stacking() if stack else None, conclude=saver)


@dataclass(frozen=True)
class Preparing(RecipeOperation):
    command = "prepare"

    def __call__(self, task: Task) -> None:
        pipeline = self.recipe.pipeline
        content = read_source(pipeline, task.input, load_backend("numpy"), task.warn)
        content = settled(pipeline, content, task.input, load_backend("numpy"))
        backend = select_backend(pipeline, content, task)
        if extension_of(task.output) == "npz":
            item = make_item(pipeline, content, backend, task.warn, together=False)
            batch = {
                key: np.asarray(each) for key, each in collate(pipeline, iter([item]), 1, backend).items()
            }
            array = batch[MAIN_KEY]
            if task.rows:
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

    def stacking(self) -> Stacking:
        pads = self.recipe.pipeline.collate.pad
        return Stacking(one_row_each=True, fills=dict.fromkeys((MAIN_KEY, "pixel_mask"), 0) if pads else {})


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
