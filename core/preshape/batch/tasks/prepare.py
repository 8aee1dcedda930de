"""One input of `prepare`: run a model's recipe, and write an array, all keys, or a stack's row."""

from dataclasses import dataclass, replace

import numpy as np

from preshape.backends import load_backend
from preshape.batch.device import DeviceChoice
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.recipe_jobs import ARRAY_EXTENSIONS, begin, resume
from preshape.io.array import write_array, write_arrays
from preshape.io.picture import READ_EXTENSIONS, SUBSTITUTE_EXTENSIONS
from preshape.paths import extension_of
from preshape.recipes.collating import MAIN_KEY, collate, make_item
from preshape.recipes.reading import read_source
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import run_to_array
from preshape.recipes.steps import Layout

FORMATS = Formats(
    reads={*READ_EXTENSIONS, "npy"},
    writes=ARRAY_EXTENSIONS,
    default="npy",
    secondary=SUBSTITUTE_EXTENSIONS.keys(),
)


@dataclass(frozen=True)
class PrepareTask:
    recipe: Recipe
    device: DeviceChoice

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        pipeline = self.recipe.pipeline
        content = read_source(pipeline, job.input, load_backend("numpy"), outcome.warn)
        backend = begin(pipeline, content, self.device, outcome)
        if extension_of(job.output) == "npz":
            item = make_item(pipeline, content, backend, outcome.warn, together=False)
            batch = {
                key: np.asarray(each) for key, each in collate(pipeline, iter([item]), 1, backend).items()
            }
            write_arrays(job.output, batch.items())
            array = batch[MAIN_KEY]
        else:
            array = np.asarray(run_to_array(pipeline, content, backend, outcome.warn))
            if outcome.rows is None:
                write_array(job.output, array)
            else:
                outcome.rows.append(array)
        outcome.details.update(shape=list(array.shape), dtype=array.dtype.name)

    def resume(self, job: Job, outcome: Outcome) -> None:
        resume(self.recipe.pipeline, job, "hwc", outcome)


def stored_as(recipe: Recipe, dtype: str | None, max_pixels: int | None) -> Recipe:
    """The recipe with the command's own choices in it, so that a saved one gives the same bits."""
    pipeline = recipe.pipeline
    read = replace(pipeline.read, max_pixels=max_pixels) if max_pixels else pipeline.read
    layout = (
        replace(pipeline.layout or Layout("hwc", squeeze=True), dtype=dtype) if dtype else pipeline.layout
    )
    last = [step for step in recipe.steps if step is pipeline.patches or step is pipeline.collate]
    return Recipe([read, *pipeline.middle, *filter(None, [layout]), *last]) if dtype or max_pixels else recipe
