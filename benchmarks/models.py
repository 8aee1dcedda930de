"""Models' inputs on one core, beside torchvision and transformers."""

import json
import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import photographs
from benchmarks.measure import OURS, Table, check, race, use_one_core

_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_CONFIG = {
    "image_processor_type": "BitImageProcessor",
    "size": {"shortest_edge": 256},
    "crop_size": {"height": 224, "width": 224},
    "image_mean": _MEAN,
    "image_std": _STD,
}
_SIZES = [(500, 375), (640, 480), (1280, 720), (1920, 1080), (4032, 3024)]
# With the settings of Qwen2-VL, LLaVA 1.6, SmolVLM-256M and InternVL3.
VISION_LANGUAGE = {
    "Qwen2-VL": {"image_processor_type": "Qwen2VLImageProcessor", "min_pixels": 3136, "max_pixels": 12845056},
    "LLaVA-NeXT": {
        "image_processor_type": "LlavaNextImageProcessor",
        "size": {"shortest_edge": 336},
        "crop_size": {"height": 336, "width": 336},
    },
    "SmolVLM": {
        "image_processor_type": "SmolVLMImageProcessor",
        "size": {"longest_edge": 2048},
        "max_image_size": {"longest_edge": 512},
    },
    "InternVL": {
        "image_processor_type": "GotOcr2ImageProcessor",
        "size": {"height": 448, "width": 448},
        "crop_to_patches": True,
        "image_mean": _MEAN,
        "image_std": _STD,
    },
}


def model_inputs() -> Iterator[Table]:
    use_one_core()
    import simplejpeg
    import torch
    from PIL import Image
    from torchvision.io import decode_image
    from torchvision.transforms import v2
    from transformers import BitImageProcessor

    import preshape

    torch.set_num_threads(1)
    processor = BitImageProcessor.from_dict(_CONFIG)
    steps = v2.Compose(
        [
            v2.Resize(256, v2.InterpolationMode.BICUBIC),
            v2.CenterCrop(224),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(_MEAN, _STD),
        ]
    )

    def with_torchvision(path: str) -> torch.Tensor:
        return steps(decode_image(path))

    def with_transformers(path: str) -> torch.Tensor:
        return processor(Image.open(path), return_tensors="pt")["pixel_values"][0]

    def only_decode(path: str) -> np.ndarray:
        return simplejpeg.decode_jpeg(Path(path).read_bytes())

    from_file = {"torchvision": with_torchvision, "transformers": with_transformers}
    in_memory, decoding, floor = [], [], []
    drawn = [(width, int(width * random.uniform(0.6, 1.4))) for width in random.sample(range(500, 3000), 3)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(json.dumps(_CONFIG))
        recipe = preshape.Recipe.from_model(folder)
        for size in _SIZES + drawn:
            case = f"{size[0]}x{size[1]}" + " (random)" * (size in drawn)
            path = str(Path(folder, case, *photographs(Path(folder, case), 1, size)))
            pixels = preshape.load(path)
            check(np.array_equal(recipe(path), with_transformers(path)), case)
            tensor = torch.from_numpy(pixels).permute(2, 0, 1)
            layouts = {"torchvision": tensor, "torchvision on planes": tensor.contiguous()}
            peers = {name: partial(steps, each) for name, each in layouts.items()}
            in_memory.append(race(case, {OURS: partial(recipe, pixels), **peers}))
            ours = {OURS: partial(recipe, path)}
            decoding.append(race(case, ours | {name: partial(run, path) for name, run in from_file.items()}))
            floor.append(race(case, ours | {"decoding alone": partial(only_decode, path)}))
    yield Table("DINOv2's input from an array", in_memory, 2.5, 1.3)
    yield Table("DINOv2's input from a JPEG", decoding, 1.5, 1.2)
    yield Table("The same, beside its decoder", floor, 0.85)


def vision_language() -> Iterator[Table]:
    use_one_core()
    import torch
    import transformers

    import preshape

    torch.set_num_threads(1)
    rows, width = [], random.randrange(700, 3000)
    sizes = [
        (640, 480),
        (1280, 720),
        (1920, 1080),
        (4032, 3024),
        (width, int(width * random.uniform(0.6, 1.4))),
    ]
    with tempfile.TemporaryDirectory() as folder:
        pictures = [
            preshape.load(Path(folder, str(size), *photographs(Path(folder, str(size)), 1, size)))
            for size in sizes
        ]
        for name, config in VISION_LANGUAGE.items():
            Path(folder, "preprocessor_config.json").write_text(json.dumps(config))
            recipe = preshape.Recipe.from_model(folder)
            processor = transformers.AutoImageProcessor.from_pretrained(folder)
            for size, pixels in zip(sizes, pictures, strict=True):
                case = f"{name}, {size[0]}x{size[1]}" + " (random)" * (size is sizes[-1])
                ours, theirs = (
                    partial(recipe.batch, [pixels]),
                    partial(processor, [pixels], return_tensors="pt"),
                )
                found, expected = ours(), theirs()
                check(found.keys() == expected.keys(), case)
                check(all(np.array_equal(found[key], expected[key]) for key in found), case)
                del found, expected
                rows.append(race(case, {OURS: ours, "transformers": theirs}))
    note = "Every array of a batch of one, beside transformers' default back end, torchvision."
    yield Table("Vision-language models' input from an array", rows, 3, 2, note)
