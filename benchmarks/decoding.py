"""A model's raw outputs back to the source, beside Ultralytics and torch."""

import os
from collections.abc import Iterator

import numpy as np

import preshape
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core

_SOURCE = (720, 1280)


def decoding() -> Iterator[Table]:
    use_one_core()
    os.environ["YOLO_OFFLINE"] = "1"
    import torch

    torch.set_num_threads(1)
    note = "Ultralytics' `non_max_suppression`, with torchvision's kernel, and `scale_boxes`."
    yield Table("Decoding YOLO's output", [_boxes()], 3, 3, note)
    note = "`interpolate`, and then `argmax` or the indices of `max`. torch holds 553 MB of resized logits."
    yield Table("Logits to labels", [_labels()], 4, 4, note)


def _boxes() -> Row:
    import torch
    import torchvision  # noqa: F401 (Ultralytics uses its quicker NMS only if it is imported)
    from ultralytics.utils.nms import non_max_suppression
    from ultralytics.utils.ops import scale_boxes

    random = np.random.default_rng(0)
    raw = random.uniform(0, 0.01, (1, 84, 8400)).astype(np.float32)
    raw[0, :4] = random.uniform(10, 630, (4, 8400))
    anchors, seen = random.choice(8400, 400, replace=False), np.arange(400) % 40
    objects = random.uniform((60, 160, 30, 30), (580, 480, 200, 200), (40, 4))
    raw[0][:4, anchors] = (objects[seen] + random.normal(0, 2, (400, 4))).T
    raw[0][4 + random.integers(80, size=40)[seen], anchors] = random.uniform(0.3, 0.95, 400)
    recipe, tensor = preshape.Recipe.from_model("yolo"), torch.tensor(raw)

    def ours() -> np.ndarray:
        return preshape.decode(raw, [recipe.transform(_SOURCE)], head="yolo")[0].boxes

    def theirs() -> np.ndarray:
        (rows,) = non_max_suppression(tensor, 0.25, 0.7)
        return scale_boxes((640, 640), rows[:, :4], _SOURCE).numpy()

    case = "(1, 84, 8400), 400 candidates"
    check(np.allclose(ours(), theirs(), rtol=0, atol=0.01), case)
    return race(case, {OURS: ours, "Ultralytics": theirs})


def _labels() -> Row:
    import torch

    logits = np.random.default_rng(0).normal(size=(150, 128, 128)).astype(np.float32)
    back = preshape.Recipe([preshape.Resize(512)]).transform(_SOURCE).inverse()

    def ours() -> np.ndarray:
        return back.image(logits, method="bilinear", layout="chw", argmax=True)

    def resized() -> torch.Tensor:
        return torch.nn.functional.interpolate(torch.from_numpy(logits)[None], _SOURCE, mode="bilinear")[0]

    peers = {"torch, argmax": lambda: resized().argmax(0), "torch, max": lambda: resized().max(0).indices}
    case = "150 classes of 128x128 to 1280x720"
    check((ours() != peers["torch, max"]().numpy()).mean() < 1e-4, case)
    return race(case, {OURS: ours, **peers}, rounds=3)
