import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from preshape.frameworks.rules import RULES

NOISE = np.random.default_rng(5).integers(0, 256, (45, 61, 4), dtype=np.uint8)
RGB = Image.fromarray(NOISE[..., :3])


@pytest.fixture(autouse=True)
def source(cli):
    RGB.save("in.png")


def values(path):
    return np.load(path) if path.endswith(".npy") else np.asarray(Image.open(path))


def assert_round_trip(cli, source, output):
    """Runs every line of flags that is printed as exact, and returns those lines."""
    found = cli("identify", source, output)
    assert found.code == 0, found
    lines = [line.removeprefix("exact: ") for line in found.out.splitlines() if line.startswith("exact: ")]
    assert lines
    again = f"again{Path(output).suffix}"
    for line in lines:
        assert cli("resize", source, "-o", again, "--device", "numpy", *shlex.split(line)).code == 0, line
        np.testing.assert_array_equal(values(again), values(output), err_msg=line)
    return lines


def make(cli, source, output, flags):
    assert cli("resize", source, "-o", output, "--device", "numpy", *flags.split()).code == 0


def test_every_rule_is_listed_and_flags_give_the_error_that_is_reported(cli):
    make(cli, "in.png", "out.npy", "--method bilinear --dtype float32 --size 23x14")
    records = cli("identify", "in.png", "out.npy", "--json").records
    named = [
        tuple(each[key] for key in ("like", "method", "coords", "antialias", "call")) for each in records
    ]
    assert sorted(named) == sorted((r.like, r.method, r.coords, r.antialias, r.call) for r in RULES)
    errors = [each["max_error"] for each in records]
    assert errors == sorted(errors)
    assert errors[0] == 0 < errors[-1]
    assert {each["verdict"] == "no match" for each in records} == {False, True}
    for each in records:
        assert each["exact"] == (each["verdict"] == "exact") and "differs" not in each
        assert (each["flags"] is None) == (each["verdict"] == "no match")
        if each["flags"]:
            make(cli, "in.png", "again.npy", " ".join(each["flags"]))
            assert np.abs(values("again.npy") - values("out.npy")).max() == each["max_error"], each


@pytest.mark.parametrize(
    "flags",
    [
        "--like tf --method lanczos --antialias",
        "--like torch --method bicubic --coords align-corners --no-antialias",
        "--like opencv --method lanczos",
        "--like onnx --method bicubic --dtype float32",
    ],
)
def test_a_rule_is_found_and_its_flags_reproduce_the_output(cli, flags):
    make(cli, "in.png", "out.npy", f"{flags} --size 23x14")
    rule = flags.removesuffix(" --dtype float32")
    assert any(line.startswith(rule) for line in assert_round_trip(cli, "in.png", "out.npy"))


@pytest.mark.parametrize(
    "flags",
    [
        "--size 32x32 --fit pad --fill 114",
        "--size 30x30 --fit pad --rounding down --fill 1,2,3",
        "--size 40x20 --fit pad --fill reflect",
        "--size 40x40 --fit pad --fill symmetric",
        "--size 32x32 --fit outside --rounding down --crop 28x28",
        "--size 30x12 --fit outside --crop 30x12",
        "--size 32x32 --crop 28x28",
        "--size 32x32 --fit outside --crop 28x28 --crop-rounding down",
        "--size 32x32 --fit pad --anchor top-left",
        "--size 20x20 --color gray",
        "--size 32x32 --fit pad --fill 1,2,3 --color bgr --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
        "--size 20x20 --color gray --mean -0.3 --std 0.25 --layout chw",
        "--size 20x20 --dtype float32 --layout chw",
    ],
)
def test_geometry_colour_and_layout_are_found(cli, flags):
    make(cli, "in.png", "out.npy", f"--like pillow --method lanczos {flags}")
    (line,) = assert_round_trip(cli, "in.png", "out.npy")
    assert line.startswith("--like pillow --method lanczos")


def test_a_letterbox_that_is_mostly_border(cli):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (325, 108, 3), dtype=np.uint8)).save("in.png")
    make(cli, "in.png", "out.png", "--method bilinear --coords align-corners --size 52 --fit pad --fill 114")
    assert "--fit pad --fill 114" in assert_round_trip(cli, "in.png", "out.png")[0]


def test_torchvisions_recipe_as_pillow_computes_it(cli):
    RGB.resize((int(32 * 61 / 45), 32), Image.BILINEAR).crop((8, 2, 36, 30)).save("out.png")
    assert "--like pillow --method bilinear --size 32x32 --fit outside --crop 28x28" in assert_round_trip(
        cli, "in.png", "out.png"
    )


def test_a_float_rule_rounded_into_a_picture(cli):
    make(cli, "in.png", "out.png", "--like torch --method area --dtype float32 --size 23x14")
    assert assert_round_trip(cli, "in.png", "out.png") == [
        "--like torch --method area --size 23x14 --dtype float32"
    ]


