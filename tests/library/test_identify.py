"""`preshape.identify`, and the settings of steps that it needs."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

import preshape
from preshape import Crop, Layout, Normalize, Pad, Read, Recipe, Resize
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
        (np.full((40, 40, 3), 0.5), False),
    ],
    ids=["blurred", "gamma", "touched", "standardised", "stretched", "flat"],
)
def test_what_no_recipe_does_is_no_match(result, is_aligned):
    found = preshape.identify(np.asarray(PHOTO), result)
    assert not any(found)
    assert (found[0].evidence["geometry"] or "").startswith("stretch to 40x40") == is_aligned


MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CROPPED = np.asarray(PHOTO.resize((59, 44), Image.BILINEAR).crop((10, 2, 50, 42)))
NORMALISED = (CROPPED / np.float32(255) - MEAN) / STD
TENSOR = NORMALISED.transpose(2, 0, 1)
CROP = "short side to 44; crop to 40x40, centred"
MODEL = Recipe(
    [
        Read("pillow", color="rgb"),
        Resize(44, fit="outside", rounding="down", method="bilinear", like="pillow"),
        Crop(40),
        Normalize(MEAN.tolist(), STD.tolist()),
        Layout("chw"),
    ]
)
WIDE = np.asarray(PHOTO.resize((48, 32), Image.BILINEAR))
MIRRORED = np.asarray(PHOTO.transpose(Image.FLIP_LEFT_RIGHT).resize((59, 44), Image.BILINEAR))[2:42, 10:50]


@pytest.mark.parametrize(
    ("result", "geometry", "named", "differs"),
    [
        (NORMALISED.reshape(1, 3, 40, 40), CROP, "by reshape", ["layout"]),
        (np.ascontiguousarray(TENSOR).reshape(40, 40, 3), CROP, "by reshape", ["layout"]),
        (NORMALISED.transpose(2, 1, 0), CROP, "width and height swapped", ["geometry"]),
        (TENSOR[..., ::-1], CROP, "flipped left to right", ["geometry"]),
        (TENSOR[:, ::-1], CROP, "flipped top to bottom", ["geometry"]),
        (MIRRORED, "short side to 44", "flipped left to right", ["layout", "geometry", "scaling"]),
        (WIDE.reshape(48, 32, 3), "stretch to 48x32", "swapped", ["layout", "geometry", "scaling"]),
        (np.rint(TENSOR / 0.0187 - 14).astype(np.int8), CROP, "quantised to int8", ["layout", "scaling"]),
        (np.rint(TENSOR / 0.021) * np.float32(0.021), CROP, "quantised to int8", ["scaling"]),
        (CROPPED.astype(np.int8), CROP, "wrapped", ["layout", "scaling"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_classic_bug_is_named_and_seen_through(result, geometry, named, differs):
    found = preshape.identify(PHOTO, result, model=MODEL)
    best = found[0]
    assert not any(found) and best.flags is None and best.recipe_error > 0
    assert best.evidence["geometry"].startswith(geometry) and "roughly" not in str(best.evidence)
    assert best.evidence["filter"] == "image.resize((w, h), PIL.Image.BILINEAR)"
    assert named in best.notes[0]
    assert best.differs == differs


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (MEAN, STD), (0.45, 0.25)])
def test_dividing_by_255_twice_is_named(mean, std):
    result = (CROPPED / np.float32(255) / 255 - np.float32(mean)) / np.float32(std)
    best = preshape.identify(PHOTO, result.transpose(2, 0, 1), model=MODEL)[0]
    assert best and best.evidence["geometry"] == CROP
    assert any("255 twice" in note for note in best.notes)
    assert best.differs == ["scaling"]


def test_the_geometry_is_found_behind_int8_that_saturates():
    best = preshape.identify(PHOTO, np.rint(TENSOR * 100).clip(-128, 127).astype(np.int8))[0]
    assert not best and best.evidence["geometry"].startswith(CROP) and "int8" in best.notes[0]


def test_a_size_in_the_other_order_is_named():
    for size, is_named in [((32, 48), True), ((48, 32), False)]:
        best = preshape.identify(PHOTO, np.asarray(PHOTO.resize(size)))[0]
        assert best.exact and any("width and height" in note for note in best.notes) == is_named


LETTERBOX = [
    Read("opencv", color="rgb"),
    Resize(48, fit="inside", method="bilinear", like="opencv"),
    Pad(48, fill=114),
    Normalize(),
    Layout("chw"),
]


@pytest.mark.parametrize(
    ("changes", "differs"),
    [
        ({}, []),
        ({3: Normalize(arithmetic="multiply")}, []),
        ({0: Read("opencv", color="bgr")}, ["color"]),
        ({1: Resize(48, fit="inside", method="bilinear", like="pillow")}, ["filter"]),
        ({1: Resize(48, fit="inside", method="bilinear", like="opencv", dtype="float32")}, ["filter"]),
        ({1: Resize(48, method="bilinear", like="opencv")}, ["geometry"]),
        ({2: Pad(48)}, ["geometry"]),
        ({2: Pad(48, fill=114, anchor="top-left")}, ["geometry"]),
        ({3: Normalize(0.5, 0.5)}, ["scaling"]),
        ({4: Layout("hwc")}, ["layout"]),
        ({4: Layout("chw", dtype="float16")}, ["layout"]),
        ({0: Read("opencv", color="bgr"), 3: Normalize(factor=1)}, ["color", "scaling"]),
    ],
)
def test_the_steps_that_differ_from_a_models(changes, differs):
    served = Recipe(changes.get(number, step) for number, step in enumerate(LETTERBOX))
    best = preshape.identify(PHOTO, served.batch([PHOTO], device="numpy"), model=Recipe(LETTERBOX))[0]
    assert best and best.differs == differs
    assert best.expected["geometry"] == "long side to 48; pad to 48x48 with 114, centred"


def test_a_swap_after_the_scaling_is_only_a_swap():
    assert preshape.identify(PHOTO, TENSOR[::-1], model=MODEL)[0].differs == ["color"]


def test_a_models_own_recipe_is_tried_where_the_search_has_no_such_steps():
    model = Recipe([Resize(60, method="bilinear"), Resize((20, 30), method="bicubic"), Normalize()])
    best = preshape.identify(PHOTO, model(PHOTO, device="numpy"), model=model)[0]
    assert (best.verdict, best.differs, best.recipe) == ("exact", [], model)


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


@pytest.mark.parametrize("family", ["LlavaNext", "Mllama"])
def test_several_crops_are_checked_against_their_model(family, tmp_path):
    config, source, result = (tmp_path / name for name in ("model.json", "photo.png", "input.npz"))
    config.write_text(json.dumps({"image_processor_type": f"{family}ImageProcessor"}))
    PHOTO.resize((400, 300)).save(source)
    preshape.files.prepare(source, result, model=config, device="numpy")
    best = preshape.files.identify(source, result, model=config).results[0]
    assert (best.verdict, best.differs) == ("exact", [])
    assert "crops" in best.evidence["geometry"]
    np.savez(result, pixel_values=np.load(result)["pixel_values"] / 2)
    with pytest.raises(preshape.PreshapeError, match="not what the model's recipe gives"):
        preshape.files.identify(source, result, model=config)
