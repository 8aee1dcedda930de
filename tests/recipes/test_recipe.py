"""Recipes against the same steps done one at a time in plain NumPy and Pillow."""

import json
import multiprocessing
import pickle
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import preshape
from preshape import Collate, Crop, Layout, Normalize, Pad, Patches, PreshapeError, Read, Recipe, Resize
from tests.oracle.model_cases import image, picture

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR = {"like": "pillow", "method": "bilinear"}
TORCHVISION = Recipe(
    [
        Read("pillow", color="rgb"),
        Resize(16, fit="outside", rounding="down", **BILINEAR),
        Crop(13),
        Normalize(MEAN, STD),
        Layout("chw"),
    ]
)


def same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def by_hand(pixels, step):
    height, width = pixels.shape[:2]
    if isinstance(step, Normalize):
        return (pixels.astype(np.float32) / np.float32(255) - np.float32(step.mean)) / np.float32(step.std)
    rows, columns = np.broadcast_to(step.size, 2).tolist()
    if isinstance(step, Resize):
        planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in pixels.transpose(2, 0, 1)]
        if 0 < height - rows > 2 * (width - columns):  # Pillow 13's order, which older ones must be given
            planes = [plane.resize((width, rows), Image.BILINEAR) for plane in planes]
        return np.dstack([np.asarray(plane.resize((columns, rows), Image.BILINEAR)) for plane in planes])
    centred = step.anchor == "center"
    if isinstance(step, Crop):
        rounded = round if step.rounding == "even" else int
        top, left = rounded((height - rows) / 2) * centred, rounded((width - columns) / 2) * centred
        return pixels[top : top + rows, left : left + columns]
    top, left = (rows - height) // 2 * centred, (columns - width) // 2 * centred
    if isinstance(step.fill, str):
        return np.pad(pixels, [(top, rows - height - top), (left, columns - width - left), (0, 0)], step.fill)
    result = np.full((rows, columns, 3), step.fill, pixels.dtype)
    result[top : top + height, left : left + width] = pixels
    return result


@st.composite
def jobs(draw):
    def sides(lows, highs):
        return tuple(draw(st.integers(low, high)) for low, high in zip(lows, highs, strict=True))

    source = size = sides((2, 2), (12, 12))
    steps, anchors = [], st.sampled_from(["center", "top-left"])
    for kind in draw(st.lists(st.sampled_from([Resize, Crop, Pad, Normalize]), max_size=5)):
        if kind is Resize:
            steps.append(Resize(size := sides((2, 2), (12, 12)), **BILINEAR))
        elif kind is Crop:
            size = sides([max(side - 2, 2) for side in size], size)
            steps.append(Crop(size, rounding=draw(st.sampled_from(["even", "down"])), anchor=draw(anchors)))
        elif kind is Pad:
            size = sides(size, [side + 4 for side in size])
            fill = draw(st.sampled_from([0, 114, (1, 2, 3), "reflect", "symmetric"]))
            steps.append(Pad(size, fill=fill, anchor=draw(anchors)))
        else:
            steps.append(Normalize(MEAN, STD))
    return source, steps


@given(
    jobs(),
    st.sampled_from(["rgb", "bgr"]),
    st.sampled_from(["hwc", "chw"]),
    st.sampled_from([None, "float16"]),
)
def test_steps_in_any_order_equal_the_steps_one_by_one(device, job, color, order, dtype):
    size, steps = job
    source = picture(*size)
    expected = source[..., ::-1] if color == "bgr" else source
    for step in steps:
        expected = by_hand(expected, step)
    expected = expected.transpose(2, 0, 1) if order == "chw" else expected
    expected = expected.astype(dtype or expected.dtype)
    recipe = Recipe([Read(color=color), *steps, Layout(order, dtype=dtype)])
    same(recipe(source, device=device), expected)
    same(recipe.batch([source, source], device=device)["pixel_values"], np.stack([expected] * 2))


@pytest.mark.filterwarnings("ignore::preshape.PreshapeWarning")
@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "1"])
def test_every_kind_of_source_gives_torchvisions_tensor(mode, tmp_path, device):
    source, path = image(21, 30, mode), tmp_path / "in.png"
    source.save(path)
    resized = np.asarray(source.convert("RGB").resize((22, 16), Image.BILINEAR))[2:15, 4:17]
    expected = by_hand(resized, Normalize(MEAN, STD)).transpose(2, 0, 1)
    arrays = [np.asarray(source), np.asfortranarray(source)] if mode in ("RGB", "L", "RGBA") else []
    for each in (source, path, str(path), path.read_bytes(), *arrays):
        same(TORCHVISION(each, device=device), expected)


def test_a_border_that_a_crop_hides_does_not_bring_back_what_it_cut():
    expected, steps = picture(6, 6), [Pad(8), Crop(4), Pad(7, fill=9)]
    for step in [Pad(8, fill=0), *steps[1:]]:
        expected = by_hand(expected, step)
    same(Recipe(steps)(picture(6, 6), device="numpy"), expected)