@pytest.mark.parametrize(
    ("turn", "flag"), [(ImageOps.exif_transpose, " --orient"), (lambda image: image, "")]
)
def test_orientation(cli, turn, flag):
    exif = Image.Exif()
    exif[274] = 6
    RGB.save("in.png", exif=exif)
    np.save("out.npy", turn(Image.open("in.png")).resize((20, 20), Image.LANCZOS))
    assert assert_round_trip(cli, "in.png", "out.npy") == [
        f"--like pillow --method lanczos --size 20x20{flag}"
    ]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK"])
@pytest.mark.parametrize("convert", [None, "RGB"])
def test_sources_in_other_modes(cli, mode, convert):
    image = RGB.convert(mode) if mode in ("P", "CMYK") else Image.fromarray(NOISE).convert(mode)
    image.save("in.tiff")
    image.convert(convert or mode).resize((23, 14)).save("out.tiff")
    assert any("--like pillow" in line for line in assert_round_trip(cli, "in.tiff", "out.tiff"))


def test_the_default_resize_of_a_picture_with_alpha(cli):
    Image.fromarray(NOISE).save("in.png")
    make(cli, "in.png", "out.png", "--size 23x14")
    assert "--like tf --method area --size 23x14 --premultiply" in assert_round_trip(cli, "in.png", "out.png")


@pytest.mark.parametrize(
    ("array", "flags"),
    [
        (NOISE[..., 0].astype(">u2") * 200, ""),
        (NOISE.astype(np.float64), "--fit pad --fill -0.5"),
        (NOISE.T[:3].astype(np.float32), "--layout chw"),
        (np.stack([NOISE, NOISE[::-1]]), ""),
    ],
)
def test_arrays(cli, array, flags):
    np.save("in.npy", array)
    make(cli, "in.npy", "out.npy", f"--method bilinear --size 23x23 {flags}")
    assert assert_round_trip(cli, "in.npy", "out.npy")[0].startswith("--like tf --method bilinear")


def test_swapped_channels_are_noticed(cli):
    np.save("out.npy", np.asarray(RGB.resize((23, 14), Image.LANCZOS))[..., ::-1])
    result = cli("identify", "in.png", "out.npy")
    assert result.code == 0
    assert result.out.startswith("exact: --like pillow --method lanczos --size 23x14 --color bgr\n")
    assert "red and blue swapped" in result.err
    first = cli("identify", "in.png", "out.npy", "--json").records[0]
    assert (first["bgr"], first["exact"], first["max_error"]) == (True, True, 0)


@pytest.mark.parametrize(
    ("mean", "deviation", "name"),
    [
        (0, 1, "x / 255"),
        (0.5, 0.5, "x / 127.5 - 1"),
        ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), "ImageNet"),
    ],
)
def test_a_normalised_tensor_is_seen_through(cli, mean, deviation, name):
    pixels = np.asarray(RGB.resize((23, 14), Image.LANCZOS), np.float32)
    np.save("out.npy", ((pixels / 255 - np.float32(mean)) / np.float32(deviation)).transpose(2, 0, 1)[None])
    result = cli("identify", "in.png", "out.npy", "--json")
    first = result.records[0]
    assert (result.code, first["method"], first["max_error"], first["exact"]) == (0, "lanczos", 0, True)
    assert name in first["normalisation"]


def test_a_jpeg_is_never_exact_but_its_rule_is_found(cli):
    RGB.resize((40, 32), Image.LANCZOS).save("out.jpg", quality=80)
    result = cli("identify", "in.png", "out.jpg", "--json")
    assert result.code == 1
    assert [each["method"] for each in result.records if each["same_jpeg"]] == ["lanczos"]
    assert result.records[0]["max_error"] > 0
    assert "--method lanczos" in cli("identify", "in.png", "out.jpg").out.splitlines()[0]


def test_the_nearest_rules_are_listed_when_none_is_exact(cli):
    pixels = np.array(RGB.resize((23, 14), Image.LANCZOS))
    pixels[3, 4, 1] ^= 2
    Image.fromarray(pixels).save("out.png")
    result = cli("identify", "in.png", "out.png")
    assert result.code == 1
    assert result.out.startswith("no match\n")
    assert "geometry: stretch to 23x14 (roughly)\n" in result.out
    assert "filter:   not established\n" in result.out
    assert "off by up to 2, rms 0.0643: --like pillow --method lanczos --size 23x14\n" in result.out
    assert "no rule is exact" in result.err


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 9, 3), (200, 1)])
def test_extreme_shapes(cli, shape):
    np.save("flat.npy", np.full(shape, 7, np.uint8))
    np.save("dot.npy", np.full((1, 1, *shape[2:]), 7, np.uint8))
    assert cli("identify", "flat.npy", "dot.npy").code == 0
    assert cli("identify", "dot.npy", "flat.npy").code == 0
    assert cli("identify", "in.png", "flat.npy").code == 1


