"""The presets and model families of `prepare`, each at its defaults. Few fit a result's shape."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.frameworks.rules import matching_rules
from preshape.identification.candidates import run
from preshape.identification.evidence import describe_geometry, describe_layout
from preshape.identification.flags import rule_flags, sides
from preshape.identification.measuring import errors, judge
from preshape.identification.result import NO_MATCH, Identification
from preshape.identification.views import Content
from preshape.io.picture import Picture, turn_upright
from preshape.recipes.models import processors
from preshape.recipes.models.families import FAMILIES
from preshape.recipes.models.settings import Choices
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import applies_exif_orientation
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import size_of
from preshape.recipes.steps import Collate, Normalize


def matching_models(source: Content, target: Content) -> Iterator[Identification]:
    if isinstance(target, Picture) or target.dtype.kind != "f":
        return
    wanted = target[0] if target.ndim > 2 and len(target) == 1 else target
    if wanted.ndim > 3 or (wanted.ndim == 3 and len(wanted) != 3):
        return
    yolo = Recipe.from_model(f"yolo:{wanted.shape[-1]}").pipeline
    for pipeline, names in {**_defaults(), yolo: [f"yolo:{wanted.shape[-1]}"]}.items():
        turned = (
            turn_upright(source, applies_exif_orientation(pipeline))
            if isinstance(source, Picture)
            else source
        )
        made = run(pipeline.steps, turned) if _fits(pipeline, turned, wanted) else None
        if made is not None and made.shape == wanted.shape:
            error, rms = errors(made, wanted)
            if (verdict := judge(made, wanted, error)) != NO_MATCH:
                yield _found(pipeline, names, turned, target, verdict, error, rms)


@functools.cache
def _defaults() -> dict[Pipeline, list[str]]:
    named = {name: list(Recipe.from_model(name)) for name in ("imagenet", "clip")}
    for family in FAMILIES:
        name = f"{family.stem}ImageProcessor"
        config = {"image_processor_type": name, **dict.fromkeys(family.refuses, False)}
        for backend in processors.BACKENDS[: 1 + family.has_pil]:
            named[name + " (pil)" * (backend == "pil")] = processors.steps_of(config, Choices(backend))
    found: dict[Pipeline, list[str]] = {}
    for name, steps in named.items():
        if not (pipeline := Pipeline([step for step in steps if not isinstance(step, Collate)])).multi_crop:
            found.setdefault(pipeline, []).append(name)
    return found


def _fits(pipeline: Pipeline, source: Content, wanted: NDArray[Any]) -> bool:
    with contextlib.suppress(ArgumentError):  # too thin for this model
        size = pipeline.transform(size_of(source)).output_size
        if patches := pipeline.patches:
            count = patches.count or math.prod(size) // patches.size**2
            return wanted.shape == (count, 3 * patches.repeat * patches.size**2)
        # A model that leaves this picture as it is has shown nothing of its own.
        return bool(pipeline.resizes) and wanted.shape == (3, *size) and size != size_of(source)
    return False


def _found(
    pipeline: Pipeline,
    names: list[str],
    source: Content,
    target: NDArray[Any],
    verdict: str,
    error: float,
    rms: float,
) -> Identification:
    rule = matching_rules(*pipeline.resizes[0].rule_name)[0]
    scalings = [step for step in pipeline.steps if isinstance(step, Normalize)]
    level = math.prod(float(np.max(step.std)) / step.factor for step in scalings)
    formula, is_bgr = ", then ".join(map(_formula, scalings)) or None, pipeline.read.color == "bgr"
    size = sides(pipeline.transform(size_of(source)).output_size)
    return Identification(
        like=rule.like,
        method=rule.method,
        coords=rule.coords,
        antialias=rule.antialias,
        max_error=error * level,
        rms_error=rms * level,
        exact=False,
        same_jpeg=False,
        bgr=is_bgr,
        normalisation=formula,
        flags=[*rule_flags(rule), "--size", size],
        call=rule.call,
        verdict=verdict,
        recipe=Recipe(pipeline.steps),
        recipe_error=error,
        models=tuple(names),
        evidence={
            "layout": f"{target.dtype.name}, patches" if pipeline.patches else describe_layout(target, "chw"),
            "geometry": describe_geometry(pipeline.steps),
            "color": "BGR" if is_bgr else "RGB",
            "scaling": formula or "none",
            "filter": rule.call,
        },
    )


def _formula(step: Normalize) -> str:
    return f"(x / {1 / step.factor:g} - {step.mean}) / {step.std}"
