"""Version 1 of the manifest must stay readable, and be what we write."""

import json
from pathlib import Path

import pytest

from preshape.errors import FileError
from preshape.io.manifest import encode_line, read_manifest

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
    lines = SAMPLE.read_bytes().splitlines(keepends=True)
    given = (
        {key: value for key, value in json.loads(line).items() if key != "version" and value}
        for line in lines
    )
    assert list(map(encode_line, given)) == lines


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    (tmp_path / "m").write_text(SAMPLE.read_text().replace(": 1,", ": 1.0,"))
    assert read_manifest(str(tmp_path / "m")) == read_manifest(str(SAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "line 1 has version 2"),
        ("1.75", '"soon"', "line 2 is not valid"),
        ("[320, 320]", "[320, null]", r'line 1 is not valid: "size" cannot be \[320, null\]'),
        ('"talk.wav"', "null", '"input_name" cannot be null'),
        ('"talk.wav"', r'"\ud800.wav"', '"input_name" cannot be "'),
        ('"index": 1,', "", 'lacks "index"'),
    ],
)
def test_another_version_or_a_bad_value_is_refused_by_line(tmp_path, old, new, message):
    (tmp_path / "m").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(FileError, match=message):
        read_manifest(str(tmp_path / "m"))
