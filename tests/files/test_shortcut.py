"""A picture that follows another of its kind comes out as it would alone."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape import files
from preshape.files.shortcut import Shortcuts
from tests.cli.listing import contents


def exif(tags):
    (made := Image.Exif()).update(tags)
    return made.tobytes()


# Most have one size, so that only what they say tells them apart.
KINDS = [
    ("jpg", "RGB", {}),
    ("jpg", "RGB", {"subsampling": 0}),
    ("jpg", "RGB", {"dpi": (300, 300)}),
    ("jpg", "RGB", {"comment": "a comment"}),
    ("jpg", "RGB", {"exif": exif({274: 3})}),
    ("jpg", "RGB", {"exif": exif({274: 6})}),
    ("jpg", "RGB", {"exif": exif({315: "an artist", 42033: "a serial number"})}),
    ("jpg", "L", {}),
    ("jpg", "CMYK", {}),
    ("png", "RGB", {}),
    ("png", "RGB", {"transparency": (1, 2, 3)}),
    ("png", "RGBA", {}),
    ("png", "L", {}),
    ("png", "1", {}),
    ("png", "P", {}),
    ("webp", "RGB", {}),
    ("webp", "RGB", {"lossless": True}),
    ("bmp", "RGB", {}),
    ("tif", "RGB", {}),
]


@pytest.fixture(autouse=True)
def one_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("preshape.run.pools.start_method", lambda *_: None)
    os.mkdir("in")


def noise(seed, mode="RGB"):
    values = np.random.default_rng(seed).integers(0, 256, (32, 48, 4), np.uint8)
    return Image.fromarray(values).convert(mode)


def resize(output, **options):
    options = {"size": (16, 24), "device": "cpu", "jobs": 1, "check": False} | options
    report = files.resize("in", f"{output}/out", manifest=f"{output}/manifest.jsonl", **options)
    results = sorted(report.results, key=lambda each: each.input)
    return [each.as_dict() | {"output": None, "notes": each.notes} for each in results]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"format": "png", "metadata": "none"},
        {"format": "webp", "quality": 40},
        {"format": "gif"},
        {"format": "tiff", "dtype": "float32"},
        {"size": (1, 24)},
        {"size": (16, 30), "fit": "pad", "fill": "reflect", "crop": (14, 28)},
        {"size": (4, 6), "fast_decode": True, "orient": False},
        {"color": "gray", "metadata": "all"},
        {"color": "rgb"},
        {"like": "pillow", "method": "bilinear", "format": "png"},
    ],
    ids=str,
)
def test_the_outputs_results_and_manifest_are_those_of_the_long_way(options, monkeypatch):
    for number, (extension, mode, saving) in enumerate(KINDS):
        for copy in range(3):
            noise(3 * number + copy, mode).save(f"in/{number:02}-{copy}.{extension}", **saving)
    take, taken = Shortcuts.take, []
    monkeypatch.setattr(Shortcuts, "take", lambda *given: taken.append(take(*given)) or taken[-1])
    short = resize("short", **options)
    monkeypatch.setattr(Shortcuts, "take", lambda *_: False)
    assert (resize("long", **options), contents("long")) == (short, contents("short"))
    assert any(taken) == ("dtype" not in options and options.get("size") != (1, 24))


def test_damage_a_mask_and_a_world_file_are_still_noticed():
    for name in ("a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.png"):
        noise(0, "L").save(f"in/{name}")
    Path("in/b.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:-300] + b"\xff\xd9")
    Path("in/c.jgw").write_text("1\n0\n0\n-1\n0\n0\n")
    Image.fromarray(np.arange(3, dtype=np.uint8).repeat(16)[None].repeat(32, 0)).save("in/f.png")
    errors = [each.get("error", "") for each in resize("run")]
    assert ["damaged" in errors[1], "mask" in errors[5], errors.count("")] == [True, True, 4]
    assert sorted(contents("run/out")) == ["a.jpg", "c.jgw", "c.jpg", "d.jpg", "e.png"]
