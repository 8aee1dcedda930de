"""What an audio file holds besides its samples is kept by `pad`, or its loss is told."""

import struct
from pathlib import Path

import pytest
import soundfile
from PIL import Image

from tests.io.audio_files import ffmpeg_bytes, libsndfile_bytes, noise, tone, with_wav_length
from tests.io.picture_makers import encoded

COVER = encoded(Image.new("RGB", (4, 4)), "PNG")
PLAIN = libsndfile_bytes(noise(4000), "WAV")


@pytest.fixture
def lacks(cli):
    def pad(data, extension):
        Path("in").write_bytes(data)
        (record,) = cli("pad", "in", "-o", f"out.{extension}", "--pad", "1", "--json").records
        assert record["status"] == "ok"
        return "".join(each.partition("the output lacks the input's ")[2] for each in record["warnings"])

    return pad


def with_chunk(data, name, body):
    order = "big" if data.startswith(b"FORM") else "little"
    data += name + len(body).to_bytes(4, order) + body
    return data[:4] + (len(data) - 8).to_bytes(4, order) + data[8:]


def id3(name, body):
    frame = name + len(body).to_bytes(4) + bytes(2) + body
    return b"ID3\3\0\0\0\0" + bytes(divmod(len(frame), 128)) + frame


@pytest.mark.parametrize(
    ("container", "name", "body", "expected"),
    [
        ("WAV", b"cue ", struct.pack("<II4x4s8xI", 1, 1, b"data", 9), "cue points"),
        ("RF64", b"cue ", struct.pack("<II4x4s8xI", 1, 1, b"data", 9), "cue points"),
        ("WAV", b"bext", bytes(602), "broadcast (bext) data"),
        ("WAV", b"iXML", b"<a/>", "application-specific chunks"),
        ("WAV", b"LIST", b"INFOIENG\2\0\0\0a\0", "ieng tag"),
        ("WAV", b"LIST", b"INFOINAM\2\0\0\0a\0", ""),
        ("WAV", b"JUNK", bytes(8), ""),
        ("AIFF", b"MARK", struct.pack(">HHI2x", 1, 1, 9), "cue points"),
    ],
    ids=lambda value: "" if len(value) > 8 else None,
)
def test_chunks(lacks, container, name, body, expected):
    assert lacks(with_chunk(libsndfile_bytes(noise(4000), container), name, body), "wav") == expected


def test_samples_under_a_header_without_a_length_are_no_chunks(lacks):
    assert lacks(with_wav_length(PLAIN, 0), "wav") == ""


def test_cover_art_and_unusual_tags(lacks):
    mp3 = ffmpeg_bytes(tone(4000), "mp3", "mp3", options={"id3v2_version": "0"})
    assert lacks(id3(b"APIC", b"\0image/png\0\3\0" + COVER) + mp3, "mp3") == "cover art"
    assert lacks(id3(b"TCOM", b"\0Bach") + mp3, "mp3") == "composer tag"
    flac = libsndfile_bytes(noise(4000), "FLAC")
    block = struct.pack(">II9s20xI", 3, 9, b"image/png", len(COVER)) + COVER
    assert lacks(flac[:42] + b"\6" + len(block).to_bytes(3) + block + flac[42:], "flac") == "cover art"


@pytest.mark.parametrize("extension", ["wav", "aiff", "au", "sph", "flac", "ogg", "opus", "mp3", "m4a"])
def test_only_the_tags_that_a_format_lacks_are_told(lacks, extension):
    with soundfile.SoundFile("a.flac", "w", 16000, 1) as sound:
        sound.title, sound.artist, sound.album = "Größe", "b", "c"
        sound.write(noise(4000))
    everything = "album tag, artist tag, title tag"
    expected = {"aiff": "album tag", "au": everything, "sph": everything}.get(extension, "")
    assert lacks(Path("a.flac").read_bytes(), extension) == expected
    assert lacks(Path(f"out.{extension}").read_bytes(), extension) == ""


@pytest.mark.parametrize(
    ("mask", "extension", "told"),
    [
        (0x3F, "wav", False),
        (0x707, "wav", True),
        (0x3F, "aiff", True),
        (0x3F, "ogg", False),
        (0, "wav", False),
    ],
)
def test_speaker_positions(lacks, mask, extension, told):
    data = libsndfile_bytes(noise(4000, 6), "WAVEX")
    assert lacks(data[:40] + mask.to_bytes(4, "little") + data[44:], extension) == "speaker positions" * told
