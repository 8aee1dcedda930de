"""What the commands that run a recipe share: the device, the manifest's line, and saving the recipe."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from preshape.atomic import remove_leftovers
from preshape.backends import Backend, costs, load_backend
from preshape.io.picture import Picture
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import Content
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import size_of
from preshape.recipes.steps import Read
from preshape.run import Operation, Run, Task
from preshape.run.options import Path, optional_path


@dataclass(frozen=True)
class RecipeOperation(Operation):
    recipe: Recipe

    def options(self) -> dict[str, Any]:
        """A limit changes no result, so it can be raised for the inputs that it refused."""
        steps = (_without_limits(step) for step in self.recipe)
        return super().options() | {"recipe": [step for step in steps if step != Read()]}


def _without_limits(step: Any) -> Any:
    names = {"max_pixels": None, "accept_damaged": False}
    return replace(step, **{name: value for name, value in names.items() if hasattr(step, name)})


def select_backend(pipeline: Pipeline, content: Content, task: Task) -> Backend:
    """Choose the device by the work, and note how the result will lie on the source."""
    if isinstance(content, Picture):
        values = len(content.frames) * content.frames[0].pixels.size
    else:
        values = math.prod(content.shape)
        if not 2 <= len(content.shape) <= 4 or 0 in size_of(content):  # the recipe says what is wrong
            return load_backend("numpy")
    size = size_of(content)
    # Several crops have no one scale.
    transform = pipeline.transform(size) if len(pipeline.output_sizes(size)) == 1 else None
    if not task.lines:  # of an archive's arrays, the first
        if transform:
            task.result.scale, task.result.offset = transform.scale, transform.offset
        turned = isinstance(content, Picture) and content.turned
        task.describe("picture", transform, border=pipeline.mirror, turned=turned or None)
    growth = math.prod(transform.scale) if transform else pipeline.output_pixels(size) / math.prod(size)
    return load_backend(task.select_device(costs.resizing(values, values * growth, pipeline.averages)))


def recipe_saver(run: Run, recipe: Recipe, save_recipe: Path | None) -> Callable[[], None] | None:
    """For `Run.execute` to conclude with: a run that is refused saves nothing."""
    if (path := optional_path(save_recipe, "save_recipe")) is None:
        return None
    run.also_writes("save_recipe", path)

    def save() -> None:
        remove_leftovers([path])
        recipe.save(path)

    return save
