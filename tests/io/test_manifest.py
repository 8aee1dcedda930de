"""Version 1 of the manifest must stay readable, and be what we write."""

from pathlib import Path

import pytest

from preshape.errors import FileError
from preshape.io.manifest import Entry, encode_line, read_manifest

SAMPLE = Path(__file__).with_name("manifest_v1.jsonl")


def test_the_sample_is_read():
    picture, clip = read_manifest(str(SAMPLE))
    assert (picture.input_name, picture.index, picture.size, picture.offset) == (
        "a/b.jpg",
        None,
        (320, 320),
        (0, 40),
    )
    assert (clip.output, clip.index, clip.end, clip.sample_rate) == ("talk/000001.wav", 1, 1.75, 16000)


def test_the_sample_is_written():
    sides = {"source_size": (640, 480), "size": (320, 320), "scale": (0.5, 0.5), "offset": (0, 40)}
    picture = Entry(output="out/a/b.png", index=None, **sides)
    clip = Entry(output="out/talk/000001.wav", index=1, start=1.0, end=1.75, sample_rate=16000)
    assert SAMPLE.read_bytes().splitlines(keepends=True) == [
        encode_line(picture, "../photos/a/b.jpg", "a/b.jpg", "a/b.png", "a/b.png"),
        encode_line(clip, "../talk.wav", "talk.wav", "talk/000001.wav", "talk/000001.wav"),
    ]


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    (tmp_path / "m").write_text(SAMPLE.read_text().replace(": 1,", ": 1.0,"))
    assert read_manifest(str(tmp_path / "m")) == read_manifest(str(SAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 2', "line 1 has version 2"), ("1.75", '"soon"', "line 2 is not valid")],
)
def test_another_version_or_a_bad_value_is_refused_by_line(tmp_path, old, new, message):
    (tmp_path / "m").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(FileError, match=message):
        read_manifest(str(tmp_path / "m"))
