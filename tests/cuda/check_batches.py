"""The steps that make a model's input, against the numpy device."""

import numpy as np
import pytest

from preshape.backends import load_backend
from preshape.frameworks.rules import RULES
from preshape.plans.composition import Canvas, Placement, Scaling
from preshape.plans.tables import Request
from tests.cuda.devices import Foreign, assert_same, noise

CUDA, NUMPY = load_backend("cuda"), load_backend("numpy")


def on_gpu(array):
    return CUDA.adopt(Foreign(array))


def placed(pixels, size, like="pillow", method="bicubic", top=0, left=0):
    rule = next(each for each in RULES if (each.like, each.method) == (like, method))
    request = Request(pixels.shape[:2], size, pixels.shape[2], pixels.dtype, rule.coords)
    return pixels, Placement(rule.plan(request), top, left)


def canvas_of(size, order=(0, 1, 2), dtype=np.float32, channels_first=True):
    return Canvas(size, order, noise((len(order), 256), dtype), noise((len(order),), dtype), channels_first)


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
