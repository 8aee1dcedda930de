"""transformers' and timm's own preprocessing, on random settings."""

import json

import numpy as np
import transformers

from preshape import Recipe
from preshape.recipes.models.families import FAMILIES

RESIZE_FLOATS = ("depth_pro", "dinov3_vit", "rf_detr")
BACKENDS = [
    (family, backend) for family in FAMILIES for backend in ("torchvision", "pil")[: 1 + family.has_pil]
]
transformers.logging.set_verbosity_error()


def live_class(family, backend):
    return getattr(transformers, f"{family.stem}ImageProcessor{'Pil' * (backend == 'pil')}")


def plain_config(family):
    config = {"image_processor_type": f"{family.stem}ImageProcessor"}
    return config | ({"apply_ocr": False} if "apply_ocr" in family.refuses else {})


def recipe_of(config, backend, folder):
    (folder / ("config.json" if "pretrained_cfg" in config else "preprocessor_config.json")).write_text(
        json.dumps(config)
    )
    return Recipe.from_model(folder, backend=backend)


def live_batch(family, backend, config, sources):
    processor = live_class(family, backend).from_dict(json.loads(json.dumps(config)))
    return {key: value.numpy() for key, value in processor(sources, return_tensors="pt").items()}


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
    }
    config |= {key: value for key, value in choices.items() if random.random() < 0.3}
    if config.get("do_center_crop"):  # without a size, most classes would only fail
        config.setdefault("crop_size", always["crop_size"])
    return config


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


def live_yolo(bgr, size):
    import torch
    from ultralytics.data.augment import LetterBox

    boxed = LetterBox((size, size))(image=bgr)
    return (
        torch.from_numpy(np.ascontiguousarray(boxed[..., ::-1].transpose(2, 0, 1))).float().div_(255).numpy()
    )
