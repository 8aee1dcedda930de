import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import preshape
from preshape.frameworks.rules import RULES
from tests.oracle import loops
from tests.oracle.cases import values

sides = st.integers(2, 24)
sizes = st.tuples(sides, sides)
PICTURE = values(1, (21, 34, 3), "uint8")


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@given(sizes, sizes, st.sampled_from([1, 3, 5, 6]), st.booleans())
def test_area_equals_a_plain_loop(device, source, size, channels, corners):
    image = values(source, (*source, channels), "uint8")
    options = {"coords": "align-corners" if corners else None, "device": device}
    expected = loops.area(image, *size, corners)
    same(preshape.resize(image, size, dtype="float32", **options), expected)
    same(preshape.resize(image, size, **options), np.rint(expected).astype(np.uint8))


@pytest.mark.parametrize(("down", "across"), [(2, 2), (3, 3), (1, 4), (8, 7)])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 1), ("uint16", 4), ("float32", 2)])
def test_whole_ratios_equal_a_plain_loop(device, down, across, dtype, channels):
    for width in (1, 11, 37):
        images = values(width, (2, 5 * down, width * across, channels), dtype)
        expected = np.stack([loops.area(image, 5, width) for image in images])
        expected = (expected if dtype == "float32" else np.rint(expected)).astype(dtype)
        same(preshape.resize(images, (5, width), device=device), expected)
        cropped = preshape.resize(images, (5, width), crop=(3, 1), device=device)
        same(cropped, expected[:, 1:4, width // 2 :][:, :, :1])


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint32", "int64"])
def test_wide_types_are_averaged_in_float64(device, dtype):
    image = values(2, (9, 13, 1), dtype)
    expected = loops.area(image, 4, 5, real=np.float64)
    same(
        preshape.resize(image, (4, 5), device=device),
        (expected if dtype == "float64" else np.rint(expected)).astype(dtype),
    )


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "int64", "uint64"])
def test_extremes_do_not_wrap(device, dtype):
    for extreme in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        same(
            preshape.resize(np.full((4, 4), extreme, dtype), (2, 1), device=device),
            np.full((2, 1), extreme, dtype),
        )


def test_white_stays_white(device):
    white = np.full((10, 10), 255, np.uint8)
    assert preshape.resize(white, (7, 7), dtype="float32", device=device).min() == np.float32(254.99976)
    same(preshape.resize(white, (7, 7), device=device), white[:7, :7])


def test_one_axis_grows_while_the_other_shrinks(device):
    assert preshape.resize(np.uint8([[10, 20, 30]]), (2, 1), device=device).tolist() == [[20], [20]]


def test_float32_rounding_picks_the_pixel(device):
    assert preshape.resize([range(14)], (1, 23), method="nearest", device=device)[0, 11] == 6


@pytest.mark.parametrize(
    ("like", "dtype", "expected"),
    [
        ("tf", "uint8", [30, 150]),
        ("opencv", "uint8", [30, 150]),
        ("torch", "float32", [45, 135]),
        ("pillow", "uint8", [45, 180]),
    ],
)
def test_area_is_four_filters(device, like, dtype, expected):
    assert preshape.resize(np.array([[0, 90, 180]], dtype), (1, 2), like=like, device=device).tolist() == [
        expected
    ]


def test_opencv_sums_large_cells_exactly(device):
    image = np.full((2, 70_001), 255, np.uint8)
    image[0] = 254
    mean = np.float32(int(image.sum())) * (np.float32(1) / np.float32(image.size))
    assert preshape.resize(image, (1, 1), like="opencv", device=device).item() == np.rint(mean)


def test_infinity_stays_in_its_own_cells(device):
    image = values(3, (7, 20, 1), "float32")
    image[3, 7], image[0, 19] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        same(preshape.resize(image, (5, 9), device=device), loops.area(image, 5, 9))


