"""`stitch` for results of any size, and for the manifests of `resize`, `pad` and `prepare`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import preshape
from preshape import Collate, Crop, Layout, Pad, Recipe, Resize
from tests.cli.test_tiles import GEO_TAGS, MANIFEST, load, noise, place, save, succeeds

LABELS = noise(6, 10, high=5)
MASK = LABELS.repeat(4, 0).repeat(4, 1)
LOGITS = np.random.default_rng(0).normal(size=(5, 8, 8)).astype(np.float32)


def bilinear(array, size):
    return preshape.resize(
        array, size, method="bilinear", like="torch", antialias=False, layout="chw", device="numpy"
    )


@pytest.mark.parametrize(
    "command",
    [
        ["resize", "--size", 20, "--fit", "pad", "--fill", 9, "--method", "nearest"],
        ["resize", "--size", "10x48", "--method", "nearest"],
        ["pad", "--pad", "2:3,4:5"],
    ],
)
def test_a_mask_goes_out_and_back(cli, command):
    save("scenes/sub/a.png", MASK)
    succeeds(cli(command[0], "scenes", "-o", "small", *command[1:], "--manifest", "small/manifest.jsonl"))
    succeeds(cli("stitch", "small", "-o", "whole"))
    np.testing.assert_array_equal(load("whole/sub/a.png"), MASK, strict=True)


@pytest.mark.parametrize("stack", [False, True])
def test_logits_become_labels_on_each_source(cli, stack):
    save("scenes/a.png", noise(24, 48, 3))
    save("scenes/b.png", noise(40, 20, 3))
    inputs = ["x.npy", "--stack"] if stack else ["x"]
    succeeds(
        cli("prepare", "scenes", "-o", *inputs, "--model", "yolo:32", "--manifest", "x.jsonl", "--jobs", 1)
    )
    if stack:
        save("y.npy", np.stack([LOGITS, -LOGITS]))
    else:
        save("y/a.npy", LOGITS[None])
        np.savez("y/b.npz", logits=-LOGITS)
    arguments = ["stitch", "y.npy" if stack else "y", "--manifest", "x.jsonl", "--jobs", 1, "-o"]
    result = cli(*arguments, "whole", "--argmax")
    assert result.code == 1 and "--layout chw" in result.err
    succeeds(cli(*arguments, "whole", "--argmax", "--layout", "chw", "--format", "png"))
    succeeds(cli(*arguments, "scores", "--layout", "chw"))
    for name, scores in (
        ("a", bilinear(LOGITS[:, 2:6], (24, 48))),
        ("b", bilinear(-LOGITS[..., 2:6], (40, 20))),
    ):
        np.testing.assert_array_equal(
            load(f"whole/{name}.png"), scores.argmax(0).astype(np.uint8), strict=True
        )
        np.testing.assert_allclose(load(f"scores/{name}.npy").squeeze(), scores, rtol=0, atol=1e-5)
    if stack:
        save("y.npy", LOGITS[None])
        assert "stack 2 rows" in cli(*arguments, "others", "--layout", "chw").err


def test_a_stack_that_was_padded_to_its_largest_picture(cli):
    masks = {"a": save("scenes/a.png", MASK), "b": save("scenes/b.png", MASK.T[:32])}
    Recipe([Resize("50%", method="nearest"), Layout("chw"), Collate(pad=True)]).save("recipe.json")
    flags = ["--stack", "--model", "recipe.json", "--manifest", "m.jsonl", "--jobs", 1]
    succeeds(cli("prepare", "scenes", "-o", "x.npz", *flags))
    assert save("y.npy", np.load("x.npz")["pixel_values"][:, 0, ::2, ::2]).shape == (2, 8, 10)
    succeeds(cli("stitch", "y.npy", "-o", "whole", "--manifest", "m.jsonl", "--jobs", 1))
    for name, mask in masks.items():
        np.testing.assert_array_equal(load(f"whole/{name}.npy"), mask)


def test_the_method_follows_the_dtype_unless_it_is_given(cli):
    save("a.png", noise(1, 4))
    succeeds(cli("resize", "a.png", "-o", "b.png", "--size", 8, "--manifest", "m.jsonl"))
    for dtype, flags, expected in [
        ("i2", [], [0, 0, 8, 8]),
        ("f4", [], [0, 2, 6, 8]),
        ("i2", ["--method", "bilinear"], [0, 2, 6, 8]),
        ("f4", ["--method", "nearest"], [0, 0, 8, 8]),
    ]:
        save("result.npy", np.array([[0, 8]], dtype))
        succeeds(cli("stitch", "result.npy", "-o", "whole.npy", "--manifest", "m.jsonl", *flags))
        np.testing.assert_array_equal(load("whole.npy"), np.array([expected], dtype), strict=True)


def test_what_a_crop_left_out_is_filled(cli):
    save("a.png", noise(8, 8, 3))
    Recipe([Resize(4), Crop(2), Pad(4)]).save("recipe.json")
    succeeds(cli("prepare", "a.png", "-o", "x.npy", "--model", "recipe.json", "--manifest", "m.jsonl"))
    save("result.png", np.ones((4, 4), np.uint8))
    succeeds(cli("stitch", "result.png", "-o", "whole.png", "--manifest", "m.jsonl", "--fill", 255))
    np.testing.assert_array_equal(load("whole.png"), np.pad(np.ones((4, 4)), 2, constant_values=255))


def test_a_palette_stays_and_is_never_averaged(cli):
    save("a.png", noise(24, 40, 3))
    succeeds(cli("resize", "a.png", "-o", "b.png", "--size", 16, "--manifest", "m.jsonl"))
    save("result.png", LABELS, list(range(15)))
    result = cli("stitch", "result.png", "-o", "whole.png", "--manifest", "m.jsonl", "--method", "bilinear")
    assert result.code == 0 and "--method nearest was used" in result.err
    with Image.open("whole.png") as whole:
        assert whole.getpalette()[:15] == list(range(15))
        np.testing.assert_array_equal(whole, MASK)


@pytest.mark.parametrize("blend", ["center", "mean"])
@pytest.mark.parametrize("side", [8, 6])
def test_the_logits_of_tiles(cli, blend, side):
    """Half the size scales the output. Any other size lands on the source's pixels."""
    tiles, origins = preshape.tile(save("a.png", noise(16, 24)), 16)
    succeeds(cli("tile", "a.png", "-o", "tiles", "--size", 16))
    results = [LOGITS[:, :side, :side], -LOGITS[:, :side, :side]]
    for left, logits in zip(origins[:, 1], results, strict=True):
        save(f"results/a_{left}_0.npy", logits)
    resized = results if side == 8 else [bilinear(each, tiles.shape[1:]) for each in results]
    expected = preshape.stitch(resized, origins, (16, 24), blend=blend, tile_size=16, layout="chw")
    arguments = ["stitch", "results", *MANIFEST, "--layout", "chw", "--blend", blend, "-o"]
    succeeds(cli(*arguments, "scores.npy"))
    succeeds(cli(*arguments, "labels.png", "--argmax"))
    assert expected.shape == ((5, 8, 12) if side == 8 else (5, 16, 24))
    np.testing.assert_allclose(load("scores.npy"), expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(load("labels.png"), expected.argmax(0))


def test_pictures_of_another_size_than_their_tiles(cli):
    save("a.png", MASK)
    succeeds(cli("tile", "a.png", "-o", "tiles", "--size", "20x24"))
    for left in (0, 20):
        save(f"results/a_{left}_0.png", LABELS[:, left // 4 : left // 4 + 5].repeat(3, 0))
    succeeds(cli("stitch", "results", "-o", "whole.png", *MANIFEST))
    np.testing.assert_array_equal(load("whole.png"), MASK)


def test_a_result_gets_its_sources_place_on_the_map_and_keeps_its_gaps(cli):
    save("a.tif", noise(4, 8, dtype="i2"), extratags=GEO_TAGS)
    succeeds(cli("resize", "a.tif", "-o", "b.tif", "--size", 4, "--fit", "pad", "--manifest", "m.jsonl"))
    depth = np.array([[0] * 4, [1, 1, -9999, 1], [1, 1, 1, 1], [0] * 4], "f4")
    save("result.tif", depth, extratags=[(42113, "s", 0, "-9999")])
    for result in ("b.tif", "result.tif"):
        succeeds(cli("stitch", result, "-o", "whole.tif", "--manifest", "m.jsonl"))
        assert place("whole.tif") == (2, 3, 500_000, 4_000_000)
    expected = np.ones((4, 8))
    expected[:3, 3:7] = -9999
    np.testing.assert_array_equal(load("whole.tif"), expected)


@pytest.mark.parametrize(
    "command", [["tile", "--size", 8], ["resize", "--size", 8, "--manifest", "tiles/manifest.jsonl"]]
)
def test_a_world_file_comes_back(cli, command):
    save("scenes/a.png", noise(12, 20, 3))
    Path("scenes/a.pgw").write_text("2\n0\n0\n-3\n101\n198.5\n")
    succeeds(cli(command[0], "scenes", "-o", "tiles", *command[1:]))
    for line in map(json.loads, Path("tiles/manifest.jsonl").read_text().splitlines()):
        save(f"results/{line['output_name']}", noise(8, 8))
    for results in ("tiles", "results"):
        succeeds(cli("stitch", results, "-o", f"whole-{results}", *MANIFEST))
        assert np.loadtxt(f"whole-{results}/a.pgw") == pytest.approx([2, 0, 0, -3, 101, 198.5])


def test_the_mask_of_valid_pixels_comes_back(cli):
    valid = noise(12, 20) > 60
    with tifffile.TiffWriter("a.tif") as file:
        file.write(noise(12, 20), extratags=GEO_TAGS[:3])
        file.write(valid, subfiletype=4, photometric="mask")
    succeeds(cli("tile", "a.tif", "-o", "tiles", "--size", 8))
    succeeds(cli("pad", "a.tif", "-o", "padded/a.tif", "--pad", 2, "--manifest", "padded/manifest.jsonl"))
    for results in ("tiles", "padded"):
        succeeds(cli("stitch", results, "-o", "whole.tif"))
        np.testing.assert_array_equal(tifffile.imread("whole.tif", key=1), valid)


def test_refusals(cli):
    save("scenes/a.png", noise(8, 8))
    save("scenes/b.png", noise(8, 8))
    succeeds(cli("resize", "scenes", "-o", "small", "--size", 4, "--manifest", "m.jsonl", "--jobs", 1))
    assert "there is no small/manifest.jsonl; give --manifest" in cli("stitch", "small", "-o", "whole").err
    arguments = ["-o", "whole", "--manifest", "m.jsonl", "--jobs", 1]
    assert "each needs a result" in cli("stitch", "small/a.png", *arguments).err
    assert "--argmax needs an axis of classes" in cli("stitch", "small", *arguments, "--argmax").err
    os.rename("small/b.png", "small/c.png")
    result = cli("stitch", "small", *arguments)
    assert result.code == 1 and "no result for the output b" in result.err and "small/c.png" in result.err
