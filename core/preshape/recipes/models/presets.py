"""Recipes that have a name."""

import functools
from collections.abc import Callable

from preshape.errors import ArgumentError, option
from preshape.recipes.models import extractors, processors, timm
from preshape.recipes.step import Step
from preshape.recipes.steps import Layout, Normalize, Pad, Read, Resize

Preset = Callable[[str | None], list[Step]]
"""Takes the backend that was asked for."""


def refuse_backend(backend: str | None, what: str, but: str | None = None) -> None:
    if backend not in (None, but):
        raise ArgumentError(
            f"{option('backend', backend)} is a choice of transformers' image processors, not of {what}"
        )


def _imagenet(backend: str | None) -> list[Step]:
    refuse_backend(backend, "this preset", but="pil")
    return timm.steps_of({"interpolation": "bilinear"})


def _clip(backend: str | None) -> list[Step]:
    return processors.steps_of({"image_processor_type": "CLIPImageProcessor"}, dict, backend)


def _yolo(backend: str | None, number: int = 640) -> list[Step]:
    refuse_backend(backend, "this preset")
    return [
        Read("ultralytics", color="rgb"),
        Resize(number, fit="ultralytics", method="bilinear", like="opencv"),
        Pad(number, fill=114),
        Normalize(),
        Layout("chw"),
    ]


def _whisper(backend: str | None, number: int = 80) -> list[Step]:
    refuse_backend(backend, "this preset")
    if number not in (80, 128):
        raise ArgumentError(f"Whisper models take 80 or 128 mel bands, not {number}")
    return extractors.steps_of(
        {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": number}, dict
    )


PRESETS: dict[str, Callable[..., list[Step]]] = {
    "imagenet": _imagenet,
    "clip": _clip,
    "yolo": _yolo,
    "whisper": _whisper,
}
_NUMBERED = {"yolo": "SIZE", "whisper": "MELS"}
"""Those that take a number after a colon, and what it is."""
NAMES = ", ".join([*PRESETS, *(f"{name}:{number}" for name, number in _NUMBERED.items())])


def find_preset(model: str) -> Preset | None:
    name, colon, number = model.partition(":")
    if not (colon and name in _NUMBERED):
        return PRESETS.get(model)
    if not (number.isascii() and number.isdigit() and 0 < len(number) < 10 and int(number)):
        raise ArgumentError(f"{name}:{_NUMBERED[name]} needs a whole number above 0, not {number!r}")
    return functools.partial(PRESETS[name], number=int(number))
