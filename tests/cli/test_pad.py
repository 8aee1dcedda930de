import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image

from tests.io.audio_files import noise

pytestmark = pytest.mark.usefixtures("cli")


@pytest.fixture
def pad(cli):
    return lambda line, stdin=b"": cli("pad", *line.split(), stdin=stdin)


@pytest.mark.parametrize(
    ("mode", "shown"), [("reflect", "3 2 | 1 2 3 | 2 1"), ("symmetric", "2 1 | 1 2 3 | 3 2")]
)
def test_the_help_shows_what_each_mode_does(pad, mode, shown):
    assert shown in next(line for line in pad("--help").out.splitlines() if f"{mode}:" in line)
    assert json.loads(pad(f"- --pad 2 --mode {mode}", b"[1, 2, 3]").out) == [
        int(n) for n in shown.split() if n != "|"
    ]


@pytest.mark.parametrize(
    ("shape", "flags", "widths"),
    [
        ((4, 5), "--pad 1:2,3:4", [(1, 2), (3, 4)]),
        ((4, 5), "--pad 3", [(3, 3), (3, 3)]),
        ((4, 5), "--pad 1:2 --axes -1", [(0, 0), (1, 2)]),
        ((4, 5, 3), "--pad 1,2", [(1, 1), (2, 2), (0, 0)]),
        ((4, 5, 3), "--pad 1:0,2 --axes 2,0", [(2, 2), (0, 0), (1, 0)]),
        ((4, 5, 3), "--pad 2 --axes 1,2", [(0, 0), (2, 2), (2, 2)]),
        ((4, 5), "--multiple-of 4", [(0, 0), (0, 3)]),
        ((4, 5, 3), "--multiple-of 16 --axes 0,1 --repeat", [(0, 12), (0, 11), (0, 0)]),
    ],
)
def test_widths_reach_the_right_axes(pad, device, shape, flags, widths):
    array = np.asfortranarray(np.random.default_rng(0).random(shape), ">f4")
    np.save("a.npy", array)
    (record,) = pad(f"a.npy -o b.npy {flags} --device {device} --json").records
    expected = np.pad(array, widths, "reflect")
    np.testing.assert_array_equal(np.load("b.npy"), expected, strict=True)
    assert (record["shape"], record["dtype"], record["device"]) == (list(expected.shape), "float32", device)


def test_json_values_stay_as_written(pad, device):
    big = 10**30 + 1
    result = pad(f"- --pad 0:2 --device {device}", f"[{big}, 2.0, 3]".encode())
    assert result == (0, f"[{big},2.0,3,2.0,{big}]\n", "")


def test_between_json_and_npy(pad):
    assert pad("- -o a.npy --pad 1:0", f"[1, {2**62 + 1}]".encode()).code == 0
    (record,) = pad("a.npy -o a.json --pad 0:1 --json").records
    assert json.loads(Path("a.json").read_text()) == [2**62 + 1, 1, 2**62 + 1, 1]
    assert pad("a.json -o b.json --pad 0 --json").records[0]["dtype"] == record["dtype"] == "int64"


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", each) for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")]
    + [("a.flac", "PCM_24"), ("a.aiff", "PCM_16"), ("a.rf64", "PCM_24")],
)
def test_audio_keeps_its_rate_format_tags_and_values(pad, name, subtype):
    with soundfile.SoundFile(name, "w", 8000, 2, subtype) as sound:
        sound.title = "A title"
        sound.write(np.random.default_rng(0).uniform(-1, 1, (500, 2)))
    assert pad(f"{name} -o out --pad 25ms:7 --json").records[0]["warnings"] == []
    with soundfile.SoundFile(name) as before, soundfile.SoundFile(f"out/{name}") as after:
        assert (after.format, after.subtype, after.samplerate, after.title) == (
            before.format,
            subtype,
            8000,
            "A title",
        )
        assert np.array_equal(after.read(), np.pad(before.read(), [(200, 7), (0, 0)], "reflect"))


def test_audio_to_an_array_has_time_last(pad):
    samples = noise(700, 2)
    soundfile.write("a.wav", samples, 8000)
    pad("a.wav -o a.npy --multiple-of 0.1s")
    np.testing.assert_array_equal(
        np.load("a.npy"), np.pad(samples.T, [(0, 0), (0, 100)], "reflect"), strict=True
    )