@pytest.mark.parametrize(
    "rule", RULES, ids=lambda rule: f"{rule.like}-{rule.method}-{rule.coords}-{rule.antialias}"
)
def test_batches_layouts_and_crops_agree_with_single_pictures(device, rule):
    images = values(4, (3, 45, 28, 3), "uint8" if rule.takes(np.dtype("uint8")) else "float32")
    options = {"method": rule.method, "like": rule.like, "coords": rule.coords, "antialias": rule.antialias}
    expected = np.stack([preshape.resize(image, (18, 37), **options, device="numpy") for image in images])
    options["device"] = device
    same(preshape.resize(images, (18, 37), **options), expected)
    same(preshape.resize(images, (18, 37), crop=(7, 30), **options), expected[:, 6:13, 4:34])
    planes = preshape.resize(images.transpose(0, 3, 1, 2), (18, 37), layout="chw", **options)
    same(planes, expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("dtype", ["bool", "float16", "complex128", "int64", "longdouble", ">u2"])
def test_nearest_takes_any_dtype(device, dtype):
    image = PICTURE.astype(dtype)
    result = preshape.resize(image, (42, 17), method="nearest", coords="asymmetric", device=device)
    same(result, image[np.arange(42) // 2, ::2])


def test_any_memory_layout_gives_the_same_values(device):
    image = values(5, (21, 34, 3), "uint16")
    expected = preshape.resize(image, (9, 40), device="numpy")
    unaligned = np.frombuffer(b"\0" + image.tobytes(), np.uint16, offset=1).reshape(image.shape)
    for view in (
        np.asfortranarray(image),
        unaligned,
        image.astype(">u2"),
        np.broadcast_to(image, image.shape),
    ):
        same(preshape.resize(view, (9, 40), device=device), expected.astype(view.dtype))
        np.testing.assert_array_equal(view, image)


def test_an_empty_batch(device):
    assert preshape.resize(np.zeros((0, 4, 4, 3)), (2, 3), device=device).shape == (0, 2, 3, 3)


@pytest.mark.parametrize(
    ("source", "size", "options", "expected"),
    [
        ((480, 640), (256, 256), {"fit": "inside"}, (192, 256)),
        ((375, 500), (256, 256), {"fit": "outside"}, (256, 341)),
        ((4, 10), (3, 3), {"fit": "outside"}, (3, 8)),
        ((4, 10), (3, 3), {"fit": "outside", "rounding": "down"}, (3, 7)),
        ((4, 10), (1, 1), {"fit": "outside"}, (1, 2)),
        ((1, 900), (10, 10), {"fit": "inside"}, (1, 10)),
    ],
)
def test_fit(source, size, options, expected):
    assert preshape.resize(np.zeros(source, np.uint8), size, **options, device="numpy").shape == expected


@pytest.mark.parametrize("fill", [114, "reflect", "symmetric"])
def test_letterbox(device, fill):
    inner = preshape.resize(PICTURE, (6, 10), device="numpy")
    how = {"mode": fill} if isinstance(fill, str) else {"constant_values": fill}
    expected = np.pad(inner, [(12, 13), (0, 0), (0, 0)], **how)
    options = {"fit": "pad", "fill": fill, "device": device}
    same(preshape.resize(PICTURE, (31, 10), **options), expected)
    same(preshape.resize(PICTURE, (31, 10), crop=(10, 5), **options), expected[10:20, 2:7])
    same(preshape.resize(PICTURE, (31, 10), crop=(3, 5), **options), expected[14:17, 2:7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (0, 4)}, "at least 1, not 0"),
        ({"size": (4, 4, 4)}, "pair"),
        ({"size": (2.5, 4)}, "2.5"),
        ({"size": (10**7, 10**7)}, "of memory"),
        ({"images": [[1, 2], [3]]}, "rectangular"),
        ({"images": [["a"]]}, "numbers"),
        ({"images": [1, 2]}, "axes"),
        ({"images": np.zeros((0, 3))}, "no pixels"),
        ({"images": np.ones((3, 3), bool), "method": "area"}, 'dtype="float32"'),
        ({"images": [[1, 2]], "coords": "align-corners"}, "side of 1"),
        ({"like": "onnx"}, "it has nearest .* exists in tf"),
        ({"method": ["area"]}, "wrong type"),
        ({"like": "torch"}, 'dtype="float32"'),
        ({"like": "torch", "method": "bilinear"}, "antialias=True"),
        ({"like": "torch", "method": "lanczos", "antialias": False}, "no rule"),
        ({"like": "onnx", "method": "cubic"}, "does not take uint8"),
        ({"like": "jax"}, "'jax'"),
        ({"antialias": True}, "no rule"),
        ({"dtype": "uint8"}, "float32"),
        ({"dtype": "nonsense"}, "nonsense"),
        ({"fit": "pad", "fill": 300}, "uint8 can hold, not 300"),
        ({"fit": "pad", "fill": 0.5}, "uint8 can hold"),
        ({"crop": (5, 4)}, "only 4 wide and 4 high"),
        ({"layout": "nhwc"}, "hwc, chw"),
        ({"device": "gpu"}, "'gpu'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        preshape.resize(**{"images": PICTURE, "size": (4, 4), "device": "numpy", **options})
    assert isinstance(caught.value, preshape.PreshapeError)


def test_a_long_row_is_summed_in_order(device):
    row = values(6, (1, 3001, 1), "float32")
    same(preshape.resize(row, (1, 2), device=device), loops.area(row, 1, 2))


@pytest.mark.parametrize("host", ["numpy", "cpu"])
def test_work_between_the_passes_that_cannot_fit_is_refused(host):
    with pytest.raises(preshape.PreshapeError, match="of memory"):
        preshape.resize(np.zeros((10**6, 1), np.uint8), (1, 10**6), device=host)


@pytest.mark.parametrize("call", [preshape.resize, preshape.tile])
@pytest.mark.parametrize("shape", [(3, 48, 64), (13, 104, 120), (1, 16, 16), (2, 3, 24, 24)])
def test_a_shape_that_may_have_its_channels_first_needs_a_layout(call, shape):
    array = values(1, shape, "uint8")
    with pytest.raises(ValueError, match=r'layout="chw".*layout="hwc"'):
        call(array, 8)
    assert preshape.resize(array, 8, layout="chw").shape == (*shape[:-2], 8, 8)
    assert preshape.resize(array, 8, layout="hwc").shape == (*shape[:-3], 8, 8, shape[-1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(14, 14, 256), (3, 23, 64), (1, 15, 99), (2, 3, 5), (48, 64, 3), (3, 64)])
def test_other_shapes_are_ordinary(shape):
    assert preshape.resize(values(1, shape, "uint8"), 2, device="numpy").shape == (2, 2, *shape[2:])


def test_bool_is_resized_by_nearest():
    mask = values(1, (9, 12), "uint8") > 127
    assert np.array_equal(preshape.resize(mask, (3, 4), device="numpy"), mask[1::3, 1::3])


@pytest.mark.parametrize(
    ("method", "shape", "opencvs"),
    [
        ("bicubic", (4, 900, 3), [0.0665718, 0.7964097]),
        ("bicubic", (3, 900, 3), [0.0665812, 0.7964297]),
        ("bicubic", (4, 900, 2), [0.0665812, 0.7964297]),
        ("bilinear", (2, 900, 3), [0.1574585, 0.7099447]),
        ("bilinear", (1, 900, 3), [0.1574707, 0.7099609]),
        ("bilinear", (2, 900, 5), [0.1574707, 0.7099609]),
    ],
)
def test_opencv_rounds_positions_where_ipp_does_not_take_the_picture(method, shape, opencvs, device):
    stripes = np.broadcast_to(np.float32(np.arange(900) % 2)[:, None], shape)
    result = preshape.resize(stripes, (5, 181), method=method, like="opencv", device=device)
    np.testing.assert_allclose(result[0, [150, 170], 0], opencvs, rtol=0, atol=1e-6)
