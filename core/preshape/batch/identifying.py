"""`identify` for the command line: two files or pipes, and the recipe that is saved."""

import functools
import os
from collections.abc import Callable

from preshape.batch.jobs import Job
from preshape.batch.pipes import STANDARD_INPUTS, regular_files
from preshape.batch.tasks.recipe_jobs import save_recipe
from preshape.errors import ArgumentError, PreshapeError, describe_error
from preshape.identification import Identification
from preshape.identification.search import find_matches, read_content
from preshape.identification.views import Content, as_array
from preshape.recipes.recipe import Recipe


class UnidentifiableError(Exception):
    """Its arguments are a message, and the path that it is about."""


def identify_files(
    original: str, result: str, recipe: str | None, max_pixels: int | None, warn: Callable[[str, str], None]
) -> list[Identification]:
    """Best first, and never empty. The best is saved as `recipe`. `warn` takes a message and a path."""
    if original in STANDARD_INPUTS and result in STANDARD_INPUTS:
        raise ArgumentError("only one side can be standard input")
    named = [path for path in (original, result) if path not in STANDARD_INPUTS]
    for path in named:
        os.stat(path)
        if os.path.isdir(path):
            raise ArgumentError(f"{path} is a folder; identify takes one picture or .npy file on each side")
    save = functools.partial(save_recipe, path=recipe, jobs=[Job(path, None) for path in named], others=())
    save(Recipe([]), dry_run=True)  # a bad name is refused before the search

    def read(file: str, name: str) -> Content:
        try:
            return read_content(file, max_pixels, lambda message: warn(message, name))
        except (PreshapeError, OSError, MemoryError) as error:
            raise UnidentifiableError(describe_error(error, file), name) from error

    with regular_files(original, result) as (first, second):
        before, after = read(first, original), read(second, result)
        if not (matches := find_matches(before, after, second, max_pixels)):
            shapes = f"{as_array(before).shape} into {as_array(after).shape}"
            raise UnidentifiableError(f"no resize turns shape {shapes}", result)
    save(matches[0].recipe, dry_run=False)
    return matches
