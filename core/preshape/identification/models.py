"""The presets and model families of `prepare`, each at its defaults. Few fit a result's shape."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.frameworks.rows import Rule
from preshape.frameworks.rules import matching_rules
from preshape.identification.candidates import run
from preshape.identification.evidence import describe_geometry
from preshape.identification.measuring import errors, judge
from preshape.identification.result import NO_MATCH, Identification
from preshape.identification.views import Content, as_array
from preshape.io.picture import Picture, turn_upright
from preshape.recipes.models import presets, processors
from preshape.recipes.models.families import FAMILIES
from preshape.recipes.models.settings import Choices
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.reading import applies_exif_orientation
from preshape.recipes.recipe import Recipe
from preshape.recipes.running import size_of
from preshape.recipes.steps import Collate, Layout, Normalize, Resize


def matching_models(source: Content, target: Content) -> Iterator[Identification]:
    if isinstance(target, Picture) or target.dtype.kind != "f":
        return
    wanted = target[0] if target.ndim > 2 and len(target) == 1 else target
    if wanted.ndim > 3 or (wanted.ndim == 3 and len(wanted) != 3):
        return
    yolo = Recipe.from_model(f"yolo:{wanted.shape[-1]}").pipeline
    for pipeline, names in {**_defaults(), yolo: [f"yolo:{wanted.shape[-1]}"]}.items():
        fits = _fits(pipeline, as_read(pipeline, source), wanted)
        if fits and (found := run_model(pipeline, names, source, target)):
            yield found


def as_read(pipeline: Pipeline, source: Content) -> Content:
    """The source itself, unless the recipe turns it."""
    return turn_upright(source, applies_exif_orientation(pipeline)) if isinstance(source, Picture) else source


@functools.cache
def _defaults() -> dict[Pipeline, list[str]]:
    named = {name: build(Choices()) for name, build in presets.FIXED.items()}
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


def run_model(
    pipeline: Pipeline, names: list[str], source: Content, target: Content
) -> Identification | None:
    """None unless the model's own recipe gives the target, with or without a batch axis."""
    made, wanted = run(pipeline.steps, as_read(pipeline, source)), as_array(target)
    if made is None or wanted.shape not in (made.shape, (1, *made.shape)):
        return None
    error, rms = errors(made, wanted := wanted.reshape(made.shape))
    if (verdict := judge(made, wanted, error)) == NO_MATCH:
        return None
    rule, evidence = _first_rule(pipeline), model_evidence(pipeline)
    scalings = [step for step in pipeline.steps if isinstance(step, Normalize)]
    level = math.prod(float(np.max(step.std)) / step.factor for step in scalings)
    axes = (evidence["layout"] or "").partition(", ")[2]
    batch = "N" * (as_array(target).shape != made.shape and not pipeline.patches)
    return Identification(
        like=rule.like,
        method=rule.method,
        coords=rule.coords,
        antialias=rule.antialias,
        max_error=error * level,
        rms_error=rms * level,
        same_jpeg=False,
        bgr=pipeline.read.color == "bgr",
        normalisation=evidence["scaling"] if scalings else None,
        recipe_flags=None,
        call=rule.call,
        verdict=verdict,
        recipe=Recipe(pipeline.steps),
        recipe_error=error,
        models=tuple(names),
        evidence=evidence | {"layout": f"{wanted.dtype.name}, {batch}{axes}"},
    )


def model_evidence(pipeline: Pipeline) -> dict[str, str | None]:
    """A recipe in the words of `Identification.evidence`, for a source of 8 bits."""
    layout = pipeline.layout or Layout("hwc")
    is_float = pipeline.normalizes or any(each.dtype and not each.cast_back for each in pipeline.resizes)
    dtype = layout.dtype or ("float32" if is_float else "uint8")
    scalings = (step for step in pipeline.steps if isinstance(step, Normalize))
    return {
        "layout": f"{dtype}, {'patches' if pipeline.patches else layout.order.upper()}",
        "geometry": describe_geometry(pipeline.steps),
        "color": {"bgr": "BGR", "gray": "grey"}.get(pipeline.read.color or "", "RGB"),
        "scaling": ", then ".join(map(_formula, scalings)) or "none",
        "filter": _first_rule(pipeline).call if pipeline.resizes else "none",
    }


def _first_rule(pipeline: Pipeline) -> Rule:
    return matching_rules(*(pipeline.resizes or [Resize(1)])[0].rule_name)[0]


def _formula(step: Normalize) -> str:
    return f"(x / {1 / step.factor:g} - {step.mean}) / {step.std}"