def test_a_palette_mask_keeps_its_indices_and_palette(pad):
    mask = Image.fromarray(np.array([[0, 1, 15, 255]], np.uint8))
    mask.putpalette(bytes(range(256)) * 3)
    mask.save("a.png", transparency=15)
    assert pad("a.png -o b.png --pad 0,1:2").code == 0
    with Image.open("b.png") as result:
        assert np.asarray(result).tolist() == [[1, 0, 1, 15, 255, 15, 1]]
        assert result.getpalette() == mask.getpalette()
        assert np.asarray(result.convert("RGBA"))[0, :, 3].tolist() == [255, 255, 255, 0, 255, 0, 255]


def test_a_picture_is_turned_upright_and_keeps_alpha_and_metadata(pad):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 4), np.uint8)
    exif = Image.Exif()
    exif.update({274: 6, 315: "An artist"})
    Image.fromarray(pixels).save("a.png", exif=exif, dpi=(300, 300))
    for flag, upright, tag in (("", np.rot90(pixels, -1), 1), ("--no-orient", pixels, 6)):
        pad(f"a.png -o b.png --pad 1:2,3:0 {flag}")
        with Image.open("b.png") as result:
            assert np.array_equal(result, np.pad(upright, [(1, 2), (3, 0), (0, 0)], "reflect"))
            assert (result.getexif().get(274, 1), result.getexif()[315]) == (tag, "An artist")
            assert round(result.info["dpi"][0]) == 300


def test_an_animation_keeps_every_frame_and_its_timing(pad):
    frames = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 3), np.uint8)
    first, *rest = map(Image.fromarray, frames)
    first.save("a.png", save_all=True, append_images=rest, duration=[20, 50, 70])
    assert pad("a.png -o b.png --pad 2 --mode symmetric --json").records[0]["shape"] == [3, 8, 9, 3]
    with Image.open("b.png") as result:
        for index, duration in enumerate([20, 50, 70]):
            result.seek(index)
            assert np.array_equal(result, np.pad(frames[index], [(2, 2), (2, 2), (0, 0)], "symmetric"))
            assert result.info["duration"] == duration


def test_a_mixed_folder_is_recognised_by_content(pad):
    os.mkdir("in")
    np.save("in/a.npy", np.arange(3))
    Path("in/b.json").write_text("[1, 2]")
    Path("in/ragged.json").write_text("[[1], []]")
    Image.new("L", (3, 3)).save("in/c.bmp", "PNG")
    soundfile.write("in/d.wav", noise(9), 8000, format="FLAC")
    result = pad("in -o out --pad 1 --json")
    shapes = {Path(record["input"]).stem: record.get("shape") for record in result.records}
    assert (result.code, shapes) == (1, {"a": [5], "b": [4], "c": [5, 5], "d": [11], "ragged": None})


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("a.npy -o b.npy", 2, "either --pad"),
        ("a.npy -o b.npy --pad 1 --multiple-of 2", 2, "either --pad"),
        ("a.npy -o b.npy --pad 1:2:3", 2, "before:after"),
        ("a.npy -o b.npy --pad -1", 2, "whole number"),
        ("a.npy -o b.npy --multiple-of 0", 2, "at least 1"),
        ("a.npy -o b.npy --pad 1,2 --axes 0", 2, "--axes has 1"),
        ("a.npy -o b.npy --pad 1 --axes 0,0", 2, "twice"),
        ("a.npy -o b.npy --pad 1s", 2, "only audio"),
        ("a.npy -o b.npy --pad 1 --no-orient", 2, "no effect"),
        ("a.npy -o b --pad 1 --quality 9", 2, "no effect"),
        ("a.npy --pad 1", 2, "needs -o"),
        ("a.wav -o b.png --pad 1", 2, "cannot be written as .png"),
        ("a.npy -o b.npy --pad 1", 1, "--axes"),
        ("a.npy -o b.npy --pad 1 --axes 3", 1, "rank 3"),
        ("a.npy -o b.npy --pad 1 --axes 2,-1", 1, "twice"),
        ("a.npy -o b.npy --pad 2,0", 1, "--repeat"),
        ("a.wav -o b.wav --pad 1,1", 1, "only one, time"),
        ("a.png -o b.png --pad 1,1,1", 1, "a picture has two"),
        ("a.png -o b.png --pad 1 --max-pixels 24", 1, "--max-pixels"),
        (f"a.png -o b.png --pad {10**9} --repeat", 1, "--max-pixels"),
        (f"a.npy -o b.npy --pad {10**9},{10**9} --repeat", 1, "memory"),
        (f"a.wav -o b.wav --pad {10**9}s --repeat", 1, "memory"),
        (f"- --pad {10**12} --repeat", 1, "memory"),
    ],
)
def test_refusals_write_nothing(pad, line, code, message):
    np.save("a.npy", np.zeros((2, 3, 4)))
    Image.new("RGB", (3, 3)).save("a.png")
    soundfile.write("a.wav", noise(9), 8000)
    result = pad(line, b"[1, 2]")
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert message in result.err
    assert sorted(os.listdir()) == ["a.npy", "a.png", "a.wav"]


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [("[1, 2]", "0.5", "[1,2,0.5]"), ("[true]", "0", "[true,false]"), ("[]", str(2**70), f"[{2**70}]")],
)
def test_a_constant_in_json(pad, device, text, value, expected):
    line = f"- --pad 0:1 --mode constant --pad-value {value} --device {device}"
    assert pad(line, text.encode()).out == f"{expected}\n"
    if text != "[]":
        assert pad(f"{line} -o a.npy", text.encode()).code == 0
        np.testing.assert_array_equal(np.load("a.npy"), np.array(json.loads(expected)), strict=True)


