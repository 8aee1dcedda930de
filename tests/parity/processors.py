"""transformers' and timm's own preprocessing, on random settings."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import transformers

from preshape import Recipe
from preshape.recipes.models.families import FAMILIES
from preshape.recipes.models.processors import call_keywords
from tests.oracle.model_cases import write_model

RESIZE_FLOATS = ("depth_pro", "dinov3_vit", "rf_detr")
NESTED = ("idefics3", "smolvlm", "mllama")
_REFUSED = {
    "donut": '"resample": 0|cannot be padded',
    "gemma3": '"do_resize": (False|None)',
    "lfm2_vl": '"do_pad": (False|None)',
    "pixtral": '"do_center_crop": True',
    **dict.fromkeys(("idefics3", "smolvlm"), '"do_rescale": (False|None)'),
    **dict.fromkeys(("janus", "deepseek_vl"), 'the call has "resample": 0'),
    **dict.fromkeys(("gemma4", "siglip2"), "patches, and `count` is"),
}
BACKENDS = [
    (family, backend) for family in FAMILIES for backend in ("torchvision", "pil")[: 1 + family.has_pil]
]
transformers.logging.set_verbosity_error()


def live_class(family, backend):
    return getattr(transformers, f"{family.stem}ImageProcessor{'Pil' * (backend == 'pil')}")


def plain_config(family):
    config = {"image_processor_type": f"{family.stem}ImageProcessor"}
    return config | ({"apply_ocr": False} if "apply_ocr" in family.refuses else {})


def recipe_of(config, backend, folder, settings=None):
    (folder / ("config.json" if "pretrained_cfg" in config else "preprocessor_config.json")).write_text(
        json.dumps(config)
    )
    return Recipe.from_model(folder, backend=backend, **settings or {})


def live_batch(family, backend, config, sources, settings=None):
    """Each source is a sample of its own."""
    processor = live_class(family, backend).from_dict(json.loads(json.dumps(config)))
    samples = [[source] for source in sources] if family.name in NESTED else sources
    batch = processor(samples, return_tensors="pt", **json.loads(json.dumps(settings or {})))
    return {key: np.asarray(value) for key, value in batch.items()}


def is_refused_on_purpose(family, error):
    """What the class can do, and the docs say that we refuse. Any other refusal is a fault."""
    # torchvision has no box filter, and so takes it only where the size stays.
    is_box = '"resample": 4' in str(error)
    return is_box or re.search(_REFUSED.get(family.name, "(?!)"), str(error))


def random_case(family, random):
    """A config, and for a third of them some settings of the call that override it."""
    config, other = random_config(family, random), random_config(family, random)
    keys = [key for key in other if key in call_keywords(family) and random.random() < 0.3]
    return config, {key: other[key] for key in keys} if random.random() < 1 / 3 else {}


def random_config(family, random):
    """Small sizes, in any of their spellings, and about a third of the class's other settings changed."""

    def side():
        return int(random.integers(24, 90))

    def pick(*options):
        return options[random.integers(len(options))]

    def switch():
        return pick(True, True, False, None)

    boxes = [
        side(),
        [side(), side()],
        {"height": side(), "width": side()},
        dict.fromkeys(("height", "width"), side()),
    ]
    sizes = [
        *boxes,
        {"shortest_edge": side()},
        {"shortest_edge": side(), "longest_edge": side() + 50},
        {"longest_edge": side()},
        {"max_height": side(), "max_width": side()},
    ]
    default = live_class(family, "torchvision")()
    own = dict(default.size or {})
    usual = [size for size in sizes if isinstance(size, dict) and set(size) == set(own)] or sizes
    config = plain_config(family) | {"size": pick(*usual) if random.random() < 0.6 else pick(*sizes)}
    if "merge_size" in family.defaults:
        config["size"] = {"shortest_edge": side() ** 2 // 2, "longest_edge": (side() + 50) ** 2}
    always = {
        "crop_size": {"shortest_edge": side()} if family.name == "bridgetower" else pick(*boxes),
        "pad_size": pick(160, {"height": 170, "width": 200}),
        "max_num_patches": pick(9, 16, 30),
    }
    config |= {key: value for key, value in always.items() if getattr(default, key, None)}
    config |= _small_grids(family, config, side, pick)
    choices = {
        **always,
        **{key: switch() for key in vars(default) if key.startswith("do_") and key not in family.refuses},
        **{
            key: switch()
            for key in ("do_center_crop", "do_pad", "keep_aspect_ratio", "include_top", "rescale_offset")
        },
        "resample": pick(0, 1, 2, 3, 4),
        "rescale_factor": pick(1 / 255, 1 / 127.5, 0.0078, 1.0),
        "image_mean": pick(0.4, random.uniform(0.1, 0.9, 3).tolist()),
        "image_std": pick(0.3, random.uniform(0.1, 0.9, 3).tolist()),
        "crop_pct": pick(0.875, 0.95, 1.0, 1.15),
        "size_divisor": pick(1, 7, 16, None),
        "ensure_multiple_of": pick(1, 8, 14),
        "patch_size": pick(4, 7, 8),
        "merge_size": pick(1, 2, 3),
        "temporal_patch_size": pick(1, 2),
        "min_size": pick(1, 30),
        "max_size": side() + 60,
        "min_pixels": side() ** 2 // 2,
        "max_pixels": (side() + 50) ** 2,
        "default_to_square": pick(True, False),
        "pad_and_return_pixel_mask": pick(True, False),
        **{key: switch() for key in ("crop_to_patches", "use_thumbnail", "return_row_col_info")},
    }
    config |= {key: value for key, value in choices.items() if random.random() < 0.3}
    if config.get("do_center_crop"):  # without a size, most classes would only fail
        config.setdefault("crop_size", always["crop_size"])
    return config


def _small_grids(family, config, side, pick):
    """The settings of the multi-crop families, at a scale where small pictures get several crops."""
    tile, patch = side() // 2, pick(2, 4)
    step = pick(tile, tile, tile, side())
    square = {"height": tile, "width": tile}
    pinpoints = [[step * pick(1, 2, 3), step * pick(1, 2, 3)] for _ in range(pick(1, 4, 8))]
    llava = {"image_grid_pinpoints": pinpoints, "crop_size": square}
    tiled = {"min_patches": pick(1, 1, 2, 4), "max_patches": pick(1, 4, 6, 12), "crop_to_patches": True}
    idefics = {"max_image_size": {"longest_edge": tile}}
    return {
        "llava_next": llava | {"size": pick({"shortest_edge": tile}, square, config["size"])},
        "llava_onevision": llava
        | {"size": pick(square, square, config["size"]), "crop_size": pick(None, square)},
        "idefics3": idefics,
        "smolvlm": idefics,
        "got_ocr2": tiled,
        "cohere2_vision": tiled,
        "mllama": {"size": pick(square, tile), "max_image_tiles": pick(1, 2, 4, 6)},
        "lfm2_vl": {
            "encoder_patch_size": patch,
            "tile_size": patch * pick(4, 6, 8),
            "downsample_factor": pick(1, 2, 3),
            "min_tiles": pick(1, 2),
            "max_tiles": pick(2, 6, 10),
            "min_image_tokens": pick(4, 16),
            "max_image_tokens": pick(16, 64, 256),
            "max_pixels_tolerance": pick(1.0, 1.5, 2.0),
        },
        "gemma3": {
            "do_pan_and_scan": pick(True, True, False),
            "pan_and_scan_min_crop_size": pick(8, 25, 50),
            "pan_and_scan_max_num_crops": pick(1, 2, 4),
            "pan_and_scan_min_ratio_to_activate": pick(1.0, 1.2, 2.0),
        },
        "gemma4": {
            "patch_size": patch,
            "pooling_kernel_size": pick(1, 2, 3),
            "max_soft_tokens": pick(70, 140),
        },
    }.get(family.name, {})


def random_timm_config(random):
    height = int(random.integers(16, 80))
    return {
        "input_size": [3, height, int(random.choice([height, random.integers(16, 80)]))],
        "interpolation": str(random.choice(["nearest", "bilinear", "bicubic", "lanczos", "box"])),
        "crop_pct": float(random.choice([0.875, 0.9, 0.95, 1.0, 1.15])),
        "crop_mode": str(random.choice(["center", "squash", "border"])),
        "mean": random.uniform(0, 1, 3).tolist(),
        "std": random.uniform(0.1, 1, 3).tolist(),
        "test_input_size": [3, 288, 288],
        "test_crop_pct": 1.0,
    }


def live_timm(config, image):
    from timm.data import create_transform, resolve_data_config

    return create_transform(**resolve_data_config(pretrained_cfg=config))(image.convert("RGB")).numpy()


def random_open_clip_config(random):
    height = int(random.integers(16, 80))
    size = height if random.random() < 0.6 else [height, int(random.integers(16, 80))]
    choices = {
        "mean": random.uniform(0, 1, 3).tolist(),
        "std": random.uniform(0.1, 1, 3).tolist(),
        "interpolation": str(random.choice(["bilinear", "bicubic", "random"])),
        "resize_mode": str(random.choice(["shortest", "longest", "squash"])),
        "size": 99,
    }
    vision = {"image_size": size, "layers": 1, "width": 64, "patch_size": 16}
    text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    return {
        "model_cfg": {"embed_dim": 8, "vision_cfg": vision, "text_cfg": text},
        "preprocess_cfg": {key: value for key, value in choices.items() if random.random() < 0.8},
    }


def live_open_clip(config, image):
    import open_clip

    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), open_clip_config=config)
        return open_clip.create_model_and_transforms(f"local-dir:{folder}")[2](image).numpy()


def live_yolo(bgr, size, is_least=False):
    """As `predict` does it, which takes the least rectangle for a .pt model."""
    import torch
    from ultralytics.data.augment import LetterBox
    from ultralytics.utils.checks import check_imgsz

    boxed = LetterBox(check_imgsz(size, min_dim=2), auto=is_least)(image=bgr)
    return (
        torch.from_numpy(np.ascontiguousarray(boxed[..., ::-1].transpose(2, 0, 1))).float().div_(255).numpy()
    )
