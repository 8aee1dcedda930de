"""`identify` for two files or pipes, with the recipe that is saved."""

import functools
import os

from preshape.atomic import remove_leftovers
from preshape.errors import ArgumentError, PreshapeError, describe_error, option, redirect_warnings
from preshape.files.arguments import named_sides
from preshape.identification.search import find_matches, read_content
from preshape.identification.views import Content, as_array
from preshape.ops.arguments import optional_count, switch
from preshape.recipes.recipe import Recipe
from preshape.run import Path, Report, command, refuse_unused
from preshape.run.collisions import refuse_named_file
from preshape.run.options import optional_path, path_of
from preshape.run.pipes import regular_files


@command
def identify(
    original: Path,
    result: Path,
    *,
    model: Path | Recipe | None = None,
    backend: str | None = None,
    save_recipe: Path | None = None,
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    strict: bool = False,
) -> Report:
    """Find the preprocessing that made one file from another.

    original, result: pictures or `.npy` files. The result may also be a `.npz` that `prepare` wrote.
    model, backend: a `Recipe`, or what `Recipe.from_model` takes. Results then have `differs`.
    save_recipe: a file for the best candidate's recipe.
    max_pixels, accept_damaged: as for `Read`.
    strict: count any warning as a failure of the call.

    Returns a `Report`, whose `results` are those of `preshape.identify`: best first, and never empty.
    """
    sides, report = [path_of(original, "original"), path_of(result, "result")], Report()
    max_pixels, recipe = optional_count(max_pixels, "max_pixels"), optional_path(save_recipe, "save_recipe")
    accept_damaged, strict = switch(accept_damaged, "accept_damaged"), switch(strict, "strict")
    for path in (named := named_sides(*sides)):
        if os.path.isdir(path):
            raise ArgumentError(f"{path} is a folder; identify takes one picture or array file on each side")
    refuse_unused(option("backend"), backend and model is None, f"without {option('model')}")
    refuse_unused(option("backend"), backend and isinstance(model, Recipe), "on a Recipe")
    if not (model is None or isinstance(model, Recipe)):
        named.append(path_of(model, "model"))
        with redirect_warnings(report.warn):
            model = Recipe.from_model(model, backend=backend)
    if recipe:
        refuse_named_file("save_recipe", recipe, named)

    def read(file: str, name: str) -> Content:
        try:
            return read_content(file, max_pixels, functools.partial(report.warn, path=name), accept_damaged)
        except (PreshapeError, OSError, MemoryError) as error:
            raise report.attached_to(PreshapeError(f"{name}: {describe_error(error, file)}")) from error

    with regular_files(*sides) as files:
        before, after = map(read, files, sides)
        report.results = find_matches(before, after, files[1], max_pixels, model)
    if not report.results:
        shapes = f"{as_array(before).shape} into {as_array(after).shape}"
        cause = f"no resize turns shape {shapes}"
        if isinstance(model, Recipe) and model.pipeline.multi_crop:
            cause = "is not what the model's recipe gives, and several crops are searched only one at a time"
            cause += "; save the crop that shows the whole picture alone"
        raise report.attached_to(PreshapeError(f"{sides[1]}: {cause}"))
    if recipe:
        remove_leftovers([recipe])
        report.results[0].recipe.save(recipe)
    return report.checked(True, strict, str)
