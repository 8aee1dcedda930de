"""A TIFF's mask of valid pixels on its way through a recipe. What it hides is not averaged."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend
from preshape.io.picture import round_to
from preshape.machine import require_memory
from preshape.recipes.applying import Pixels, apply
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import plan
from preshape.recipes.steps import Crop, Normalize, Pad, Resize

_LEAST_WEIGHT = 1e-5
"""Below this, a filter reaches a pixel only through rounding."""


def apply_masked(
    pipeline: Pipeline, pixels: Pixels, valid: NDArray[np.bool_], backend: Backend
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The HWC result of steps that leave a picture a picture, and its mask. A filled border is invalid."""
    form, source, mask = pixels.form, np.asarray(pixels.batch), valid[None, ..., None]

    def moved(values: NDArray[Any], dtype: type[np.floating[Any]] = np.float32) -> NDArray[Any]:
        require_memory(values.size * np.dtype(dtype).itemsize, "following the mask")
        plain = form._replace(
            channels=values.shape[3],
            dtype=np.dtype(dtype),
            is_weighted=False,
            no_data=None,
            skips_no_data=False,
        )
        return np.asarray(apply(values.astype(dtype), plan(_for_weights(pipeline), plain), backend))

    averages = pipeline.averages and not (form.by_nearest or form.is_indexed)
    if averages and form.skips_no_data:
        source = np.where(mask, source, source.dtype.type(form.no_data))
    result = np.array(apply(source, plan(pipeline, form), backend))
    weight = moved(mask)[..., 0]
    is_valid = weight > _LEAST_WEIGHT
    if not averages or form.skips_no_data:
        return result[0], is_valid[0]
    is_mixed = is_valid & (abs(moved(~mask)[..., 0]) > _LEAST_WEIGHT)
    if pipeline.like or form.is_weighted or pipeline.normalizes:
        # Its bits stay, so what it mixed is not valid.
        return result[0], (is_valid & ~is_mixed)[0]
    sums = moved(np.where(mask, source, 0), np.float64)
    result[is_mixed] = round_to(sums[is_mixed] / weight[is_mixed, None], result.dtype)
    return result[0], is_valid[0]


@functools.lru_cache(16)
def _for_weights(pipeline: Pipeline) -> Pipeline:
    """The same geometry, for floats, with nothing in the borders."""
    steps = []
    for step in pipeline.middle:
        if isinstance(step, Normalize):
            continue
        if isinstance(step, Resize):
            step = replace(step, dtype=None, cast_back=None)
        elif isinstance(step, Crop | Pad) and not (step.fill is None or isinstance(step.fill, str)):
            step = replace(step, fill=0)
        steps.append(step)
    return Pipeline(steps)
