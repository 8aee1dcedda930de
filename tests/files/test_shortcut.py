"""A JPEG that follows another of its kind comes out as it would alone."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape import files
from preshape.atomic import write_file
from preshape.files.resizing import Resizing
from tests.cli.listing import RECORD, contents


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
    ("jpeg", "RGB", {"optimize": True}),
    ("jpg", "RGB", {"progressive": True}),
    ("jpg", "RGB", {"format": "PNG"}),
    ("png", "RGB", {"format": "JPEG"}),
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
    ("options", "has_shortcut"),
    [
        ({}, True),
        ({"format": "jpg", "metadata": "none", "quality": 40}, True),
        ({"size": (16, 30), "fit": "pad", "fill": "reflect", "crop": (14, 28)}, True),
        ({"size": (7, 9), "method": "nearest", "orient": False}, True),
        ({"color": "gray", "metadata": "all", "orient": True}, True),
        ({"color": "rgb"}, True),
        ({"format": "webp"}, False),
        ({"dtype": "float32"}, False),
        ({"size": (1, 24)}, False),
        ({"size": (4, 6), "fast_decode": True}, False),
        ({"like": "pillow", "method": "bilinear"}, False),
    ],
    ids=str,
)
def test_all_that_a_run_leaves_is_as_by_the_long_way(options, has_shortcut, monkeypatch):
    for number, (extension, mode, saving) in enumerate(KINDS):
        for copy in range(3):
            noise(3 * number + copy, mode).save(f"in/{number:02}-{copy}.{extension}", **saving)
    operate, long_ways = Resizing.__call__, []
    monkeypatch.setattr(Resizing, "__call__", lambda *given: long_ways.append(operate(*given)))
    short = resize("short", **options)
    assert (len(long_ways) < len(short)) == has_shortcut
    monkeypatch.setattr(Resizing, "shortcut_for", lambda *_: None)
    assert (resize("long", **options), contents("long")) == (short, contents("short"))
    assert sorted(Path("long/out", RECORD).read_text().split()) == sorted(
        Path("short/out", RECORD).read_text().split()
    )


def test_what_is_wrong_with_a_file_or_its_place_is_still_noticed(monkeypatch):
    monkeypatch.setattr("preshape.workers.feeder.chunk_size", lambda *_: 20)
    names = ["a", "changes", "cut", "foreign", "hole", "located", "z"]
    for name in names:
        noise(0).save(f"in/{name}.jpg", quality=95)
    sound = Path("in/a.jpg").read_bytes()
    Path("in/cut.jpg").write_bytes(sound[:-300] + b"\xff\xd9")
    Path("in/hole.jpg").write_bytes(sound[:-600] + bytes(300) + sound[-300:])
    Path("in/located.jgw").write_text("1\n0\n0\n-1\n0\n0\n")
    write_file("run/out/foreign.jpg", b"mine")

    times = itertools.count()

    def read(descriptor, size, real=os.read):
        os.utime("in/changes.jpg", (now := next(times), now))
        return real(descriptor, size)

    monkeypatch.setattr(os, "read", read)
    errors = [each.get("error", "") for each in resize("run")]
    causes = ["", "changed while", "damaged", "was kept", "damaged", "", ""]
    for cause, error in zip(causes, errors, strict=True):
        assert cause in error if cause else not error
    left = contents("run/out")
    assert (sorted(left), left["foreign.jpg"]) == (
        ["a.jpg", "foreign.jpg", "located.jgw", "located.jpg", "z.jpg"],
        b"mine",
    )


def test_its_outputs_are_skipped_or_replaced_as_the_record_says():
    for number in range(40):
        noise(number).save(f"in/{number:02}.jpg")
    resize("run")
    os.chmod("run/out/20.jpg", 0o600)
    assert {each["status"] for each in resize("run", skip_existing=True)} == {"skipped"}
    assert {each["status"] for each in resize("run", size=8, skip_existing=True)} == {"ok"}
    resize("fresh", size=8)
    assert (contents("run"), os.stat("run/out/20.jpg").st_mode & 0o777) == (contents("fresh"), 0o600)
