"""A transformers image processor's config as steps. What would not give its exact tensor is refused."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from preshape.errors import ArgumentError, warn_caller
from preshape.recipes.models.auto_processors import NO_PROCESSOR, AutoProcessor
from preshape.recipes.models.configs import MODEL, Configs
from preshape.recipes.models.families import FAMILIES, Family
from preshape.recipes.models.settings import Choices, Settings
from preshape.recipes.models.stages import Processor
from preshape.recipes.step import Step
from preshape.recipes.steps import Collate, Read

BACKENDS = ("torchvision", "pil")
_CLASS = re.compile(r"(\w+?)(?:ImageProcessor(?:Fast)?|FeatureExtractor)")
# These are about labels, text, video, the container of the result, or a switch that is refused or off.
_IRRELEVANT = re.compile(
    r"_.*|.*_type|processor_class|auto_map|transformers_version|(input_)?data_format|device|return_tensors|"
    r"disable_grouping|format|return_segmentation_masks|do_convert_annotations|(do_)?reduce_labels|num_labels|"
    r"ignore_index|mask_(pad_)?size|image_seq_length|ocr_lang|tesseract_config|codebook_.*|video_sampling|"
    r"mask_group_.*|input_size_patches|total_mask_patches|keypoint_heatmap_.*|prompt_scale_to_meter|"
    r"background_color|.*_tokens?(_id)?|chat_template"
)
# Published configs still have these, and no class reads them.
_UNUSED = "size_divisibility image_size img_size do_flip_channels aspect_ratio_setting max_splits_per_img"
_EVERY_CLASS_TAKES = {"do_pad", "pad_size"}
_ONLY_IN_CONFIGS = ("max_size", "use_square_size")
KNOWN = {*_EVERY_CLASS_TAKES, *_UNUSED.split()} | {
    key for each in FAMILIES for key in (*each.defaults, *each.refuses, *each.fixed, *each.old_names)
}


def class_of(config: dict[str, Any]) -> Any:
    return config.get("image_processor_type") or config.get("feature_extractor_type")


def call_keywords(family: Family) -> set[str]:
    """The settings that a call can override."""
    return {*_EVERY_CLASS_TAKES, *family.defaults, *family.refuses} - {*family.fixed, *_ONLY_IN_CONFIGS}


def steps_of(
    config: dict[str, Any],
    choices: Choices,
    configs: Configs | None = None,
    auto: AutoProcessor = NO_PROCESSOR,
    ignored: Collection[str] = (),
) -> list[Step]:
    family = _family_of(config, configs or Configs())
    name = f"{family.stem}ImageProcessor"
    choices.allow_only(name, choices.backend, call_keywords(family))
    if choices.backend == "pil" and not family.has_pil:
        warn_caller(f"{name} has no pil back end, so as in transformers, torchvision's is used")
    # A null switch is off, but a null size is the class's own.
    given = {key: value for key, value in config.items() if value is not None or key != "size"}
    renamed = {new: config[old] for old, new in family.old_names.items() if old in config}
    call = {**auto.picture, **choices.settings}
    if "spatial_merge_size" in auto.own:
        own = Settings(auto.own)
        call["patch_size"] = own.count("patch_size") * own.count("spatial_merge_size")
    values = family.defaults | renamed | given | family.fixed
    processor = Processor(values, call, choices.backend == "pil" and family.has_pil)
    for key, value in processor.values.items():
        if value and key in family.refuses:
            raise processor.refuse(key)
        if value and not (key in KNOWN or key in ignored or _IRRELEVANT.fullmatch(key)):
            raise processor.refuse_unknown(key)
    for stage in family.stages:
        stage(processor)
    like = "transformers-pil" if processor.is_pil else "transformers"
    read = Read(like, color=processor.color, blend=processor.is_on("do_convert_rgb"))
    keys = [key for key in (*processor.keys, *auto.adds.split()) if key not in auto.drops.split()]
    collate = replace(
        Collate(tuple(keys), pad=processor.pads_batch, nesting=processor.nesting), **auto.collate
    )
    last = [processor.layout, processor.patches, collate if collate != Collate() else None]
    return [read, *processor.steps, *filter(None, last)]


def _family_of(config: dict[str, Any], configs: Configs) -> Family:
    model = {} if class_of(config) else configs.read(MODEL)
    if name := class_of(config) or model.get("image_processor_type"):
        stem = match[1] if (match := _CLASS.fullmatch(str(name))) else None
        found, what = [family for family in FAMILIES if family.stem == stem], f"the class {name}"
    elif kind := model.get("model_type"):
        found, what = [family for family in FAMILIES if kind in family.model_types], f"the model type {kind}"
    else:
        raise ArgumentError(
            'names no "image_processor_type", and no config.json beside it has a "model_type"'
        )
    if not found:
        raise ArgumentError(f"has {what}, whose preprocessing preshape does not implement")
    return found[0]
