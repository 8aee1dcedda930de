"""A transformers image processor's config as steps. What would not give its exact tensor is refused."""

import re
from collections.abc import Callable
from typing import Any

from preshape.errors import ArgumentError, warn_caller
from preshape.recipes.models.families import FAMILIES, Family
from preshape.recipes.models.settings import refuse_own_code
from preshape.recipes.models.stages import Processor
from preshape.recipes.step import Step
from preshape.recipes.steps import Read

BACKENDS = ("torchvision", "pil")
_CLASS = re.compile(r"(\w+?)(?:ImageProcessor(?:Fast)?|FeatureExtractor)")
# These are about labels, text, the container of the result, or a switch that is refused or off.
_IRRELEVANT = re.compile(
    r"_.*|.*_type|processor_class|auto_map|transformers_version|(input_)?data_format|device|return_tensors|"
    r"disable_grouping|format|return_segmentation_masks|do_convert_annotations|(do_)?reduce_labels|num_labels|"
    r"ignore_index|mask_(pad_)?size|image_seq_length|ocr_lang|tesseract_config|pan_and_scan_.*|codebook_.*|"
    r"mask_group_.*|input_size_patches|total_mask_patches|keypoint_heatmap_.*|prompt_scale_to_meter|"
    r"background_color|size_divisibility|image_size|.*_tokens?(_id)?|chat_template|min_pixels|max_pixels"
)
_KNOWN = {"do_pad", "pad_size"} | {
    key for each in FAMILIES for key in (*each.defaults, *each.refuses, *each.fixed, *each.old_names)
}


def class_of(config: dict[str, Any]) -> Any:
    return config.get("image_processor_type") or config.get("feature_extractor_type")


def steps_of(
    config: dict[str, Any], model_config: Callable[[], dict[str, Any]], backend: str | None
) -> list[Step]:
    """`model_config` is read only if `config` names no class."""
    family = _family_of(config, model_config)
    if backend == "pil" and not family.has_pil:
        message = (
            f"{family.stem}ImageProcessor has no pil back end, so as in transformers, torchvision's is used"
        )
        warn_caller(message)
    # A null switch is off, but a null size is the class's own.
    given = {key: value for key, value in config.items() if value is not None or key != "size"}
    renamed = {new: config[old] for old, new in family.old_names.items() if old in config}
    values = family.defaults | renamed | given | family.fixed
    processor = Processor(values, backend == "pil" and family.has_pil)
    for key, value in processor.values.items():
        if value and (key in family.refuses or not (key in _KNOWN or _IRRELEVANT.fullmatch(key))):
            unknown = "a setting that preshape does not know; if it changes no pixel, take it out"
            raise processor.refuse(key) if key in family.refuses else processor.refuse(key, unknown)
    for stage in family.stages:
        stage(processor)
    like = "transformers-pil" if processor.is_pil else "transformers"
    read = Read(like, color=processor.color, blend=processor.is_on("do_convert_rgb"))
    return [read, *processor.steps, *processor.last_steps()]


def _family_of(config: dict[str, Any], model_config: Callable[[], dict[str, Any]]) -> Family:
    refuse_own_code(config)
    model = {} if class_of(config) else model_config()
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
