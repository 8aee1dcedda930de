"""`preshape.identify`, and the settings of steps that it needs."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

import preshape
from preshape import Crop, Normalize, Recipe, Resize
from preshape.recipes.saving import from_record
from tests.oracle.cases import digest

ROOT = Path(__file__).parents[2]
RECORDED = [json.loads(line) for line in (ROOT / "tests/golden/identify.jsonl").read_text().splitlines()]
PHOTO = Image.open(ROOT / "samples/astronaut.jpg").crop((150, 40, 313, 161))
SMALL = PHOTO.resize((40, 40), Image.BILINEAR)
PIXELS = np.asarray(SMALL)


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["call"])
def test_real_calls(case):
    result = Recipe(from_record(case["recipe"]))(PHOTO, device="numpy").reshape(case["shape"])
    assert digest(result) == case["digest"]
    best = preshape.identify(PHOTO, result)[0]
    assert (best.verdict, best.recipe_error) == ("exact", 0)
    assert digest(best.recipe(PHOTO, device="numpy").reshape(case["shape"])) == case["digest"]
    assert ("CLIPImageProcessor" in best.models) == ("CLIP" in case["call"])


def test_the_reported_error_is_the_recipes():
    file = io.BytesIO()
    PHOTO.save(file, "PNG")
    result = ((PIXELS / 255 - [0.41, 0.52, 0.63]) / 0.27).transpose(2, 0, 1)
    found = preshape.identify(file.getvalue(), result)
    assert [each.verdict for each in found[:2]] == ["within rounding", "no match"]
    assert found[0].normalisation == "(x / 255 - (0.41, 0.52, 0.63)) / 0.27"
    for each in found:
        assert np.abs(each.recipe(file.getvalue(), device="numpy") - result).max() == each.recipe_error


@pytest.mark.parametrize(
    ("result", "is_aligned"),
    [
        (np.asarray(SMALL.filter(ImageFilter.GaussianBlur(0.3))) / 255, True),
        ((PIXELS / 255) ** 1.01, True),
        (PIXELS + np.eye(40)[..., None] * 0.05, True),
        ((PIXELS - PIXELS.mean()) / PIXELS.std(), True),
        ((PIXELS - PIXELS.min()) / np.ptp(PIXELS), True),
        (PIXELS[::-1] / 255, False),
        (np.full((40, 40, 3), 0.5), False),
    ],
    ids=["blurred", "gamma", "touched", "standardised", "stretched", "flipped", "flat"],
)
def test_what_no_recipe_does_is_no_match(result, is_aligned):
    found = preshape.identify(np.asarray(PHOTO), result)
    assert not any(found)
    assert (found[0].evidence["geometry"] or "").startswith("stretch to 40x40") == is_aligned


def test_bfloat16_rounds_but_hides_no_other_filter():
    bits = (PIXELS / np.float32(255)).view(np.uint32)
    found = preshape.identify(PHOTO, ((bits + 0x8000) & 0xFFFF0000).view(np.float32))
    assert [(each.like, each.method, each.normalisation) for each in found if each] == [
        ("pillow", "bilinear", "x / 255")
    ]


def test_a_float_original_with_its_own_scaling():
    original = PIXELS / np.float32(255)
    result = (original[5:35, 5:35, ::-1] - np.float32(0.45)) / np.float32(0.25)
    best = preshape.identify(original, result)[0]
    assert (best.verdict, best.bgr, best.normalisation) == ("exact", True, "(x - 0.45) / 0.25")
    np.testing.assert_array_equal(best.recipe(original, device="numpy"), result, strict=True)


def test_what_is_no_picture_is_refused():
    with pytest.raises(ValueError, match=r"the result: holds float64 of shape \(9,\)"):
        preshape.identify(PIXELS, np.zeros(9))
    assert preshape.identify(PIXELS, np.zeros((8, 8, 7))) == []


@pytest.mark.parametrize(("cast", "whole"), [("round", np.rint), ("truncate", np.trunc)])
def test_casting_back(cast, whole, device):
    floats = preshape.resize(PIXELS, 23, method="bilinear", dtype="float32", device="numpy")
    recipe = Recipe([Resize(23, method="bilinear", dtype="float32", cast_back=cast)])
    np.testing.assert_array_equal(recipe(PIXELS, device=device), whole(floats).astype(np.uint8), strict=True)


def test_a_square_crop_and_scaling_in_float64():
    recipe = Recipe([Crop("square"), Normalize(0.485, 0.229, arithmetic="float64")])
    expected = ((PIXELS[:30, 5:35] / 255 - 0.485) / 0.229).astype(np.float32)
    np.testing.assert_array_equal(recipe(PIXELS[:30], device="numpy"), expected, strict=True)
