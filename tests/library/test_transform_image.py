"""`Transform.image`, against loops in exact fractions."""

import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preshape import Crop, Pad, Recipe, Resize, Transform, resize

SIDES = st.integers(1, 12)


@st.composite
def axes(draw):
    """A source's side, its resized side, where that lies in the input, the input's side, and the array's."""
    source, resized, side, length = (draw(SIDES) for _ in range(4))
    return source, resized, draw(st.integers(*sorted((0, side - resized)))), side, length


def weights(source, resized, offset, side, length, method):
    """A row for each of the source's pixels."""
    matrix, ratio = np.zeros((source, length)), Fraction(length, side)
    first, last = math.floor(max(offset, 0) * ratio), math.ceil(min(offset + resized, side) * ratio) - 1
    for pixel in range(source):
        center = Fraction(2 * pixel + 1, 2) * resized / source + offset
        if 0 <= center < side and method == "nearest":
            matrix[pixel, math.floor(center * ratio)] = 1
        elif 0 <= center < side:
            position = min(max(center * ratio - Fraction(1, 2), first), last)
            matrix[pixel] = [max(1 - abs(position - each), 0) for each in range(length)]
    return matrix


@pytest.mark.filterwarnings("ignore:an array of shape")
@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@given(y=axes(), x=axes())
def test_any_resize_border_and_crop(y, x, method, device):
    back = Transform((y[0], x[0]), (y[3], x[3]), (x[1] / x[0], y[1] / y[0]), (x[2], y[2])).inverse()
    array = np.random.default_rng(y[4]).normal(size=(2, y[4], x[4], 3)).astype(np.float32)
    down, across = weights(*y, method), weights(*x, method)
    expected = np.einsum("ya,nabc,xb->nyxc", down, array, across)
    outside = ~np.outer(down.any(axis=1), across.any(axis=1))
    expected[:, outside] = -7
    options = {"method": method, "fill": -7, "device": device}

    assert back.input_size == (y[3], x[3])
    result = back.image(array, **options)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(back.image(array[1, ..., 2], **options), result[1, ..., 2], strict=True)
    planes = array.transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(back.image(planes, layout="chw", **options), result.transpose(0, 3, 1, 2))
    labels = np.where(outside, -7, result.argmax(axis=3))
    np.testing.assert_array_equal(back.image(array, argmax=True, **options), labels, strict=True)
    np.testing.assert_array_equal(back.image(planes[0], layout="chw", argmax=True, **options), labels[0])


def test_what_a_crop_left_out_is_not_read_from_a_later_border():
    transform = Recipe([Resize((4, 4)), Crop(2), Pad(4)]).transform((8, 8))
    result = np.pad([[1, 2], [3, 4]], 1, constant_values=9)
    expected = np.pad(np.kron([[1, 2], [3, 4]], np.ones((2, 2), int)), 2)
    np.testing.assert_array_equal(transform.inverse().image(result), expected)
    np.testing.assert_array_equal(transform.image(expected + 1), result % 9 + (result < 9))


def test_forwards_it_gives_a_mask_the_inputs_geometry():
    mask = np.random.default_rng(0).integers(0, 9, (37, 53), np.uint8)
    transform = Recipe([Resize(16, fit="inside"), Pad(16)]).transform(mask.shape)
    expected = resize(mask, 16, method="nearest", coords="half-pixel", fit="pad", fill=255, device="numpy")
    assert transform.input_size == mask.shape
    np.testing.assert_array_equal(transform.image(mask, fill=255), expected, strict=True)


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_a_turn(method):
    array = np.arange(6.0).reshape(2, 3)
    turn = Transform((2, 3), (3, 2), (-1, 1), (2, 0), transposed=True)
    np.testing.assert_array_equal(turn.image(array, method=method, device="numpy"), np.rot90(array, -1))
    np.testing.assert_array_equal(
        turn.inverse().image(np.rot90(array, -1), method=method, device="numpy"), array
    )


@pytest.mark.parametrize("dtype", ["bool", "uint8", ">u2", "int64", "float16", "float64"])
def test_the_dtype_stays(dtype):
    array, back = np.array([[0, 10]], dtype), Transform((1, 4), (1, 2), (0.5, 1)).inverse()
    expected = {"b": [0, 0, 1, 1], "f": [0, 2.5, 7.5, 10]}.get(array.dtype.kind, [0, 2, 8, 10])
    result = back.image(array, method="bilinear", device="numpy")
    np.testing.assert_array_equal(result, np.array([expected], dtype), strict=True)
    np.testing.assert_array_equal(back.image(array, device="numpy"), array.repeat(2, 1), strict=True)


def test_a_value_that_is_not_finite_stays_in_its_place(device):
    depth = np.array([[1, np.nan, np.inf, 2]], np.float32)
    np.testing.assert_array_equal(
        Transform((1, 4), (1, 4)).image(depth, method="bilinear", device=device), depth
    )


def test_labels_are_made_in_blocks():
    logits = np.random.default_rng(0).normal(size=(150, 16, 16)).astype(np.float32)
    back = Recipe([Resize(64)]).transform((300, 400)).inverse()
    resized = back.image(logits, method="bilinear", layout="chw")
    back.image(logits, method="bilinear", layout="chw", argmax=True)  # compiles
    tracemalloc.start()
    labels = back.image(logits, method="bilinear", layout="chw", argmax=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(labels, resized.argmax(axis=0))
    assert peak < resized.nbytes / 4


@pytest.mark.parametrize("shape", [(1, 21, 16, 16), (1, 64, 64), (1, 48, 64)])
def test_channels_that_may_be_first_need_a_layout(shape):
    transform, array = Transform((64, 64), (9, 9)), np.zeros(shape)
    with pytest.raises(ValueError, match='`layout="chw"`'):
        transform.image(array, device="numpy")
    assert transform.image(array, layout="chw", device="numpy").shape[-2:] == (9, 9)
    assert transform.image(array, layout="hwc", device="numpy").shape[-3:-1] == (9, 9)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4,), {}, "2, 3 or 4 axes"),
        ((0, 4), {}, "2, 3 or 4 axes"),
        ((4, 4), {"argmax": True}, "needs an axis of classes"),
        ((4, 4, 1), {"argmax": True}, "needs several classes"),
        ((4, 4), {"fill": -1}, "`fill` must be one value that uint8 can hold"),
        ((4, 4), {"method": "area"}, "one of nearest, bilinear"),
        ((4, 4), {"layout": "whc"}, "one of hwc, chw"),
    ],
)
def test_refusals(shape, options, message):
    with pytest.raises(ValueError, match=message):
        Transform((4, 4), (8, 8), (2, 2)).image(np.zeros(shape, np.uint8), **options)


def test_a_result_that_cannot_fit_is_refused_at_once():
    with pytest.raises(ValueError, match="of memory"):
        Transform((4, 4), (10**10, 10**10)).image(np.zeros((4, 4)))
