import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from preshape.comparison.values import Tally, Tolerance

PIXELS = np.random.default_rng(3).integers(0, 200, (6, 8, 3), dtype=np.uint8)
NAN, INF = math.nan, math.inf


def verdict(cli, *arguments):
    result = cli("compare", *arguments, "--json")
    (record,) = (json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines())
    assert result.code == (0 if record["equal"] else 1)
    assert cli("compare", *arguments).code == result.code
    return record["equal"], record["differing"], record["max_error"]


def save_changed():
    changed = PIXELS.copy()
    changed[2, 5, 1] += 40
    changed[4, 0, 2] += 3
    Image.fromarray(PIXELS).save("a.png")
    Image.fromarray(changed).save("b.png")


def test_pictures_are_compared_by_value_whatever_their_format(cli):
    Image.fromarray(PIXELS).save("a.png")
    Image.fromarray(PIXELS).save("b.bmp")
    np.save("c.npy", PIXELS.astype(np.float32))
    assert cli("compare", "a.png", "b.bmp") == (0, "a.png and b.bmp are equal\n", "")
    assert verdict(cli, "c.npy", "a.png") == (True, 0, 0)


def test_a_difference_is_counted_measured_and_placed(cli):
    save_changed()
    psnr, old = 10 * math.log10(255**2 * 144 / (40**2 + 3**2)), int(PIXELS[2, 5, 1])
    assert cli("compare", "a.png", "b.png").out == (
        "a.png and b.png differ: 2 of 144 values; "
        f"largest difference 40 at x 5, y 2, channel 1 ({old} against {old + 40}); PSNR {psnr:.2f} dB\n"
    )
    assert verdict(cli, "a.png", "b.png", "--atol", 3) == (False, 1, 40)
    assert verdict(cli, "a.png", "b.png", "--atol", 40) == (True, 0, 40)


def test_the_heat_map_colours_exactly_the_pixels_beyond_the_tolerance(cli):
    save_changed()
    for atol, places in ((0, [[2, 5], [4, 0]]), (3, [[2, 5]]), (40, [])):
        cli("compare", "a.png", "b.png", "--diff", "maps/heat.png", "--atol", atol)
        heat = np.asarray(Image.open("maps/heat.png"), int)
        assert heat.shape == (6, 8, 3)
        assert np.argwhere(np.ptp(heat, axis=2)).tolist() == places
        assert not places or heat.sum(axis=2).argmax() == 2 * 8 + 5


def test_the_heat_map_of_channels_first_floats_with_a_nan(cli):
    array = PIXELS.transpose(2, 0, 1) / 255
    np.save("a.npy", array)
    array[1, 3, 7] = NAN
    np.save("b.npy", array)
    assert cli("compare", "b.npy", "a.npy", "--diff", "heat.png").code == 1
    assert np.argwhere(np.ptp(np.asarray(Image.open("heat.png")), axis=2)).tolist() == [[3, 7]]


def test_every_frame_counts(cli):
    frames = [Image.fromarray(PIXELS + step) for step in range(3)]
    frames[0].save("a.tiff", save_all=True, append_images=[frames[1]])
    frames[0].save("b.tiff", save_all=True, append_images=[frames[2]])
    frames[0].save("one.tiff")
    assert verdict(cli, "a.tiff", "b.tiff") == (False, 144, 1)
    assert "frame 1, x 0, y 0" in cli("compare", "a.tiff", "b.tiff").out
    assert verdict(cli, "a.tiff", "one.tiff") == (False, None, None)


def test_palettes_must_agree_in_indices_and_colours(cli):
    def save(name, indices, palette):
        image = Image.fromarray(np.array([indices], np.uint8))
        image.putpalette(palette)
        image.save(name)

    save("a.png", [0, 1], [9, 9, 9, 255, 0, 0])
    save("scrambled.png", [1, 0], [255, 0, 0, 9, 9, 9])
    save("recoloured.png", [0, 1], [9, 9, 9, 250, 0, 0])
    Image.open("a.png").convert("RGB").save("colours.png")
    np.save("indices.npy", [[0, 1]])
    assert verdict(cli, "a.png", "scrambled.png") == (False, 2, 1)
    assert verdict(cli, "a.png", "recoloured.png") == (False, 1, 5)
    assert verdict(cli, "a.png", "colours.png") == (True, 0, 0)
    assert verdict(cli, "a.png", "indices.npy") == (True, 0, 0)


def test_orientation(cli):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PIXELS).save("tagged.png", exif=exif)
    Image.fromarray(PIXELS).save("untagged.png")
    Image.fromarray(np.rot90(PIXELS, -1)).save("upright.png")
    np.save("stored.npy", PIXELS)
    np.save("upright.npy", np.rot90(PIXELS, -1))
    assert cli("compare", "tagged.png", "tagged.png")[::2] == (0, "")
    for other in ("upright.png", "upright.npy"):
        result = cli("compare", other, "tagged.png")
        assert result.code == 0
        assert "warning: tagged.png: the values agree once turned upright" in result.err
    for other in ("untagged.png", "stored.npy"):
        result = cli("compare", "tagged.png", other)
        assert result.code == 0
        assert "agree as stored" in result.err


