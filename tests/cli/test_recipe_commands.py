"""`resize` as a recipe, and `prepare`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape import Recipe
from tests.oracle.model_cases import image, picture

pytestmark = pytest.mark.filterwarnings("ignore::preshape.PreshapeWarning")


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def cli(cli):
    """Compiles no kernel, unless a test names a device."""
    return lambda *arguments: cli(*arguments, *["--device", "numpy"] * ("--device" not in arguments))


@pytest.fixture
def photos(cli):
    Path("photos/more").mkdir(parents=True)
    sizes = {"photos/b.png": (20, 30), "photos/a.png": (33, 21), "photos/more/c.png": (16, 16)}
    for name, size in sizes.items():
        image(*size).save(name)
    return sorted(sizes)


def test_mean_and_std_are_torchvisions(cli, device):
    image(21, 30).save("in.png")
    flags = "--like pillow --method bilinear --size 16 --fit outside --rounding down --crop 13 --layout chw"
    assert (
        cli(
            "resize",
            "in.png",
            "-o",
            "out.npy",
            *flags.split(),
            "--mean",
            "[0.4, 0.5, 0.6]",
            "--std",
            0.25,
            "--device",
            device,
        ).code
        == 0
    )
    resized = np.asarray(image(21, 30).resize((22, 16), Image.BILINEAR))[2:15, 4:17]
    expected = (resized / np.float32(255) - np.float32([0.4, 0.5, 0.6])) / np.float32(0.25)
    same(np.load("out.npy"), expected.transpose(2, 0, 1))


def test_bgr_anchor_and_crop_rounding(cli):
    pixels = picture(6, 9)
    Image.fromarray(pixels).save("in.png")
    cli(
        "resize",
        "in.png",
        "-o",
        "a.npy",
        "--size",
        9,
        "--fit",
        "pad",
        "--anchor",
        "top-left",
        "--color",
        "bgr",
        "--fill",
        "1,2,3",
    )
    same(np.load("a.npy"), np.concatenate([pixels[..., ::-1], np.full((3, 9, 3), (1, 2, 3), np.uint8)]))
    for rounding, left in (("even", 2), ("down", 1)):
        cli("resize", "in.png", "-o", "b.npy", "--size", "100%", "--crop", 6, "--crop-rounding", rounding)
        same(np.load("b.npy"), pixels[:, left : left + 6])


def test_grey_gets_a_channel_axis_only_as_a_tensor(cli):
    image(6, 9, "L").save("in.png")
    for flags, shape in (([], [4, 4]), (["--std", 2], [1, 4, 4])):
        result = cli("resize", "in.png", "-o", "a.npy", "--size", 4, "--layout", "chw", "--json", *flags)
        assert result.records[0]["shape"] == shape


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("-o o.png --color bgr", 2, "--color bgr needs an array"),
        ("-o o.png --mean 0.5", 2, "write .npy or .tiff"),
        ("-o o.npy --std 0", 2, "--std cannot be 0"),
        ("-o o.npy --mean x", 2, "--mean takes"),
        ("-o o.npy --mean 1,2", 1, "--mean has 2 values"),
        ("-o o.npy --anchor top-left", 2, "--anchor has no effect"),
        ("-o o.npy --crop-rounding down", 2, "--crop-rounding has no effect"),
        ("-o o.npy --save-recipe in.png", 2, "would replace the input"),
        ("-o o.npy --save-recipe o.npy", 2, "would replace the output"),
        ("-o o.npy --save-recipe m --manifest m", 2, "would replace"),
    ],
)
def test_flags_that_cannot_work(cli, flags, code, words):
    image(6, 9).save("in.png")
    result = cli("resize", "in.png", "--size", 4, *flags.split())
    assert (result.code, os.listdir()) == (code, ["in.png"])
    assert words in result.err


def test_a_deep_picture_is_not_normalised(cli):
    Image.new("I;16", (6, 6)).save("in.png")
    result = cli("resize", "in.png", "-o", "o.npy", "--size", 4, "--mean", 0.5)
    assert result.code == 1 and "8-bit" in result.err


@pytest.mark.parametrize(
    "flags",
    [
        "--size 7",
        "--size 50% --like pillow --method bicubic --layout chw",
        "--size 9x --like opencv --method bilinear --color bgr --mean 0.5",
        "--size 12 --fit pad --fill reflect --crop 11x9 --no-premultiply",
        "--size 8 --dtype float32 --no-orient",
    ],
)
def test_the_saved_recipe_gives_the_commands_bits(cli, flags):
    exif = Image.Exif()
    exif[274] = 8
    Path("in").mkdir()
    for mode in ("P", "RGBA", "RGB", "L"):
        image(13, 18, mode).save(f"in/{mode}.png", exif=exif)
    image(13, 18, "P").save("in/frames.gif", save_all=True, append_images=[image(13, 18, "L")])
    assert (
        cli("resize", "in", "-o", "out", "--format", "npy", "--save-recipe", "r.json", *flags.split()).code
        == 0
    )
    recipe = Recipe.load("r.json")
    for path in Path("in").iterdir():
        expected = np.load(f"out/{path.stem}.npy")
        same(recipe(path, device="numpy"), expected)
        if path.suffix == ".png":
            with Image.open(path) as opened:
                same(recipe(opened, device="numpy"), expected)


@pytest.mark.parametrize(
    "command",
    [
        "resize --size 10x8 --fit pad",
        "resize --size 9x --format npy --layout chw",
        "prepare --model yolo:384",
    ],
)
def test_the_manifest_is_complete_after_a_resumed_run(cli, photos, command):
    arguments = [*command.split(), "photos", "-o", "out", "--manifest", "m.jsonl"]
    assert cli(*arguments).code == 0
    whole = lines_of("m.jsonl")
    assert [line["input"] for line in whole] == photos
    os.remove(whole[1]["output"])
    result = cli(*arguments, "--skip-existing")
    assert result.code == 0 and "2 skipped" in result.err
    assert lines_of("m.jsonl") == whole
    result = cli(
        *(each.replace("384", "64").replace("8", "6").replace("9x", "7x") for each in arguments),
        "--skip-existing",
    )
    assert result.code == 0 and "3 files written" in result.err
    assert all(new["size"] != old["size"] for new, old in zip(lines_of("m.jsonl"), whole, strict=True))


def test_the_manifest_says_where_the_picture_lies(cli, photos):
    cli("resize", "photos/b.png", "-o", "b.png", "--size", 15, "--fit", "pad", "--manifest", "m.jsonl")
    (line,) = lines_of("m.jsonl")
    assert [line[key] for key in ("source_size", "size", "scale", "offset")] == [
        [30, 20],
        [15, 15],
        [0.5, 0.5],
        [0, 2],
    ]


def test_prepare_stacks_all_but_the_bad_picture(cli, photos, device):
    Path("photos/ab.png").write_bytes(b"\x89PNG\r\n\x1a\n broken")
    result = cli(
        "prepare",
        "photos",
        "-o",
        "all.npy",
        "--stack",
        "--model",
        "yolo:8",
        "--manifest",
        "m.jsonl",
        "--device",
        device,
    )
    assert result.code == 1 and "ab.png" in result.err
    same(np.load("all.npy"), Recipe.from_model("yolo:8").batch(photos, device="numpy")["pixel_values"])
    assert [(line["index"], line["input"]) for line in lines_of("m.jsonl")] == list(enumerate(photos))


def test_a_file_that_is_listed_twice_has_two_rows(cli, photos):
    listed = [photos[1], photos[0], photos[1]]
    Path("list.txt").write_text("\n".join(listed))
    expected = Recipe.from_model("yolo:8").batch(listed, device="numpy")["pixel_values"]
    for inputs in (listed, ["--files-from", "list.txt"]):
        assert cli("prepare", *inputs, "-o", "all.npy", "--stack", "--model", "yolo:8").code == 0
        same(np.load("all.npy"), expected)


@pytest.mark.parametrize("flag", ["--manifest", "--save-recipe"])
def test_a_side_output_replaces_only_its_own_kind(cli, photos, flag):
    Path("labels.json").write_text('{"images": []}')
    command = ["resize", photos[1], "-o", "out.png", "--size", 4, flag]
    for path in (photos[0], "labels.json"):
        before, result = Path(path).read_bytes(), cli(*command, path)
        assert (result.code, Path(path).read_bytes()) == (2, before)
        assert "which is not a" in result.err
    assert [cli(*command, "own.json").code for _ in range(2)] == [0, 0]


def test_a_mean_on_the_scale_of_bytes_gets_a_warning(cli, photos):
    assert "divide" in cli("resize", photos[0], "-o", "a.npy", "--size", 4, "--mean", "123.7,116.3,103.5").err


def test_the_manifest_of_tiles_keeps_other_sources(cli, photos):
    for each in (photos[0], photos[0], photos[1]):
        assert cli("tile", each, "-o", "tiles", "--size", 16, "-q") == (0, "", "")
    tiles = {path.name for path in Path("tiles").glob("*_*")}
    assert sorted(line["output"] for line in lines_of("tiles/manifest.jsonl")) == sorted(tiles)


def test_prepare_writes_every_key_to_an_archive(cli, photos):
    config = {"image_processor_type": "DetrImageProcessor", "size": 8, "max_size": 20}
    Path("detr.json").write_text(json.dumps(config))
    assert cli("prepare", photos[0], "-o", "a.npz", "--model", "detr.json").code == 0
    expected = Recipe.from_model("detr.json").batch(photos[:1], device="numpy")
    with np.load("a.npz") as archive:
        assert list(archive) == ["pixel_values", "pixel_mask"]
        for key, array in expected.items():
            same(archive[key], array)
    result = cli("prepare", "photos", "-o", "all.npy", "--stack", "--model", "detr.json")
    assert result.code and "shape" in result.err


def test_prepare_saves_the_dtype_in_its_recipe(cli, photos):
    cli(
        "prepare",
        photos[0],
        "-o",
        "a.npy",
        "--model",
        "yolo:8",
        "--dtype",
        "float16",
        "--save-recipe",
        "r.json",
    )
    expected = Recipe.from_model("yolo:8")(photos[0], device="numpy").astype(np.float16)
    same(np.load("a.npy"), expected)
    same(Recipe.load("r.json")(photos[0], device="numpy"), expected)


def test_prepare_refuses_a_model_before_it_writes(cli, photos):
    Path("m.json").write_text('{"image_processor_type": "FuyuImageProcessor"}')
    result = cli("prepare", "photos", "-o", "out", "--model", "m.json")
    assert (result.code, os.path.exists("out")) == (2, False)
    assert "FuyuImageProcessor" in result.err
