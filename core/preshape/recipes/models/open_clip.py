"""OpenCLIP's config as steps: the transform that `create_model_and_transforms` gives for evaluation."""

from typing import Any

from preshape.errors import ArgumentError
from preshape.recipes.models.settings import CLIP, Choices, Settings, is_count
from preshape.recipes.step import Step
from preshape.recipes.steps import Crop, Layout, Normalize, Read, Resize

_DEFAULTS = {"mode": "RGB", "interpolation": "bicubic", "resize_mode": "shortest", "fill_color": 0, **CLIP}
_KEYS = {"size", *_DEFAULTS}
_METHODS = {"bicubic": "bicubic", "bilinear": "bilinear", "random": "bicubic"}
_FITS = {"shortest": "open_clip-outside", "longest": "open_clip-inside", "squash": "stretch"}
_OTHER_INPUTS = ("genlip_cfg", "genlap_cfg", "audio_cfg")


def is_config(config: dict[str, Any]) -> bool:
    """A whole `open_clip_config.json`, or its `preprocess_cfg` alone."""
    return _is_whole(config) or (config.keys() <= _KEYS and bool(config.keys() - {"size"}))


def _is_whole(config: dict[str, Any]) -> bool:
    return "model_cfg" in config or "preprocess_cfg" in config


def steps_of(config: dict[str, Any], choices: Choices) -> list[Step]:
    choices.allow_only("OpenCLIP's models", "pil", _KEYS)
    given = _object(config, "preprocess_cfg") if _is_whole(config) else config
    values: dict[str, Any] = _DEFAULTS | {key: value for key, value in given.items() if value is not None}
    if "model_cfg" in config:  # the model's size wins
        values["size"] = _image_size(_object(config, "model_cfg"))
    settings = Settings(values, choices.settings)
    if unknown := next((key for key in values if key not in _KEYS), None):
        raise settings.refuse_unknown(unknown)
    values = dict(settings.values)
    if "size" not in values:
        raise ArgumentError("does not say what size the model takes; set it, as in size=224")
    size = values["size"] if isinstance(values["size"], list) else [values["size"]] * 2
    if len(size) != 2 or not all(map(is_count, size)):
        raise settings.refuse("size", "which must be a number, or a height and a width")
    for key, known in (("mode", ["RGB"]), ("interpolation", _METHODS), ("resize_mode", _FITS)):
        if str(values[key]) not in known:
            raise settings.refuse(key)
    mode = values["resize_mode"]
    if mode == "longest" and values["fill_color"] != 0:  # what it means depends on the picture's mode
        raise settings.refuse("fill_color")
    is_plain = mode == "shortest" and size[0] == size[1]
    sizing: dict[str, Any] = {"fit": "outside", "rounding": "down"} if is_plain else {"fit": _FITS[mode]}
    return [
        Read("open_clip", color="rgb"),
        Resize(size, **sizing, method=_METHODS[values["interpolation"]], like="pillow"),
        *([] if mode == "squash" else [Crop(size, fill=0 if mode == "longest" else None)]),
        Normalize(settings.per_channel("mean"), settings.per_channel("std")),
        Layout("chw"),
    ]


def _image_size(model: dict[str, Any]) -> Any:
    vision = _object(model, "vision_cfg")
    is_naflex = str(vision.get("timm_model_name")).startswith("naflexvit")
    if (
        is_naflex
        or _object(vision, "timm_model_kwargs").get("use_naflex")
        or any(map(model.get, _OTHER_INPUTS))
    ):
        raise ArgumentError(
            "is one of OpenCLIP's models for sound or for patches, which preshape does not implement"
        )
    return vision.get("image_size", 224)


def _object(config: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(found := config.get(key) or {}, dict):
        raise ArgumentError(f'its config needs a JSON object under "{key}"')
    return found
