"""Recipes that have a name."""

import re
from functools import partial

from preshape.errors import ArgumentError
from preshape.plans.geometry import Size, round_up
from preshape.recipes.models import extractors, processors, timm
from preshape.recipes.models.settings import Builder, Choices
from preshape.recipes.step import Step
from preshape.recipes.steps import Layout, Normalize, Pad, Read, Resize

FIXED: dict[str, Builder] = {
    "imagenet": partial(timm.steps_of, {"interpolation": "bilinear"}),
    "clip": partial(processors.steps_of, {"image_processor_type": "CLIPImageProcessor"}),
}
"""The presets that take no number."""
_YOLO_STRIDE = 32
_NUMBER = "0*([1-9][0-9]{0,8})"


def find_preset(model: str) -> Builder | None:
    name, colon, argument = model.partition(":")
    if name in ("yolo", "yolo-rect"):
        if not (match := re.fullmatch(f"{_NUMBER}(?:[xX×]{_NUMBER})?", argument if colon else "640")):  # noqa: RUF001
            raise ArgumentError(f"{name}: needs a whole number above 0, or WxH, not {argument!r}")
        return partial(_yolo, (int(match[2] or match[1]), int(match[1])), name == "yolo-rect")
    if name == "whisper":
        if colon and argument not in ("80", "128"):
            raise ArgumentError(f"Whisper models take 80 or 128 mel bands, not {argument!r}")
        config = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": int(argument or 80)}
        return partial(extractors.steps_of, config)
    return FIXED.get(model)


def _yolo(size: Size, is_least: bool, choices: Choices) -> list[Step]:
    """`is_least` pads only to the next multiple of the stride, as `predict` does for a .pt model."""
    choices.allow_only("this preset")
    size = round_up(size, _YOLO_STRIDE)
    return [
        Read("ultralytics", color="rgb"),
        Resize(size, fit="ultralytics", method="bilinear", like="opencv"),
        Pad(multiple_of=_YOLO_STRIDE, fill=114) if is_least else Pad(size, fill=114),
        Normalize(),
        Layout("chw"),
    ]