def test_a_result_is_never_the_source():
    source = picture(6, 7)
    assert not np.shares_memory(Recipe([])(source), source)


def test_it_is_immutable_prints_as_its_steps_and_pickles():
    assert eval(repr(TORCHVISION)) == TORCHVISION == pickle.loads(pickle.dumps(TORCHVISION))
    assert hash(Recipe(list(TORCHVISION))) == hash(TORCHVISION)
    for target, name in ((TORCHVISION, "steps"), (TORCHVISION[1], "size")):
        with pytest.raises(AttributeError):
            setattr(target, name, ())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_in_a_loaders_workers():
    sources = [picture(20, 30), picture(31, 17)]
    expected = TORCHVISION.batch(sources)["pixel_values"]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        same(pool.apply_async(TORCHVISION.batch, [sources]).get(60)["pixel_values"], expected)


def test_a_padded_batch_and_its_mask(device):
    recipe = Recipe([Normalize(0.5, 0.5), Layout("chw"), Collate(["pixel_mask", "original_sizes"], pad=True)])
    sources = [picture(5, 9), picture(7, 6)]
    batch = recipe.batch(sources, device=device)
    expected, mask = np.zeros((2, 3, 7, 9), np.float32), np.zeros((2, 7, 9), np.int64)
    for number, each in enumerate(sources):
        expected[number, :, : len(each), : each.shape[1]] = by_hand(each, Normalize(0.5, 0.5)).transpose(
            2, 0, 1
        )
        mask[number, : len(each), : each.shape[1]] = 1
    same(batch["pixel_values"], expected)
    same(batch["pixel_mask"], mask)
    same(batch["original_sizes"], np.array([[5, 9], [7, 6]]))


def test_patches(device):
    source = picture(8, 12)
    squares = [(y + dy, x + dx) for y in (0, 4) for x in (0, 4, 8) for dy in (0, 2) for dx in (0, 2)]
    rows = [np.repeat(source[y : y + 2, x : x + 2].transpose(2, 0, 1), 2, 0).ravel() for y, x in squares]
    recipe = Recipe([Layout("chw"), Patches(2, merge=2, repeat=2), Collate(["image_grid_thw"])])
    batch = recipe.batch([source, source[:4]], device=device)
    same(batch["pixel_values"], np.array(rows + rows[:12]))
    same(batch["image_grid_thw"], np.array([[1, 4, 6], [1, 2, 6]]))


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ([picture(5, 6), picture(6, 6)], "source 1 gives"),
        ([picture(5, 6), picture(5, 6).astype(np.uint16)], "source 1 gives"),
        ([picture(5, 6), b"not a picture"], "source 1"),
        ([np.zeros((2, 5, 6, 3), np.uint8)], "several frames"),
        ([], "empty"),
        ("one.png", "a list"),
        (picture(5, 6), "one picture"),
    ],
)
def test_a_batch_that_cannot_be_made(sources, words, device):
    with pytest.raises(ValueError, match=words) as caught:
        Recipe([]).batch(sources, device=device)
    assert isinstance(caught.value, PreshapeError)


@pytest.mark.parametrize(
    "source", [b"", None, np.zeros(4), np.zeros((0, 4, 3), np.uint8), np.zeros((9, 9, 3), np.float32)]
)
def test_a_source_that_cannot_be_served(source):
    with pytest.raises(ValueError) as caught:
        Recipe([Resize(4), Normalize()])(source)
    assert isinstance(caught.value, PreshapeError)


def test_boxes_follow_the_picture_there_and_back():
    recipe = Recipe([Resize(40, fit="inside", method="nearest"), Pad(40), Crop((36, 30))])
    source = np.zeros((40, 80), np.uint8)
    source[8:20, 30:50] = 1
    rows, columns = np.nonzero(recipe(source))
    transform, box = recipe.transform(source.shape), [30, 8, 50, 20]
    assert transform.boxes(box).tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert (transform.output_size, transform.inverse().output_size) == ((36, 30), (40, 80))
    assert transform.inverse().points(transform.points([[-500, 3.25]])).tolist() == [[-500, 3.25]]
    assert transform.boxes([]).shape == (0, 4)
    with pytest.raises(PreshapeError, match="shape"):
        transform.boxes([1, 2, 3])