@pytest.mark.parametrize(
    ("a", "b", "flags", "expected"),
    [
        ([NAN, INF, -0.0], [NAN, INF, 0.0], "", (True, 0, 0)),
        ([NAN, 1], [1, 1], "--atol 1e300", (False, 1, None)),
        ([1, -INF], [INF, INF], "--rtol 2", (False, 2, None)),
        ([2**62 + 1], [2**62], "", (False, 1, 1)),
        ([2**62 + 1], [2.0**62], "", (False, 1, 0)),
        ([-(2**63)], [2**63 - 1], "", (False, 1, 2**64 - 1)),
        (np.int8([-128]), np.int8([127]), "", (False, 1, 255)),
        (np.float16([60000]), np.float16([-60000]), "", (False, 1, 120000)),
        ([True, False], [1, 1], "", (False, 1, 1)),
        ([3 + 4j], [0], "", (False, 1, 5)),
        ([90], [100], "--rtol 0.1", (True, 0, 10)),
        ([100], [90], "--rtol 0.1", (False, 1, 10)),
        ([100], [90], "--rtol 0.1 --atol 1", (True, 0, 10)),
        (np.asfortranarray(PIXELS, ">u2"), PIXELS, "", (True, 0, 0)),
        (np.zeros((0, 3)), np.zeros((0, 3)), "", (True, 0, 0)),
        (np.zeros((0, 3)), np.zeros((0, 4)), "", (False, None, None)),
        ([[1, 1]], [1, 1], "", (False, None, None)),
        (3, 5, "", (False, 1, 2)),
        (["a", "b"], ["a", "cc"], "", (False, 1, None)),
        (["1"], [1], "", (False, None, None)),
        (np.array([(NAN, 1)], "f4,i2"), np.array([(NAN, 1)], "f4,i2"), "", (True, 0, 0)),
        (np.array([(NAN, 1)], "f4,i2"), np.array([(NAN, 2)], "f4,i2"), "", (False, 1, None)),
    ],
)
def test_arrays(cli, a, b, flags, expected):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert verdict(cli, "a.npy", "b.npy", *flags.split()) == expected


def test_the_place_of_a_difference_past_the_first_block(cli):
    array = np.zeros((700, 1000), np.uint8, order="F")
    np.save("a.npy", array)
    array[1, 2], array[650, 3] = 1, 2
    np.save("b.npy", np.ascontiguousarray(array))
    assert "2 of 700,000 values; largest difference 2 at [650, 3]" in cli("compare", "a.npy", "b.npy").out


_columns = arrays.arrays(st.sampled_from(["u1", "i1", "u2", "i4", "u4", "f2", "f4", "f8", "?"]), 6)


@given(_columns, _columns, st.sampled_from([0, 1, 300]), st.sampled_from([0, 0.5]))
def test_the_tally_is_that_of_a_plain_loop(a, b, atol, rtol):
    differing, largest = 0, 0
    for x, y in zip(a.tolist(), b.tolist(), strict=True):
        if x != y and not (math.isnan(x) and math.isnan(y)):
            error = INF if math.isnan(x - y) else abs(x - y)
            largest = max(largest, error)
            differing += error == INF or error > atol + rtol * abs(y)
    tally = Tally(Tolerance(atol, rtol))
    tally.add_arrays(a, b)
    assert (tally.differing, tally.max_error) == (differing, largest)


def test_audio_is_compared_at_full_scale(cli):
    samples = np.random.default_rng(0).integers(-9000, 9000, (150_000, 2), dtype=np.int16)
    soundfile.write("a.wav", samples, 8000)
    soundfile.write("same.flac", samples, 8000, "PCM_24")
    soundfile.write("same.wav", samples / 32768, 8000, "FLOAT")
    np.save("same.npy", samples / 32768)
    soundfile.write("rate.wav", samples, 16000)
    soundfile.write("short.wav", samples[:-1], 8000)
    soundfile.write("mono.wav", samples[:, 0], 8000)
    samples[140_000, 1] += 8192
    soundfile.write("changed.flac", samples, 8000)
    for same in ("same.flac", "same.wav", "same.npy"):
        assert verdict(cli, "a.wav", same) == (True, 0, 0)
    for other, reason in {
        "rate.wav": "sample rate 8000 against 16000",
        "short.wav": "samples: 150000 against 149999",
        "mono.wav": "channels: 2 against 1",
        "changed.flac": "1 of 300,000 values; largest difference 0.25 at sample 140000 (17.500 s), channel 1",
    }.items():
        result = cli("compare", "a.wav", other)
        assert (result.code, reason in result.out) == (1, True), result


