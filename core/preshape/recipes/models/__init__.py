"""From a model's config to ordinary steps. No code from a model is ever run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from preshape.errors import ArgumentError, option
from preshape.ops.arguments import optional_choice
from preshape.recipes.audio.steps import FitLength
from preshape.recipes.models import extractors, open_clip, presets, processors, timm
from preshape.recipes.models.auto_processors import find_processor
from preshape.recipes.models.configs import (
    MODEL,
    OPEN_CLIP,
    PREPROCESSOR,
    PROCESSOR,
    Configs,
    find_configs,
    holds_configs,
)
from preshape.recipes.models.settings import Builder, Choices, plain_value
from preshape.recipes.saving import MARK, from_record
from preshape.recipes.step import AudioStep, Step

PICTURE, AUDIO = MODALITIES = ("picture", "audio")


def steps_for(
    model: str | os.PathLike[str],
    backend: str | None,
    modality: str | None,
    truncate: bool,
    settings: Mapping[str, Any],
    prefer: Callable[[], str],
) -> list[Step]:
    optional_choice(backend, "backend", processors.BACKENDS)
    optional_choice(modality, "modality", MODALITIES)
    builders, is_saved = _find_builders(model)
    wanted = modality or (prefer() if len(builders) > 1 else next(iter(builders)))
    if wanted not in builders:
        raise ArgumentError(f"has no preprocessing for {option('modality', wanted)}")
    steps = builders[wanted](Choices(backend, plain_value(settings)))
    if is_saved and not truncate:
        return steps
    return [
        replace(step, truncate=truncate) if isinstance(step, FitLength) and step.length else step
        for step in steps
    ]


def _find_builders(model: str | os.PathLike[str]) -> tuple[dict[str, Builder], bool]:
    """One for each modality, and whether the model is a saved recipe."""
    if isinstance(model, str) and (preset := presets.find_preset(model)):
        if holds_configs(model):
            raise ArgumentError(f"is both a preset and a model here; write ./{model} for that, or rename it")
        return {AUDIO if model.startswith("whisper") else PICTURE: preset}, False
    configs = find_configs(model)
    named = configs.named
    if named is not None and MARK in named:
        steps = from_record(named)
        is_audio = any(isinstance(step, AudioStep) for step in steps)
        return {AUDIO if is_audio else PICTURE: partial(_saved, steps)}, True
    if named is not None and open_clip.is_config(named):
        return {PICTURE: partial(open_clip.steps_of, named)}, False
    if not timm.is_config(named or {}) and (parts := _parts(configs)):
        return {each: partial(_from_transformers, configs, parts, each) for each in parts}, False
    if timm.is_config(config := named or configs.read(MODEL)):
        return {PICTURE: partial(timm.steps_of, config)}, False
    if config := configs.read(OPEN_CLIP):
        return {PICTURE: partial(open_clip.steps_of, config)}, False
    raise ArgumentError(
        f"has no {PREPROCESSOR}, no {OPEN_CLIP} and no {MODEL} of timm's, so its preprocessing is not known"
    )


def _saved(steps: list[Step], choices: Choices) -> list[Step]:
    choices.allow_only("a saved recipe")
    return steps


def _parts(configs: Configs) -> dict[str, dict[str, Any]]:
    """transformers' config for each modality. Those inside a processor's config win, as they do there."""

    def own(config: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if not extractors.is_config(config):
            return {PICTURE: config}
        return dict.fromkeys(MODALITIES if config.get("image_processor_type") else [AUDIO], config)

    def nested(whole: dict[str, Any]) -> dict[str, dict[str, Any]]:
        parts: dict[str, dict[str, Any]] = {}
        for key in ("audio_processor", "feature_extractor"):
            parts |= own(whole[key]) if isinstance(whole.get(key), dict) else {}
        return parts | (
            {PICTURE: whole["image_processor"]} if isinstance(whole.get("image_processor"), dict) else {}
        )

    named = configs.named
    if named is not None and (configs.name not in (MODEL, PROCESSOR) or processors.class_of(named)):
        return nested(named) or own(named)
    flat = configs.find(PREPROCESSOR)
    return ({} if flat is None else own(flat)) | nested(configs.read(PROCESSOR))


def _from_transformers(
    configs: Configs, parts: dict[str, dict[str, Any]], modality: str, choices: Choices
) -> list[Step]:
    config, settings = parts[modality], dict(choices.settings)
    processor = find_processor(configs, config, settings)
    choices = Choices(choices.backend, settings)
    # One file can hold the keys of both, and each class ignores the other's.
    is_shared = parts.get(PICTURE) is parts.get(AUDIO)
    if modality == AUDIO:
        return extractors.steps_of(config, choices, configs, processor, processors.KNOWN if is_shared else ())
    return processors.steps_of(config, choices, configs, processor, extractors.KNOWN if is_shared else ())