@pytest.mark.parametrize("like", ["tf", "pillow", "opencv", "torch"])
def test_only_what_the_crop_keeps_is_planned(like):
    resize = Resize(256, fit="outside", method="bilinear", like=like, antialias=like == "pillow")
    tracemalloc.start()
    result = Recipe([resize, Crop(224)])(np.full((2000, 1), 7, np.uint8), device="numpy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    same(result, np.full((224, 224), 7, np.uint8))
    assert peak < 10e6


def test_version_1_of_the_format(tmp_path):
    sample = Path(__file__).with_name("recipe-1.json")
    recipe = Recipe.load(sample)
    assert recipe == Recipe(
        [
            Read("pillow", color="bgr", orient=True),
            Resize((48, 64), fit="inside", rounding="down", enlarge=False, **BILINEAR),
            Pad((48, 64), fill=(1, 2, 3), anchor="top-left"),
            Crop(40, rounding="down"),
            Normalize(MEAN, 0.25, arithmetic="fused"),
            Layout("chw", dtype="float16"),
            Patches(4, merge=2),
            Collate(["image_grid_thw"]),
        ]
    )
    recipe.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == sample.read_text()


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ([], "not a recipe"),
        ({"preshape_recipe": 2, "steps": []}, "version 2"),
        ({"preshape_recipe": True, "steps": []}, "version True"),
        ({"preshape_recipe": 1}, '"steps"'),
        ({"preshape_recipe": 1, "steps": [], "notes": ""}, "'notes'"),
        *(
            ({"preshape_recipe": 1, "steps": [{"step": "Read"}, step]}, f"step 2.*{words}")
            for step, words in [
                ("Resize", '"step"'),
                ({"step": "os.system"}, "os.system"),
                ({"step": "Crop"}, '"size"'),
                ({"step": "Crop", "size": 4, "sise": 4}, "'sise'"),
                ({"step": "Crop", "size": [4, 0]}, "size"),
                ({"step": "Resize"}, "size"),
                ({"step": "Resize", "size": "0%"}, "size"),
                ({"step": "Resize", "size": 4, "method": ["area"]}, "method"),
                ({"step": "Resize", "size": 4, "like": {}}, "like"),
                ({"step": "Resize", "size": 4, "fit": "detr"}, "max_size"),
                ({"step": "Pad", "fill": [[1]]}, "fill"),
                ({"step": "Normalize", "std": [1, 0, 1]}, "std"),
                ({"step": "Normalize", "mean": float("nan")}, "mean"),
                ({"step": "Layout", "order": "nchw"}, "order"),
                ({"step": "Read"}, "cannot come after"),
            ]
        ),
    ],
)
def test_a_bad_file_is_refused_by_its_place(record, words, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=f"bad.json: .*{words}") as caught:
        Recipe.load(tmp_path / "bad.json")
    assert isinstance(caught.value, PreshapeError)


def test_load_gives_what_the_command_sees(tmp_path):
    pixels, exif, path = picture(5, 8), Image.Exif(), tmp_path / "sideways.png"
    exif[274] = 6
    Image.fromarray(pixels).save(path, exif=exif)
    same(preshape.load(path), np.rot90(pixels, -1))
    same(preshape.load(path.read_bytes(), like="pillow"), pixels)
    same(preshape.load(path, orient=False, color="bgr"), pixels[..., ::-1])
    same(preshape.load(path, like="tf", color="gray"), np.asarray(Image.fromarray(pixels).convert("L")))
    assert preshape.load(path).flags.writeable


def test_resize_has_the_same_geometry(device):
    source = picture(9, 14)
    options = {"fit": "pad", "fill": (1, 2, 3), "crop": 9, **BILINEAR, "device": device}
    for anchor, rounding in (("center", "even"), ("center", "down"), ("top-left", "even")):
        expected = by_hand(source, Resize((8, 12), **BILINEAR))
        expected = by_hand(
            by_hand(expected, Pad(12, fill=(1, 2, 3), anchor=anchor)),
            Crop(9, rounding=rounding, anchor=anchor),
        )
        same(preshape.resize(source, 12, anchor=anchor, crop_rounding=rounding, **options), expected)
        planes = np.stack([source.transpose(2, 0, 1)] * 2)
        found = preshape.resize(planes, 12, anchor=anchor, crop_rounding=rounding, layout="chw", **options)
        same(found, np.stack([expected.transpose(2, 0, 1)] * 2))
    assert preshape.resize(source, 20, fit="inside", enlarge=False, device=device).shape == (9, 14, 3)


def test_other_functions_warn_of_a_likely_slip():
    tiles, origins = preshape.tile(picture(16, 16), 8, overlap=2)
    with pytest.warns(preshape.PreshapeWarning, match="tile_size"):
        preshape.stitch(tiles.repeat(2, 1).repeat(2, 2), origins, (16, 16))
    with pytest.warns(preshape.PreshapeWarning, match="channels last"):
        preshape.mel(np.zeros((20, 2)), 16000, n_fft=256, mels=8, device="numpy")


def test_a_border_keeps_the_byte_order():
    found = preshape.resize(np.full((1, 3), 300, ">i2"), 3, fit="pad", fill=-2, device="numpy")
    same(found, np.array([[-2] * 3, [300] * 3, [-2] * 3], ">i2"))


def test_resize_heeds_a_pil_images_mode():
    with pytest.raises(ValueError, match='method="nearest"'):
        preshape.resize(image(9, 9, "P"), 4, device="numpy")
    with pytest.warns(preshape.PreshapeWarning, match="alpha"):
        preshape.resize(image(9, 9, "RGBA"), 4, device="numpy")
    with warnings.catch_warnings(action="error"):
        preshape.resize(image(9, 9), 4, device="numpy")
        preshape.resize(image(9, 9, "P"), 4, method="nearest", device="numpy")