def test_values_that_are_not_finite(cli):
    array = NOISE[..., 0].astype(np.float32)
    array[5:9, 7:12], array[20, 20] = np.nan, np.inf
    np.save("in.npy", array)
    make(cli, "in.npy", "out.npy", "--method nearest --size 30 --fit pad --fill nan")
    assert_round_trip(cli, "in.npy", "out.npy")


@pytest.mark.parametrize(
    ("output", "code", "message"),
    [
        ("missing.png", 2, "No such file or directory: missing.png"),
        (".", 2, "is a folder"),
        ("text.png", 1, "text.png: is not a picture"),
        ("line.npy", 1, "line.npy: holds float64 of shape (9,)"),
        ("bands.npy", 1, "no resize turns shape (45, 61, 3) into (8, 8, 7)"),
    ],
)
def test_errors_are_one_line(cli, output, code, message):
    Path("text.png").write_text("text")
    np.save("line.npy", np.zeros(9))
    np.save("bands.npy", np.zeros((8, 8, 7)))
    result = cli("identify", "in.png", output)
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert message in result.err


def test_a_saved_recipe_replays_on_a_folder(cli):
    def theirs(image):
        pixels = np.asarray(ImageOps.pad(image, (32, 32), color=(9, 9, 9), centering=(0, 0)), np.float32)
        return (pixels[..., ::-1] - np.float32([104, 177, 123])).transpose(2, 0, 1)

    Path("photos").mkdir()
    RGB.rotate(90, expand=True).save("photos/tall.png")
    np.save("out.npy", theirs(RGB)[None])
    result = cli("identify", "-", "out.npy", "--save-recipe", "found.json", stdin=Path("in.png").read_bytes())
    assert (result.code, result.out.splitlines()[0]) == (0, "exact")  # no flags subtract on 0 to 255
    assert cli("prepare", "photos", "-o", "made", "--model", "found.json", "--device", "numpy").code == 0
    np.testing.assert_array_equal(
        np.load("made/tall.npy"), theirs(Image.open("photos/tall.png")), strict=True
    )


def test_saving_says_when_it_is_no_match_and_spares_the_inputs(cli):
    np.save("out.npy", NOISE[:20, :20, 1:])
    result = cli("identify", "in.png", "out.npy", "--save-recipe", "found.json")
    assert "found.json: holds the nearest candidate, which is no match" in result.err
    assert (result.code, "--like" in result.out, Path("found.json").exists()) == (1, False, True)
    result = cli("identify", "in.png", "out.npy", "--save-recipe", "out.npy")
    assert (result.code, "would replace the input" in result.err) == (2, True)


def test_the_archive_of_prepare_beside_a_model(cli):
    assert cli("prepare", "in.png", "-o", "own.npz", "--model", "yolo:32", "--device", "numpy").code == 0
    result = cli("identify", "in.png", "own.npz", "--model", "yolo:32")
    assert (result.code, "differs from yolo:32 in: nothing" in result.out) == (0, True)

    np.savez("served.npz", pixel_mask=np.ones(3), pixel_values=np.load("own.npz")["pixel_values"][:, ::-1])
    result = cli("identify", "in.png", "served.npz", "--model", "yolo:32")
    assert result.code == 0
    assert "color:    BGR\n          but the model's is RGB\n" in result.out
    records = cli("identify", "in.png", "served.npz", "--model", "yolo:32", "--json").records
    assert {tuple(each["differs"]) for each in records} == {("color",)}

    np.savez("other.npz", a=NOISE, b=NOISE)
    assert "no array named pixel_values, among a, b" in cli("identify", "in.png", "other.npz").err
    assert cli("identify", "in.png", "own.npz", "--model", "whisper").code == 2


def test_a_classic_bug_is_named(cli):
    np.save("out.npy", np.asarray(RGB.resize((23, 14), Image.LANCZOS)).reshape(3, 14, 23))
    result = cli("identify", "in.png", "out.npy")
    assert (result.code, result.out.startswith("no match")) == (1, True)
    assert (
        "layout:   uint8, CHW; by reshape in place of transpose\ngeometry: stretch to 23x14\n" in result.out
    )
    assert "use transpose" in result.err


def test_a_damaged_original_can_be_accepted_and_strict_counts_its_warning(cli):
    data = bytearray((Path(__file__).parents[2] / "samples/astronaut.jpg").read_bytes())
    data[8192:8704] = bytes(512)
    Path("a.jpg").write_bytes(data)
    cli("resize", "a.jpg", "-o", "b.png", "--size", "20x12", "--method", "nearest", "--accept-damaged")
    assert "--accept-damaged reads it" in cli("identify", "a.jpg", "b.png").err
    assert cli("identify", "a.jpg", "b.png", "--accept-damaged").code == 0
    assert cli("identify", "a.jpg", "b.png", "--accept-damaged", "--strict").code == 1
