"""`identify` on real calls.

As a script, it prints a line for each call and the share that is named; with `record`, it only records a few
for the tests that run without the frameworks.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import preshape
from preshape.recipes.saving import to_record
from tests.oracle.cases import digest
from tests.parity.real_calls import CALLS

ROOT = Path(__file__).parents[2]
SIZES = [(480, 640), (500, 333), (375, 500), (427, 640)]
# docs/mismatch.md lists these.
MISSES = {
    "torchvision: grey in three channels",
    "torchvision: flipped",
    "tensorflow: MoveNet",
    "tensorflow: per_image_standardization",
    "tensorflow: default JPEG decoding",
    "opencv: cropped blob",
    "pillow: Teachable Machine",
}
RECORDED = [
    "torchvision: DCGAN",
    "keras: MobileNetV2",
    "tensorflow: cast to bytes",
    "transformers: CLIP",
]


def photograph(folder, size, turned=False):
    """A crop of the sample, continued by its mirror image. `turned` gives another picture of that size."""
    pixels = np.asarray(Image.open(ROOT / "samples/astronaut.jpg"))
    pixels = np.pad(
        np.rot90(pixels)[..., ::-1] if turned else pixels, [(0, 200), (0, 200), (0, 0)], "reflect"
    )
    path = f"{folder}/{size[0]}x{size[1]}-{turned}.jpg"
    Image.fromarray(pixels[3 : size[0] + 3, 5 : size[1] + 5]).save(path, quality=95)
    return path


def replays(recipe, call, path):
    """Within float rounding, but for whole values that a float on the edge rounded the other way."""
    theirs = np.asarray(call(path)).squeeze()
    try:
        ours = recipe(path, device="numpy").squeeze()
    except ValueError:
        return False
    if ours.shape != theirs.shape:
        return False
    levels = np.abs(ours.astype(float) - theirs) * 255 / np.ptp(theirs.astype(float))
    return levels.max() < 1.5 and (levels > (0.3 if theirs.dtype == np.float16 else 0.02)).mean() < 0.02


def examine(name, folder):
    """The best candidate, its CPU seconds, and whether it holds on another picture and on another shape."""
    number, call = list(CALLS).index(name), CALLS[name]
    size, other = SIZES[number % len(SIZES)], SIZES[(number + 1) % len(SIZES)]
    path = photograph(folder, size)
    result = np.asarray(call(path))
    start = time.process_time()
    best = preshape.identify(path, result)[0]
    seconds = time.process_time() - start
    if best.verdict == "exact":
        np.testing.assert_array_equal(best.recipe(path, device="numpy").squeeze(), result.squeeze())
    holds = [
        bool(best) and replays(best.recipe, call, photograph(folder, each, True)) for each in (size, other)
    ]
    return best, seconds, *holds


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_named_rightly_or_not_at_all(name, tmp_path):
    best, _, holds, _ = examine(name, tmp_path)
    assert bool(best) == (name not in MISSES), best
    assert holds or not best, best


def record(folder):
    """A recipe whose output has the real call's digest stands for that output, which is too large to keep."""
    path, lines = f"{folder}/in.png", []
    Image.open(ROOT / "samples/astronaut.jpg").crop((150, 40, 313, 161)).save(path)
    for name in RECORDED:
        result = np.asarray(CALLS[name](path))
        steps = to_record(preshape.identify(path, result)[0].recipe.steps)
        lines.append(
            json.dumps({"call": name, "shape": result.shape, "digest": digest(result), "recipe": steps})
        )
    (ROOT / "tests/golden/identify.jsonl").write_text("\n".join(lines) + "\n")


def report(folder):
    rows = []
    for name in CALLS:
        best, seconds, holds, carries = examine(name, folder)
        rows.append((best.verdict == "exact", bool(best), bool(best) and not holds, carries, seconds))
        doubt = "WRONG" if best and not holds else "this shape only" if best and not carries else ""
        print(f"{name}: {best.verdict} {doubt}, {seconds:.1f} s, {best.evidence['geometry']}", flush=True)
    exact, named, wrong, carried, seconds = zip(*rows, strict=True)
    print(f"{len(rows)} calls: {sum(named)} named, {sum(exact)} exactly, {sum(wrong)} wrongly")
    print(f"{sum(carried)} hold on another shape")
    print(f"CPU seconds: median {np.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (record if sys.argv[1:] == ["record"] else report)(scratch)