@pytest.mark.parametrize(
    ("a", "b", "flags", "expected"),
    [
        ('{"a": 1, "b": [NaN, null]}', '\ufeff{"b":[NaN,null],\r\n"a":1.0}', "", (True, 0, 0)),
        ("[true]", "[1]", "--atol 1", (False, 1, None)),
        ("[0.5, 7]", "[0.75, 7]", "", (False, 1, 0.25)),
        ("[0.5, 7]", "[0.75, 7]", "--atol 0.25", (True, 0, 0.25)),
        ("[9007199254740993]", "[9007199254740992]", "", (False, 1, 1)),
        (f"[{10**400}]", "[1.5]", "--rtol 1", (False, 1, None)),
        ("[1, 2]", "[1, 2, 3, 4]", "", (False, 2, None)),
        ('{"a": null}', "{}", "", (False, 1, None)),
        ("[]", "{}", "", (False, 1, None)),
        ('["a"]', '["b"]', "", (False, 1, None)),
    ],
)
def test_json(cli, a, b, flags, expected):
    Path("a.json").write_text(a, "utf-8")
    Path("b.json").write_text(b, "utf-8")
    assert verdict(cli, "a.json", "b.json", *flags.split()) == expected


def test_json_lines_standard_input_and_arrays(cli):
    Path("a.jsonl").write_text('{"s": 1}\n\n{"s": 2}\n')
    result = cli("compare", "a.jsonl", "-", stdin=b'[{"s": 1}, {"s": 5}]')
    assert 'largest difference 3 at [1]["s"] (2 against 5)' in result.out
    Path("a.json").write_text("[[1, 2]]")
    np.save("b.npy", [[1, 2]])
    assert verdict(cli, "a.json", "b.npy") == (True, 0, 0)


def test_json_from_a_pipe_or_under_another_name(cli):
    Path("a.json").write_text("[1]")
    Path("b.txt").write_text("[1.0]")
    reader, writer = os.pipe()
    with open(reader, "rb"):
        os.write(writer, b"[1]")
        os.close(writer)
        assert cli("compare", f"/dev/fd/{reader}", "a.json").code == 0
    assert verdict(cli, "a.json", "b.txt") == (True, 0, 0)


def test_folders_count_missing_extra_damaged_and_other_files(cli):
    for root in ("a", "b"):
        os.makedirs(f"{root}/deep")
        np.save(f"{root}/deep/same.npy", [1])
        Path(f"{root}/same.txt").write_text("same")
        Path(f"{root}/.hidden").write_text(root)
    assert cli("compare", "a", "b") == (0, "", "2 files: 2 equal\n")
    for root in ("a", "b"):
        np.save(f"{root}/changed.npy", [ord(root)])
        np.save(f"{root}/only-{root}.npy", [1])
        Path(f"{root}/labels.txt").write_text(root)
        Image.fromarray(PIXELS).save(f"{root}/damaged.png")
    os.truncate("b/damaged.png", 60)
    result = cli("compare", "a", "b", "--json")
    assert result.code == 1
    assert [(each["a"], each["equal"]) for each in result.records] == [
        ("a/changed.npy", False),
        ("a/damaged.png", False),
        ("a/deep/same.npy", True),
        ("a/labels.txt", False),
        ("a/only-a.npy", False),
        ("a/only-b.npy", False),
        ("a/same.txt", True),
    ]
    assert result.err.startswith("error: b/damaged.png: ")
    assert result.err.endswith("7 files: 2 equal, 3 different, 1 only in a, 1 only in b\n")
    assert "b/only-a.npy is missing" in cli("compare", "a", "b").out


@pytest.mark.parametrize("name", ["x.png", "x.npy", "x.wav", "x.json"])
def test_a_damaged_file_is_not_equal_even_to_itself(cli, name):
    Path(name).write_text("damaged")
    result = cli("compare", name, name)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert result.err.startswith(f"error: {name}: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png missing.png", "No such file or directory: missing.png"),
        ("a.png empty", "two files or two folders"),
        ("empty empty", "no files found"),
        ("- -", "only one side"),
        ("a.png b.png --atol -1", "--atol must be"),
        ("a.png b.png --rtol nan", "--rtol must be"),
        ("a.png b.png --diff b.png", "would replace the input"),
        ("a.png b.png --diff link.png", "would replace the input"),
        ("a.png b.png --diff heat.jpg", "must name a .png"),
        ("x.json x.json --diff heat.png", "--diff has no effect"),
        (". . --diff heat.png", "--diff has no effect"),
    ],
)
def test_usage_errors(cli, arguments, message):
    save_changed()
    os.mkdir("empty")
    os.symlink("a.png", "link.png")
    Path("x.json").write_text("1")
    result = cli("compare", *arguments.split())
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
