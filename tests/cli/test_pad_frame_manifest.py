import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image

from tests.io.audio_files import noise


@pytest.fixture
def run(cli):
    os.mkdir("in")
    return lambda line: cli(*line.split(), "--manifest", "m.jsonl")


def lines(*keys):
    return [[json.loads(line).get(key) for key in keys] for line in Path("m.jsonl").read_text().splitlines()]


def check_resuming(run, line, other_size):
    """A resumed run writes the same manifest and no output, and makes outputs of other options again."""
    first = Path("m.jsonl").read_text()
    os.remove("m.jsonl")
    assert {record["status"] for record in run(f"{line} --skip-existing --json").records} == {"skipped"}
    assert Path("m.jsonl").read_text() == first
    records = run(f"{line} {other_size} --skip-existing --json").records
    assert {record["status"] for record in records} == {"ok"}


@pytest.mark.parametrize("flags", ["", "--format npy", "--format json"])
def test_pad_records_where_the_source_lies(run, flags):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (8, 6)).save("in/a.jpg", exif=exif)
    np.save("in/b.npy", np.zeros((4, 5)))
    np.savez("in/c.npz", x=np.zeros((4, 5)), **({} if flags else {"label": 1}))
    Path("in/d.json").write_text("[[1, 2], [3, 4]]")
    line = f"pad in -o out --pad 1:2,3:4 --repeat {flags}"
    assert run(line).code == 0
    picture, *arrays = lines("index", "source_size", "size", "scale", "offset")
    assert (picture, arrays) == ([None, [6, 8], [13, 11], [1, 1], [3, 1]], [[None] * 5] * 3)
    check_resuming(run, line, "--pad 1")


@pytest.mark.parametrize("flags", ["", "--format npy"])
def test_padded_audio_covers_its_source(run, flags):
    soundfile.write("in/a.flac", noise(4000, 2), 8000)
    line = f"pad in -o out --pad 0.1s {flags}"
    assert run(line).code == 0
    assert lines("index", "start", "end", "sample_rate") == [[None, 0, 0.5, 8000]]
    check_resuming(run, line, "--pad 1")


@pytest.mark.parametrize(
    ("flags", "rate", "spans"),
    [
        ("--pad-end", 8000, [(0, 0.4), (0.2, 0.6), (0.4, 4801 / 8000), (0.6, 4801 / 8000)]),
        ("--center --rate 1k", 1000, [(0, 0.2), (0, 0.4), (0.2, 0.6), (0.4, 4801 / 8000)]),
    ],
)
def test_clips_have_their_times_in_the_source(run, flags, rate, spans):
    soundfile.write("in/a.flac", noise(4801, 2), 8000)
    line = f"frame in -o out --format wav --length 0.4s --step 50% {flags}"
    assert run(line).code == 0
    assert lines("output_name", "index", "start", "end", "sample_rate") == [
        [f"a/00000{index}.wav", index, *span, rate] for index, span in enumerate(spans)
    ]
    check_resuming(run, line, "--step 0.1s")


def test_frames_in_arrays_have_a_line_a_file(run):
    soundfile.write("a.wav", noise(4100, 2), 8000)
    line = "frame a.wav -o first --length 1000 --channel 1"
    assert run(line).code == 0
    assert lines("output", "index", "start", "end") == [["first/a.npy", None, 0, 0.5]]
    check_resuming(run, line, "--step 10")
    np.savez("in/a.npz", x=np.zeros(9), y=np.zeros((8, 2)))
    tifffile.imwrite("in/b.tif", np.zeros((6, 5, 5), np.uint8))
    line = "frame in -o out --length 3 --axis 0 --as-array"
    assert run(line).code == 0
    assert lines("output") == [["out/a.npz"], ["out/b.npy"]]
    check_resuming(run, line, "--step 1")
