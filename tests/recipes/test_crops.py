"""Crops and patches against plain loops, and what a single source and a batch have in common."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import preshape
from preshape import Collate, Layout, MultiCrop, Normalize, Pad, Patches, PreshapeError, Read, Recipe, Resize
from tests.oracle.model_cases import image, picture

NEAREST = {"like": "pillow", "method": "nearest"}
SCALE = Normalize((0.4, 0.5, 0.6), 0.25)


def same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def resized(pixels, height, width):
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.NEAREST))


def scaled(pixels):
    return (pixels.astype(np.float32) / np.float32(255) - np.float32(SCALE.mean)) / np.float32(SCALE.std)


def cells(pixels, side, merge=1):
    groups = itertools.product(*(range(0, n, side * merge) for n in pixels.shape[:2]))
    within = list(itertools.product(range(0, side * merge, side), repeat=2))
    return [pixels[y + dy :, x + dx :][:side, :side] for y, x in groups for dy, dx in within]


@given(
    st.sampled_from([(2, "chw", 3), (2, "hwc", 3), (33, "chw", 4)]),
    st.tuples(*[st.integers(1, 3)] * 4),
    st.sampled_from([np.uint8, np.float32]),
    st.booleans(),
)
def test_patches_equal_a_loop(device, form, counts, dtype, is_padded):
    (side, order, channels), (down, across, merge, repeat) = form, counts
    source = picture(down * merge * side, across * merge * side, channels).astype(dtype)
    patches = [
        (each.astype(np.float32) - np.float32(3)).repeat(repeat, 2) for each in cells(source, side, merge)
    ]
    expected = np.array([(each.transpose(2, 0, 1) if order == "chw" else each).ravel() for each in patches])
    count = len(expected) + 2 if is_padded else None
    expected = np.pad(expected, [(0, 2 * is_padded), (0, 0)])
    recipe = Recipe(
        [Normalize(3, factor=1), Layout(order), Patches(side, merge=merge, repeat=repeat, count=count)]
    )
    same(recipe(source, device=device), expected)
    same(recipe(np.stack([source] * 2), device=device), np.stack([expected] * 2))
    batch = recipe.batch([source, source.astype(np.uint8)], device=device)["pixel_values"]
    same(batch, (np.stack if is_padded else np.concatenate)([expected] * 2))


@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_crops_and_their_thumbnail(order, device):
    steps = [Read(color="bgr"), MultiCrop(6, grid="got_ocr2", counts=(1, 6), **NEAREST), SCALE, Layout(order)]
    wide, square = picture(20, 31), picture(5, 5)
    crops = [*cells(resized(wide, 12, 18), 6), resized(wide, 6, 6), resized(square, 6, 6)]
    expected = scaled(np.array(crops)[..., ::-1])
    expected = expected.transpose(0, 3, 1, 2) if order == "chw" else expected
    same(Recipe(steps)(wide, device=device), expected[:7])

    batch = Recipe([*steps, Collate(["num_patches", "image_sizes"])]).batch([wide, square], device=device)
    same(batch["pixel_values"], expected)
    same(batch["num_patches"], np.array([7, 1]))
    same(batch["image_sizes"], np.array([[20, 31], [5, 5]]))

    nested = Recipe([*steps, Collate(nesting=1)]).batch([square, wide], device=device)["pixel_values"]
    same(nested, np.stack([np.concatenate([expected[7:], np.zeros_like(expected[:6])]), expected[:7]]))


def test_later_steps_apply_to_each_crop(device):
    source, pan = picture(6, 13), MultiCrop(grid="gemma3", counts=(2, 4), min_size=2, threshold=1.2)
    crops = scaled(np.array([resized(each, 4, 4) for each in (source, source[:, :7], source[:, 7:])]))
    recipe = Recipe([pan, Resize(4, **NEAREST), SCALE, Pad(6, fill=9)])
    same(recipe(source, device=device), np.pad(crops, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=9))
    with pytest.raises(PreshapeError, match="resize them after MultiCrop"):
        Recipe([pan])(source, device=device)


def test_a_large_crop_is_shared_between_threads():
    source = picture(700, 700)
    same(Recipe([MultiCrop(700, grid="single"), SCALE])(source), scaled(source)[None])


def test_only_one_crop_has_a_transform():
    recipe = Recipe([Resize("200%"), MultiCrop(8, grid="mllama", counts=(1, 4), pad=True)])
    transform = recipe.transform((1, 2))
    assert (transform.scale, transform.offset, transform.output_size) == ((4, 4), (0, 0), (8, 8))
    with pytest.raises(ValueError, match="4 crops, so it has no single transform"):
        recipe.transform((30, 30))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: MultiCrop(8, grid="other"), "llava_next"),
        (lambda: MultiCrop(8, grid="mllama"), "needs `counts`"),
        (lambda: MultiCrop(8, grid="single", threshold=2), "takes no `threshold`"),
        (lambda: MultiCrop(8, grid="mllama", counts=(3, 2)), "fewest"),
        (lambda: MultiCrop(8, grid="mllama", counts=(1, 10**9)), "1,000,000,000, and the limit"),
        (lambda: Recipe([MultiCrop(1, grid="llava_next", sizes=[9000])])(picture(4, 4)), "81,000,000"),
        (lambda: Recipe([Normalize(), MultiCrop(8, grid="single")]), "cannot come after Normalize"),
        (lambda: Recipe([Collate(["rows"])]), "needs a MultiCrop"),
        (lambda: Recipe([MultiCrop(8, grid="single")])(np.zeros((2, 8, 8, 3), np.uint8)), "several frames"),
        (lambda: Patches(2, repeat=10**7), "10,000,000, and the limit"),
        (lambda: Recipe([Resize(24000), Resize(8)])(picture(4, 4)), "576,000,000 pixels"),
        (lambda: Recipe([Resize(24000), Normalize(), Resize(8)])(image(4, 4)), "576,000,000 pixels"),
        (lambda: Recipe([Resize(24000), MultiCrop(8, grid="single")])(picture(4, 4)), "576,000,000 pixels"),
    ],
)
def test_what_is_refused_before_any_work(make, words):
    with pytest.raises(PreshapeError, match=words):
        make()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize(
    "rule",
    [
        {"like": "tf", "method": "lanczos"},
        {"like": "tf", "method": "bicubic", "antialias": True},
        {"like": "tf", "method": "bilinear"},
        {"like": "tf", "method": "nearest"},
    ],
    ids=lambda rule: rule["method"],
)
def test_a_second_resize_to_the_same_size_is_a_resize(rule, dtype):
    source = picture(20, 30).astype(dtype)
    expected = preshape.resize(
        preshape.resize(source, (9, 14), device="numpy"), (9, 14), **rule, device="numpy"
    )
    same(Recipe([Resize((9, 14)), Resize((9, 14), **rule)])(source, device="numpy"), expected)


@pytest.mark.parametrize("first", [0, 1])
def test_a_colour_key_gives_the_same_alone_and_in_a_batch(first, tmp_path):
    pixels, path = picture(6, 8), tmp_path / "keyed.png"
    Image.fromarray(pixels).save(path, transparency=tuple(pixels[0, 0].tolist()))
    steps = [Normalize(), Resize(4, premultiply=False)]
    recipe = Recipe([steps[first], steps[1 - first]])
    with Image.open(path) as opened:
        expected = recipe(np.asarray(opened.convert("RGBA")), device="numpy")
    same(recipe(path, device="numpy"), expected)
    same(recipe.batch([path], device="numpy")["pixel_values"], expected[None])


@pytest.mark.parametrize(
    "steps", [[], [Collate(pad=True)], [Patches(2, count=6)]], ids=["plain", "padded", "cut"]
)
def test_a_batch_of_arrays_that_differ_in_byte_order(steps):
    source, recipe = picture(4, 6).astype(np.uint16) * 200, Recipe(steps)
    for sources in (
        [source.astype(">u2"), source.astype("<u2")],
        [source.astype("<u2"), source.astype(">u2")],
    ):
        same(recipe.batch(sources)["pixel_values"], np.stack([recipe(source)] * 2))


def test_a_saved_whole_number_may_be_written_as_a_float(tmp_path):
    steps = [{"step": "Resize", "size": [256.0, 20]}, {"step": "Pad", "size": 3e2, "fill": -0.0}]
    (tmp_path / "recipe.json").write_text(json.dumps({"preshape_recipe": 1.0, "steps": steps}))
    assert repr(Recipe.load(tmp_path / "recipe.json")) == repr(
        Recipe([Resize((256, 20)), Pad(300, fill=-0.0)])
    )
