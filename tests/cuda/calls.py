"""Every public call that takes arrays on a GPU, with small inputs. Each is a function and its arrays."""

import numpy as np

import preshape
from preshape import (
    Collate,
    CollateAudio,
    Crop,
    Layout,
    Mel,
    MultiCrop,
    Normalize,
    Patches,
    Read,
    ReadAudio,
    Recipe,
    Resize,
)
from preshape.backends import load_backend
from tests.cuda.devices import crowd, noise

RGB, GREY, RGBA = (noise(shape, np.uint8) for shape in [(7, 9, 3), (8, 6), (6, 7, 4)])
RGBA[..., 3] = 255
SIGNAL = noise((50,), np.float32) / 300
BOXES, SCORES = crowd(12)
_SCALED = [Normalize(), Layout("chw")]
_FILTER = {"like": "pillow", "method": "bicubic"}
FIXED = Recipe([Read(color="rgb"), Resize(5, fit="outside", **_FILTER), Crop(4), *_SCALED])
PADDED = Recipe(
    [Read(color="rgb"), Resize(5, fit="inside", **_FILTER), *_SCALED, Collate(pad=True, keys=["pixel_mask"])]
)
CROPS = Recipe(
    [Read(color="rgb"), MultiCrop(4, grid="got_ocr2", counts=(1, 4), **_FILTER), *_SCALED, Collate(nesting=1)]
)
PATCHES = Recipe(
    [
        Read(color="rgb"),
        Resize((8, 12), **_FILTER),
        *_SCALED,
        Patches(2, merge=2, repeat=2),
        Collate(["image_grid_thw"]),
    ]
)
SPEECH = Recipe(
    [ReadAudio(16000), Mel("kaldi", frame_length=16, frame_step=15, mels=2), CollateAudio(mask="mask")]
)


def batch_of(recipe):
    return lambda *sources, device: recipe.batch(sources, device=device)


BACK = preshape.Transform((6, 12), (8, 8), (1, 1), (-2, 1)).inverse()
SCORE_MAPS = noise((4, 4, 3), np.float32)
ANCHORS = np.float32([[[4, 4, 6], [4, 4, 6], [4, 4, 2], [4, 3.5, 2], [0.8, 0.9, 0.7]]])


def decoded(outputs, device):
    """`decode` answers on the host, so its boxes are put where the outputs were, like the other results."""
    (found,) = preshape.decode(outputs, [BACK.inverse()], head="yolo", device=device)
    return load_backend(device).deliver(found.boxes, outputs)


def _with(function, *arguments, **options):
    return lambda *arrays, device: function(*arrays, *arguments, **options, device=device)


CALLS = {
    "area": (_with(preshape.resize, (3, 4)), RGB),
    "letterbox": (_with(preshape.resize, 8, method="nearest", fit="pad", fill=114), RGB),
    "empty": (_with(preshape.resize, 3), np.empty((0, 7, 9, 3), np.uint8)),
    "pad": (_with(preshape.mirror_pad, [(1, 1)]), SIGNAL),
    "frame": (_with(preshape.frame, 8, 11, window="hann", pad_end=True), SIGNAL),
    "mel": (_with(preshape.mel, 8000, like="torch", n_fft=16, frame_step=25, mels=3), SIGNAL),
    "nms": (_with(preshape.nms, iou_threshold=0.2), BOXES, SCORES),
    "merge": (_with(preshape.merge_boxes), BOXES.astype(float), SCORES.astype(float)),
    "mask": (BACK.image, GREY),
    "depth": (_with(BACK.image, method="bilinear", fill=-1), SCORE_MAPS),
    "labels": (_with(BACK.image, method="bilinear", argmax=True), SCORE_MAPS),
    "decode": (decoded, ANCHORS),
    "colour": (FIXED, RGB),
    "grey": (FIXED, GREY),
    "alpha": (FIXED, RGBA),
    "batch": (batch_of(FIXED), GREY, RGB, RGBA),
    "padded batch": (batch_of(PADDED), GREY, RGB),
    "crops": (batch_of(CROPS), RGB[:4], GREY),
    "patches": (batch_of(PATCHES), RGB, GREY),
    "speech": (SPEECH, SIGNAL),
    "speech batch": (batch_of(SPEECH), SIGNAL, SIGNAL[:20]),
}


def arrays_in(result):
    if isinstance(result, dict):
        return arrays_in(list(result.values()))
    if isinstance(result, tuple | list):
        return [array for part in result for array in arrays_in(part)]
    return [] if result is None else [result]


def assert_as_on_numpy(name, found):
    """`found` lists the call's arrays, once they are on the host."""
    function, *inputs = CALLS[name]
    tolerance = 2e-5 if name.startswith(("mel", "speech")) else 0
    for ours, expected in zip(found, arrays_in(function(*inputs, device="numpy")), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance, strict=True)
