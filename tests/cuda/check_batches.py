"""The steps that make a model's input, against the numpy device."""

import numpy as np
import pytest

from preshape import Collate, Crop, Layout, MultiCrop, Normalize, Pad, Patches, Read, Recipe, Resize
from preshape.backends import load_backend
from preshape.plans.composition import Scaling
from tests.cuda.devices import Foreign, Lender, assert_same, canvas_of, noise, placed

CUDA, NUMPY = load_backend("cuda"), load_backend("numpy")


def on_gpu(array):
    return CUDA.adopt(Foreign(array))


def check_compose(pictures, canvas, resident=()):
    moved = ((on_gpu(each) if n in resident else each, place) for n, (each, place) in enumerate(pictures))
    found = CUDA.resident(CUDA.compose(moved, len(pictures), canvas))
    assert_same(found.copy_to_host(), NUMPY.compose(pictures, len(pictures), canvas))


@pytest.mark.parametrize("channels_first", [True, False])
def test_pictures_of_mixed_sizes_and_strides(channels_first):
    pictures = [
        placed(noise((19, 14, 3), np.uint8), (6, 7)),
        placed(noise((3, 9, 11), np.uint8).transpose(1, 2, 0), (4, 5), top=1, left=2),
        placed(noise((30, 6, 4), np.uint8)[::-1], (5, 7), top=1),
        placed(noise((4, 3, 3), np.uint8)[:, ::-1], (6, 6), left=1),
    ]
    check_compose(pictures, canvas_of((6, 7), (2, 1, 0), channels_first=channels_first), resident=(1, 2))


def test_one_batch_may_need_several_kinds_of_arithmetic():
    filters = [("pillow", "bicubic"), ("opencv", "area")] * 2
    pictures = [placed(noise((8 + n, 12, 1), np.uint8), (4, 6), *each) for n, each in enumerate(filters)]
    assert len({placement.resampling.first.scheme for _, placement in pictures}) == 2
    check_compose(pictures, canvas_of((4, 6), (0, 0, 0)))


def test_a_picture_of_several_tiles_among_planes_from_the_host():
    pictures = [
        placed(noise((3, 21, 47), np.uint8).transpose(1, 2, 0), (18, 44), method="bilinear", left=1),
        placed(noise((2, 2, 3), np.uint8), (2, 2), top=16),
    ]
    check_compose(pictures, canvas_of((18, 45)))


def test_a_recipe_leaves_its_batch_on_the_gpu():
    resize = Resize(5, fit="outside", like="pillow", method="bicubic")
    recipe = Recipe([resize, Crop(4), Normalize(0.5, (0.2, 0.3, 0.4)), Layout("chw")])
    pictures = [noise((6 + n, 11 - n, 3), np.uint8) for n in range(3)]
    expected = recipe.batch(pictures, device="numpy")["pixel_values"]
    for sources in (pictures, [Foreign(pictures[0]), pictures[1], Lender(pictures[2])]):
        assert_same(recipe.batch(sources, device="cuda")["pixel_values"].copy_to_host(), expected)


_BICUBIC = {"like": "pillow", "method": "bicubic"}
_PAN = MultiCrop(grid="gemma3", counts=(2, 2), min_size=1, threshold=1.2)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ([MultiCrop(3, grid="got_ocr2", counts=(1, 2), **_BICUBIC)], [Collate(["num_patches"])]),
        ([MultiCrop(3, grid="llava_next", sizes=[(3, 6), 3], **_BICUBIC)], [Collate(nesting=1)]),
        ([_PAN, Resize(4, **_BICUBIC)], [Patches(2, merge=2, repeat=2, count=5)]),
    ],
    ids=["crops", "padded crops", "patches of crops"],
)
def test_crops_and_patches(first, last):
    recipe = Recipe([*first, Normalize(0.5, (0.2, 0.3, 0.4)), Layout("chw"), *last])
    pictures = [noise((4, 7, 3), np.uint8), noise((3, 3, 3), np.uint8)]
    found = recipe.batch([Foreign(pictures[0]), pictures[1]], device="cuda")
    for key, expected in recipe.batch(pictures, device="numpy").items():
        assert_same(found[key].copy_to_host(), expected)
    assert_same(recipe(pictures[0], device="cuda"), recipe(pictures[0], device="numpy"))


@pytest.mark.parametrize(
    "steps",
    [
        [Pad(6, fill=114), Normalize(0.5, 0.2)],
        [Pad(multiple_of=2, fill=9), Crop(6, fill=200), Normalize(0.5, 0.2)],
        [
            Read(color="bgr"),
            Pad(multiple_of=2, fill=(1, 2, 3)),
            Pad(6, fill=7),
            Normalize(0.5, (0.2, 0.3, 0.4)),
        ],
        [Normalize(0.5, 0.2), Pad(multiple_of=2, fill=1), Pad(6, fill=-1)],
        [Read(color="bgr"), Pad(multiple_of=2), Pad(multiple_of=3), Collate(pad=True)],
    ],
    ids=["one border", "two fills", "two orders of channels", "floats", "padded"],
)
def test_pictures_of_a_batch_keep_their_own_borders(steps):
    """The first has none, and the sizes of the others decide which steps give them one."""
    recipe, pictures = Recipe(steps), [noise((side, side, 3), np.uint8) for side in (6, 4, 3)]
    expected = recipe.batch(pictures, device="numpy")["pixel_values"]
    assert_same(np.asarray(recipe.batch(pictures, device="cuda")["pixel_values"]), expected)


def test_parts_are_pasted_on_a_fill():
    fill = noise((3,), np.float32)
    parts = [
        (noise((1, 2, 3, 3), np.float32), (0, 1, 2, 0)),
        (noise((3, 4, 2, 1), np.float32).T, (1, 0, 0, 0)),
    ]
    found = CUDA.paste((2, 4, 5, 3), fill, [parts[0], (on_gpu(parts[1][0]), parts[1][1])])
    assert_same(found.copy_to_host(), NUMPY.paste((2, 4, 5, 3), fill, parts))


def test_a_part_of_high_rank_is_pasted():
    fill, parts = np.array(7, np.float32), [(noise((2,) * 6, np.float32), (0, 1, 0, 0, 1, 0))]
    shape = (2, 3, 3, 3, 3, 3)
    assert_same(CUDA.paste(shape, fill, parts).copy_to_host(), NUMPY.paste(shape, fill, parts))


def test_scaling_rounds_each_operation():
    images, plan = noise((3, 5, 4), np.float32), Scaling(*noise((4, 3), np.float32))
    found = CUDA.scale(on_gpu(images).transpose((1, 2, 0)), plan)
    assert_same(found.copy_to_host(), NUMPY.scale(images.transpose(1, 2, 0), plan))


def test_a_host_array_becomes_resident():
    values = noise((3, 4), np.float32).T
    found = CUDA.resident(values)
    assert found.__cuda_array_interface__["stream"] == 1
    assert_same(np.asarray(found), values)