def test_a_constant_in_audio_is_in_its_stored_units(pad):
    soundfile.write("a.wav", samples := noise(10, 2), 8000)
    assert pad("a.wav -o b.wav --multiple-of 1s --mode constant --pad-value -5").code == 0
    expected = np.pad(samples, [(0, 7990), (0, 0)], constant_values=-5)
    assert np.array_equal(soundfile.read("b.wav", dtype="int16")[0], expected)
    assert "int16" in pad("a.wav -o b.wav --pad 1 --mode constant --pad-value 0.5").err


@pytest.mark.parametrize("extension", ["png", "tif", "bmp", "gif"])
def test_a_constant_in_a_mask_is_an_index_even_past_the_palette(pad, extension):
    mask = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save(f"a.{extension}")
    assert pad(f"a.{extension} -o out --pad 0,1 --mode constant --pad-value 255").code == 0
    with Image.open(f"out/a.{extension}") as result:
        assert np.asarray(result).tolist() == [[255, 0, 1, 2, 255]]
        assert result.getpalette()[:9] == mask.getpalette()


def test_a_constant_fills_alpha_too(pad):
    Image.new("RGBA", (1, 1), (1, 2, 3, 4)).save("a.png")
    pad("a.png -o b.png --pad 0,0:1 --mode constant")
    with Image.open("b.png") as result:
        assert np.asarray(result).tolist() == [[[1, 2, 3, 4], [0, 0, 0, 0]]]


@pytest.mark.parametrize("flags", ["", "--as-array"])
def test_a_height_map_gets_its_no_data_value_as_the_constant(pad, flags):
    tifffile.imwrite("a.tif", np.full((1, 1), 5, np.int16), extratags=[(42113, "s", 0, "-9999", True)])
    assert pad(f"a.tif -o b.tif --pad 0,1:0 --mode constant {flags}").code == 0
    with tifffile.TiffFile("b.tif") as file:
        assert (file.asarray().tolist(), file.pages.first.nodata) == ([[-9999, 5]], -9999)


def test_a_map_stays_in_place(pad):
    tags = [(33550, "d", 3, (10, 10, 0), True), (33922, "d", 6, (0, 0, 0, 500, 900, 0), True)]
    tifffile.imwrite("a.tif", np.zeros((4, 4), np.uint8), extratags=tags)
    assert pad("a.tif -o b.tif --pad 1:0,2:0 --json").records[0]["warnings"] == []
    with tifffile.TiffFile("b.tif") as file:
        column, row, _, east, north, _ = file.pages.first.tags.valueof(33922)
    assert (east - 10 * column, north + 10 * row) == (480, 910)
