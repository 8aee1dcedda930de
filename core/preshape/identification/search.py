"""`identify`: read both sides, search, and say what went wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from preshape.backends import load_backend
from preshape.comparison.values import is_numeric
from preshape.errors import ArgumentError, FileError, Warn, describe_error, naming, warn_caller
from preshape.identification.diagnosis import diagnose
from preshape.identification.differences import compare_with_model
from preshape.identification.jpeg import compress_like
from preshape.identification.matching import best_matches, geometry_candidates, is_explained
from preshape.identification.result import Identification
from preshape.identification.views import Content, as_array
from preshape.io.array import open_arrays
from preshape.io.content import read
from preshape.io.kinds import kind_of
from preshape.io.picture import Picture, picture_of_image
from preshape.io.sources import Source, as_source
from preshape.ops.arguments import numeric_array
from preshape.ops.resizing import is_pil_image
from preshape.recipes.collating import MAIN_KEY
from preshape.recipes.recipe import Recipe


def identify(original: Any, result: Any, *, model: Any = None) -> list[Identification]:
    """Find the preprocessing that made `result` from `original`.

    original: a path, bytes, a PIL image, or an array or tensor.
    result: the same; or a `.npz` or mapping with `pixel_values`, as `prepare` and `batch` give.
    model: a `Recipe`, or what `Recipe.from_model` takes. `differs` then lists the steps that are not its own.

    Returns each filter's best candidate, best first; none if the shapes rule a resize out. A candidate's
    `verdict` is "exact", "within rounding" or "no match", and its `recipe` replays it on other pictures.
    Raises `ValueError` for an input that is no picture.

    >>> from preshape import resize
    >>> picture = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    >>> best = identify(picture, resize(picture, 16, method="lanczos", like="pillow", device="numpy"))[0]
    >>> best.verdict, best.call
    ('exact', 'image.resize((w, h), PIL.Image.LANCZOS)')
    """
    recipe = model if model is None or isinstance(model, Recipe) else Recipe.from_model(model)
    given = [each if (file := as_source(each)) is None else file for each in (original, result)]
    contents = []
    for side, role in zip(given, ("the original", "the result"), strict=True):
        name = side if isinstance(side, str) else role
        try:
            contents.append(read_content(side, None, naming(name, warn_caller)))
        except FileError as error:
            raise ArgumentError(f"{name}: {describe_error(error)}") from error
    return find_matches(contents[0], contents[1], given[1], None, recipe)


def read_content(source: Any, max_pixels: int | None, warn: Warn, accept_damaged: bool = False) -> Content:
    """A picture is as stored, not turned."""
    if is_pil_image(source):
        return picture_of_image(source)
    if isinstance(source, Mapping):
        source = source[_main_key(list(source))]
    if hasattr(source, "detach"):  # a torch tensor, as it comes out of a training loop
        source = source.detach().cpu()
        source = source.float() if "bfloat16" in str(source.dtype) else source
    if isinstance(source, Source) and kind_of(source, ("picture", "array", "archive")) == "archive":
        with open_arrays(source, warn) as members:
            by_name = {each.name: each for each in members}
            array: Content = np.asarray(by_name[_main_key(list(by_name))].read())
    elif isinstance(source, Source):
        array = read(source, orient=False, max_pixels=max_pixels, accept_damaged=accept_damaged, warn=warn)
    else:
        array = np.asarray(numeric_array(source, "an input", load_backend("numpy")))
    if isinstance(array, Picture):
        as_array(array)  # refuses pages of different sizes
        return array
    while array.ndim > 4 and len(array) == 1:  # a batch of one picture's crops
        array = array[0]
    if array.ndim not in (2, 3, 4) or not array.size or not is_numeric(array):
        raise FileError(f"holds {array.dtype} of shape {array.shape}, which is no picture or batch of them")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _main_key(names: list[str]) -> str:
    if MAIN_KEY not in names and len(names) != 1:
        raise FileError(f"has no array named {MAIN_KEY}, among {', '.join(map(str, names)) or 'none'}")
    return MAIN_KEY if MAIN_KEY in names else names[0]


def find_matches(
    source: Content, target: Content, file: Any, max_pixels: int | None, model: Recipe | None = None
) -> list[Identification]:
    """`file` is what the target was read from."""
    pipeline = None if model is None else model.pipeline  # refuses a recipe for audio before the search
    is_jpeg = isinstance(target, Picture) and target.format == "JPEG" and target.frames[0].mode != "cmyk"
    compress = compress_like(file) if is_jpeg and isinstance(file, Source) else None
    mistaken = []
    with np.errstate(all="ignore"):
        matches = best_matches(source, target, geometry_candidates(source, target, max_pixels), compress)
        if matches and not is_explained(matches) and (found := diagnose(matches, source, target, max_pixels)):
            matches, mistaken = found[0], [found[1].key]
        return compare_with_model(matches, pipeline, source, target, mistaken) if pipeline else matches
