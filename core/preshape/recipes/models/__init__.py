"""From a model's config to ordinary steps. No code from a model is ever run."""

import os
from dataclasses import replace
from typing import Any

from preshape.errors import ArgumentError
from preshape.ops.arguments import choice
from preshape.recipes.audio.steps import FitLength
from preshape.recipes.models import extractors, presets, processors, timm
from preshape.recipes.models.configs import (
    MODEL,
    PREPROCESSOR,
    PROCESSOR,
    Configs,
    find_configs,
    holds_configs,
)
from preshape.recipes.models.processors import BACKENDS
from preshape.recipes.saving import MARK, from_record
from preshape.recipes.step import Step


def steps_for(model: str | os.PathLike[str], backend: str | None, truncate: bool) -> list[Step]:
    steps, is_saved = _find_steps(model, backend)
    if is_saved and not truncate:
        return steps
    cuts = (isinstance(step, FitLength) and step.length for step in steps)
    return [replace(step, truncate=truncate) if cut else step for step, cut in zip(steps, cuts, strict=True)]


def _find_steps(model: str | os.PathLike[str], backend: str | None) -> tuple[list[Any], bool]:
    """The steps, and whether they are a saved recipe's."""
    if backend is not None:
        choice(backend, "backend", BACKENDS)
    if isinstance(model, str) and (preset := presets.find_preset(model)):
        if holds_configs(model):
            raise ArgumentError(f"is both a preset and a model here; write ./{model} for that, or rename it")
        return preset(backend), False
    configs = find_configs(model)
    if configs.named is not None and MARK in configs.named:
        presets.refuse_backend(backend, "a saved recipe")
        return from_record(configs.named), True
    if (config := _processor_config(configs)) is not None:
        if extractors.is_config(config):
            presets.refuse_backend(backend, "audio models")
            return extractors.steps_of(config, lambda: configs.read(MODEL) or {}), False
        return processors.steps_of(config, lambda: configs.read(MODEL) or {}, backend), False
    if timm.is_config(config := configs.named or configs.read(MODEL) or {}):
        presets.refuse_backend(backend, "timm's models", but="pil")
        return timm.steps_of(config), False
    raise ArgumentError(f"has no {PREPROCESSOR}, and no {MODEL} of timm's, so its preprocessing is not known")


def _processor_config(configs: Configs) -> dict[str, Any] | None:
    """A processor's config can hold those of its parts, and then wins, as it does in transformers."""

    def part_of(whole: dict[str, Any]) -> dict[str, Any] | None:
        parts = (whole.get(key) for key in ("image_processor", "feature_extractor", "audio_processor"))
        return next((part for part in parts if isinstance(part, dict)), None)

    named = configs.named
    if named is not None and timm.is_config(named):
        return None
    if named is not None and not (configs.name in (MODEL, PROCESSOR) and not processors.class_of(named)):
        return part_of(named) or named
    return part_of(configs.read(PROCESSOR) or {}) or configs.read(PREPROCESSOR)
