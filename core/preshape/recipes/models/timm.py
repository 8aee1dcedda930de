"""timm's `pretrained_cfg` as steps: what `create_transform` gives for evaluation."""

import math
from typing import Any

from preshape.errors import ArgumentError
from preshape.recipes.models.settings import IMAGENET, Choices, Settings, is_count
from preshape.recipes.step import Step
from preshape.recipes.steps import Crop, Layout, Normalize, Read, Resize

_DEFAULTS = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
}
_METHODS = {
    "nearest": "nearest",
    "box": "area",
    "bilinear": "bilinear",
    "bicubic": "bicubic",
    "lanczos": "lanczos",
}
_COLORS = {1: "gray", 3: "rgb"}


def is_config(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config or ("architecture" in config and "input_size" in config)


def steps_of(config: dict[str, Any], choices: Choices) -> list[Step]:
    choices.allow_only("timm's models", "pil", _DEFAULTS | IMAGENET)
    given, arguments = config.get("pretrained_cfg", config), config.get("model_args") or {}
    if not (isinstance(given, dict) and isinstance(arguments, dict)):
        raise ArgumentError('its config needs JSON objects under "pretrained_cfg" and "model_args"')
    own = {key: value for key, value in given.items() if value}
    settings = Settings(_DEFAULTS | IMAGENET | own, choices.settings)
    values, share = settings.values, settings.positive("crop_pct")
    channels, height, width = _input_size(settings, {} if "input_size" in choices.settings else arguments)
    if str(values["interpolation"]) not in _METHODS:
        raise settings.refuse("interpolation")
    if "crop_border_pixels" in values:
        raise settings.refuse("crop_border_pixels")
    mean, std = settings.per_channel("mean", channels), settings.per_channel("std", channels)

    size = math.floor(height / share), math.floor(width / share)
    fill: tuple[int, ...] | None = (0,) if size[0] < height or size[1] < width else None
    sizing: dict[str, Any] = {}
    if values["crop_mode"] == "border":
        sizing, fill = {"fit": "timm-inside"}, tuple(round(255 * each) for each in mean)
    elif values["crop_mode"] == "center":
        sizing = {"fit": "outside", "rounding": "down"} if size[0] == size[1] else {"fit": "timm-outside"}
    elif values["crop_mode"] != "squash":
        raise settings.refuse("crop_mode")
    return [
        Read("timm", color=_COLORS[channels]),
        Resize(size, **sizing, method=_METHODS[values["interpolation"]], like="pillow"),
        Crop((height, width), fill=fill),
        Normalize(mean, std),
        Layout("chw"),
    ]


def _input_size(settings: Settings, arguments: dict[str, Any]) -> tuple[int, int, int]:
    """The arguments that a model was built with can override its config."""
    size = settings.values["input_size"]
    if isinstance(size, list | tuple) and len(size) == 3:
        size = [arguments.get("in_chans") or size[0], *size[1:]]
        is_flexible = (
            any(map(arguments.get, ("dynamic_img_size", "use_naflex")))
            or arguments.get("strict_img_size") is False
        )
        if (
            (sides := arguments.get("img_size"))
            and settings.values.get("fixed_input_size")
            and not is_flexible
        ):
            size[1:] = sides if isinstance(sides, list) else [sides, sides]
        if len(size) == 3 and all(map(is_count, size)) and size[0] in _COLORS:
            return size[0], size[1], size[2]
    raise settings.refuse("input_size", "which must be 1 or 3 channels, a height and a width")
