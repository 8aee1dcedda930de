"""Resize and pad kernels, through the public functions.

Each contestant has its own copy of the picture, so that none finds it in the cache after another.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import preshape
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core

Case = tuple[tuple[int, int], tuple[int, int]]
SIZES: list[Case] = [
    ((3024, 4032), (224, 224)),
    ((1080, 1920), (416, 740)),
    ((1080, 1920), (360, 640)),
    ((1080, 1920), (540, 960)),
    ((749, 603), (299, 299)),
    ((141, 186), (299, 299)),
]
KINDS = {"grey": (1, np.uint8), "RGBA": (4, np.uint8), "uint16": (3, np.uint16), "float32": (3, np.float32)}


def area() -> Iterator[Table]:
    use_one_core()
    yield Table("Area", [_area(*case) for case in SIZES + _random_sizes()], 2.2, 1)
    *_, enlarging, halving, _ = _random_sizes()
    rows = [
        Row(f"{kind}, {row.case}", row.seconds)
        for kind in ("grey", "RGBA", "uint16")
        for row in (_area(*case, *KINDS[kind], True) for case in (SIZES[3], halving, SIZES[5], enlarging))
    ]
    yield Table("Area, halving and enlarging", rows, 1.2, 1)


def nearest() -> Iterator[Table]:
    use_one_core()
    yield Table("Nearest", [_nearest(*case) for case in SIZES + _random_sizes()], 1.2, 0.9)


def antialiased() -> Iterator[Table]:
    use_one_core()
    for like, targets in (("torch", (1.5, 1.1)), ("Pillow", (1, 0.75))):
        cases = [(*case, method) for method in ("bilinear", "bicubic") for case in SIZES + _random_sizes()]
        rows = [_antialiased(*case, like) for case in cases]
        over_pillow = statistics.geometric_mean(
            row.seconds.get("Pillow", 1) / row.seconds[OURS] for row in rows
        )
        note = f"{over_pillow:.1f}x Pillow itself. The peers' weights have 16 bits, and Pillow's 22."
        yield Table(
            f"Bilinear and bicubic like {like}", rows, *targets, note * (like == "Pillow"), ["Pillow"]
        )


def pad() -> Iterator[Table]:
    use_one_core()
    cases = [((600, 850), 16), ((749, 1003), 3), ((1080, 1920), 32), ((1080, 1920), 300), ((3024, 4032), 64)]
    yield Table("Mirror pad", [_pad(*case) for case in cases], 1, 0.8)


def other_pictures() -> Iterator[Table]:
    use_one_core()
    for method, measure in (("Area", _area), ("Nearest", _nearest)):
        rows = [
            Row(f"{kind}, {row.case}", row.seconds)
            for kind, layout in KINDS.items()
            for row in (measure(*case, *layout, only_opencv=True) for case in SIZES)
        ]
        yield Table(f"{method} of grey, RGBA, uint16 and float32", rows, 1)


def second_core() -> Iterator[Table]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        return
    images = np.stack([_picture((3024, 4032))] * 2)

    def on(allowed: list[int], run: Callable[[], Any]) -> Any:
        os.sched_setaffinity(0, allowed)
        return run()

    rows = []
    for case, run in {
        "area, 3024x4032 to 1000x1333": partial(preshape.resize, images[0], (1000, 1333)),
        "area, 2 of 3024x4032 to 224x224": partial(preshape.resize, images, (224, 224)),
        "bicubic like Pillow, 3024x4032 to 1000x1333": partial(
            preshape.resize, images[0], (1000, 1333), method="bicubic", like="pillow"
        ),
    }.items():
        check(np.array_equal(on(cores, run), on(cores[:1], run)), case)
        rows.append(
            race(case, {OURS: partial(on, cores, run), "one core": partial(on, cores[:1], run)}, seconds=2)
        )
    yield Table("One large call on two cores", rows, None, 1.6)


def _random_sizes() -> list[Case]:
    """New on every run, so that nothing can be tuned to them: a case of each kind."""
    random = np.random.default_rng()
    cases = []
    for low, high in ((8, 16), (3, 6), (1.1, 2), (0.4, 0.9)):
        height, width = (int(side) for side in random.integers(180, 480, 2))
        cases.append(
            (
                (int(height * random.uniform(low, high)), int(width * random.uniform(low, high))),
                (height, width),
            )
        )
    for ratio in (2, int(random.integers(3, 7))):
        height, width = (int(side) for side in random.integers(180, 480, 2))
        cases.append(((height * ratio, width * ratio), (height, width)))
    return cases


def _picture(shape: tuple[int, int], channels: int = 3, dtype: Any = np.uint8) -> Any:
    values = np.random.default_rng(0).integers(0, 256, (*shape, channels), np.uint8).astype(dtype)
    return values[..., 0].copy() if channels == 1 else values


def _name(source: tuple[int, int], size: tuple[int, int]) -> str:
    return f"{source[0]}x{source[1]} to {size[0]}x{size[1]}"


def _area(source: Any, size: Any, channels: int = 3, dtype: Any = np.uint8, only_opencv: bool = False) -> Row:
    import cv2
    import tensorflow as tf

    image, case = _picture(source, channels, dtype), _name(source, size)
    batch, tensor_size = tf.constant(image.reshape(1, *source, channels)), tf.constant(size)
    runners = {
        OURS: partial(preshape.resize, image, size),
        "OpenCV": partial(cv2.resize, image.copy(), size[::-1], interpolation=cv2.INTER_AREA),
        "TensorFlow": partial(tf.raw_ops.ResizeArea, images=batch, size=tensor_size),
    }
    expected = runners["TensorFlow"]().numpy().squeeze()
    check(np.array_equal(runners[OURS](), expected if dtype == np.float32 else np.rint(expected)), case)
    return race(
        case, {name: run for name, run in runners.items() if not (only_opencv and name == "TensorFlow")}
    )


def _nearest(
    source: Any, size: Any, channels: int = 3, dtype: Any = np.uint8, only_opencv: bool = False
) -> Row:
    import cv2
    from PIL import Image

    image, case = _picture(source, channels, dtype), _name(source, size)
    runners = {
        OURS: partial(preshape.resize, image, size, method="nearest", like="opencv"),
        "OpenCV": partial(cv2.resize, image.copy(), size[::-1], interpolation=cv2.INTER_NEAREST),
    }
    check(np.array_equal(runners[OURS](), runners["OpenCV"]()), case)
    if not only_opencv:
        runners["Pillow"] = partial(Image.fromarray(image).resize, size[::-1], Image.Resampling.NEAREST)
    return race(case, runners)


def _antialiased(source: Any, size: Any, method: str, like: str) -> Row:
    import cykooz_resizer as cykooz
    import torch
    from PIL import Image

    torch.set_num_threads(1)
    image, case = _picture(source), f"{method}, {_name(source, size)}"
    given = cykooz.ImageData(*source[::-1], cykooz.PixelType.U8x3, image.tobytes())
    target = cykooz.ImageData(*size[::-1], cykooz.PixelType.U8x3)
    curve = cykooz.FilterType.bilinear if method == "bilinear" else cykooz.FilterType.catmull_rom
    options = cykooz.ResizeOptions(cykooz.ResizeAlg.convolution(curve))
    channels_last = torch.tensor(image[None]).permute(0, 3, 1, 2)
    runners = {
        OURS: partial(preshape.resize, image, size, method=method, like=like.lower(), antialias=True),
        "cykooz.resizer": partial(cykooz.Resizer().resize, given, target, options),
        "torch": partial(torch.nn.functional.interpolate, channels_last, size, mode=method, antialias=True),
    }
    ours, torchs = runners[OURS](), runners["torch"]().permute(0, 2, 3, 1).numpy()[0]
    if like == "Pillow":
        runners[like] = partial(Image.fromarray(image).resize, size[::-1], Image.Resampling[method.upper()])
    check(np.array_equal(ours, torchs if like == "torch" else runners[like]()), case)
    runners["cykooz.resizer"]()
    for theirs in (np.frombuffer(target.get_buffer(), np.uint8), torchs):
        check(np.abs(ours.ravel().astype(int) - theirs.ravel()).mean() < 1, case)
    return race(case, runners)


def _pad(source: tuple[int, int], width: int) -> Row:
    import cv2

    image, paddings = _picture(source), [(width, width), (width, width), (0, 0)]
    case = f"{source[0]}x{source[1]} by {width}"
    runners = {
        OURS: partial(preshape.mirror_pad, image, paddings),
        "np.pad": partial(np.pad, image.copy(), paddings, "reflect"),
        "OpenCV": partial(
            cv2.copyMakeBorder, image.copy(), width, width, width, width, cv2.BORDER_REFLECT_101
        ),
    }
    check(np.array_equal(runners[OURS](), runners["OpenCV"]()), case)
    return race(case, runners)
