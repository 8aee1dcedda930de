"""`preshape resize`: sizes, arrays, flags and the report."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import preshape
from tests.cli.listing import listed
from tests.io.picture_makers import noise, photo


def resized(cli, array, flags):
    np.save("in.npy", array)
    result = cli("resize", "in.npy", "-o", "out.npy", "--json", "--device", "numpy", *flags.split())
    assert result.code == 0, result.err
    return np.load("out.npy"), result.records[0]


@pytest.mark.parametrize(
    ("flags", "shape", "scale", "offset"),
    [
        ("--size 50x10", (10, 50), [0.5, 0.2], [0, 0]),
        ("--size 50X10", (10, 50), [0.5, 0.2], [0, 0]),
        ("--size 20", (20, 20), [0.2, 0.4], [0, 0]),
        ("--size 30x", (15, 30), [0.3, 0.3], [0, 0]),
        ("--size x10", (10, 20), [0.2, 0.2], [0, 0]),
        ("--size 35x", (18, 35), [0.35, 0.36], [0, 0]),
        ("--size 35x --rounding down", (17, 35), [0.35, 0.34], [0, 0]),
        ("--size 29% --rounding down", (14, 29), [0.29, 0.28], [0, 0]),
        ("--size 12.5%", (6, 12), [0.12, 0.12], [0, 0]),
        ("--size 0.01%", (1, 1), [0.01, 0.02], [0, 0]),
        ("--size 20 --fit inside", (10, 20), [0.2, 0.2], [0, 0]),
        ("--size 20 --fit outside", (20, 40), [0.4, 0.4], [0, 0]),
        ("--size 20 --fit outside --crop 20x10", (10, 20), [0.4, 0.4], [-10, -5]),
        ("--size 20x15 --fit pad", (15, 20), [0.2, 0.2], [0, 2]),
        ("--size 400x --no-enlarge", (50, 100), [1, 1], [0, 0]),
        ("--size 80 --no-enlarge", (50, 80), [0.8, 1], [0, 0]),
        ("--size 80 --fit outside --no-enlarge", (50, 100), [1, 1], [0, 0]),
        ("--size 200 --fit pad --no-enlarge", (200, 200), [1, 1], [50, 75]),
    ],
)
def test_sizes_and_their_report(cli, flags, shape, scale, offset):
    result, record = resized(cli, noise(50, 100), flags)
    assert result.shape == shape
    assert (record["shape"], record["dtype"]) == (list(shape), "uint8")
    assert (record["scale"], record["offset"], record["warnings"]) == (scale, offset, [])


def test_area_of_a_picture(cli, device):
    Image.fromarray(np.array([[0, 90, 180]], np.uint8)).save("in.png")
    assert cli("resize", "in.png", "-o", "out.png", "--size", "2x1", "--device", device).code == 0
    assert np.asarray(Image.open("out.png")).tolist() == [[30, 150]]


@pytest.mark.parametrize("fill", [7, "reflect", "symmetric"])
@pytest.mark.parametrize("crop", [None, (30, 11), (6, 20), (2, 2)])
@pytest.mark.parametrize("shape", [(9, 50, 3), (2, 50, 9, 2)])
def test_a_letterbox_is_the_librarys(cli, fill, crop, shape):
    array = noise(*shape)
    flags = f"--size 21x32 --fit pad --fill {fill}" + (f" --crop {crop[1]}x{crop[0]}" if crop else "")
    expected = preshape.resize(array, (32, 21), fit="pad", fill=fill, crop=crop, device="numpy")
    assert np.array_equal(resized(cli, array, flags)[0], expected)


def test_a_fill_for_each_channel(cli):
    result, _ = resized(cli, np.ones((1, 1, 3), np.uint8), "--size 2x1 --fit pad --fill 9,8,7")
    assert result.tolist() == [[[1, 1, 1], [9, 8, 7]]]


@pytest.mark.parametrize("fill", ["256", "-1", "0.5", "1,2"])
def test_a_fill_that_the_pixels_cannot_hold_fails(cli, fill):
    np.save("in.npy", noise(4, 8, 3))
    result = cli("resize", "in.npy", "-o", "out.npy", "--size", 4, "--fit", "pad", "--fill", fill)
    assert result.code == 1 and "--fill" in result.err


def test_layout_holds_for_arrays_in_and_out(cli):
    planes = np.moveaxis(photo(), -1, 0)
    result, record = resized(cli, planes, "--size 50% --layout chw --method nearest")
    assert np.array_equal(result, planes[:, 1::2, 1::2]) and record["warnings"] == []
    cli("resize", "in.npy", "-o", "out.png", "--size", "100%", "--layout", "chw")
    assert np.array_equal(Image.open("out.png"), photo())
    cli("resize", "out.png", "-o", "back.npy", "--size", "100%", "--layout", "chw")
    assert np.array_equal(np.load("back.npy"), planes)


def test_an_array_in_fortran_and_big_endian_order(cli):
    array = np.asfortranarray(np.array([[0, 900, 1800]] * 2, ">u2"))
    assert resized(cli, array, "--size 2x1 --method area")[0].tolist() == [[300, 1500]]
    cli("resize", "in.npy", "-o", "out.png", "--size", "2x1")
    assert np.asarray(Image.open("out.png")).tolist() == [[300, 1500]]


def test_the_channels_of_an_array_are_independent_unless_asked(cli):
    array = np.array([[[255, 0, 0, 255], [0, 255, 0, 0]]], np.uint8)
    assert resized(cli, array, "--size 1")[0].tolist() == [[[128, 128, 0, 128]]]
    assert resized(cli, array, "--size 1 --premultiply")[0].tolist() == [[[255, 0, 0, 128]]]
    assert resized(cli, array[None], "--size 1 --color gray")[0].tolist() == [[[[113]]]]


@pytest.mark.parametrize("source", ["in.png", "in.npy"])
def test_float32_is_unrounded_and_keeps_its_scale(cli, source):
    array = np.array([[10, 21, 200, 203]], np.uint8)
    Image.fromarray(array).save("in.png"), np.save("in.npy", array)
    flags = "--size", "2x1", "--dtype", "float32"
    cli("resize", source, "-o", "out.tif", *flags)
    assert tifffile.imread("out.tif").tolist() == [[15.5, 201.5]]
    assert "rounded" in cli("resize", source, "-o", "out.png", *flags).err
    assert np.asarray(Image.open("out.png")).tolist() == [[16, 202]]


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((0, 4)), np.array([["a"]]), np.zeros((1,) * 5)])
def test_an_array_that_is_no_picture_fails_with_its_shape(cli, array):
    np.save("in.npy", array)
    result = cli("resize", "in.npy", "-o", "out.npy", "--size", 4)
    assert result.code == 1 and str(array.shape) in result.err


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        *(
            (f"--size {size}", "--size")
            for size in ["0", "0x5", "5x0", "x", "-3", "1.5", "0%", "4x4x4", "9" * 5000]
        ),
        ("--size 4 --crop 4x", "--crop"),
        ("--size 4 --crop 5", "--crop"),
        ("--size 4 --fill 1", "--fill"),
        ("--size 4 --fit pad --fill pink", "--fill"),
        ("--size 4x --fit pad", "--fit"),
        ("--size 4 --rounding down", "--rounding"),
        ("--size 50% --no-enlarge", "--no-enlarge"),
        ("--size 200% --no-enlarge", "--no-enlarge"),
        ("--size 4 --quality 80", "--quality"),
        ("--size 4 --layout chw", "--layout"),
        ("--size 4 --method nearest --premultiply", "--premultiply"),
        ("--size 4 --color rgb --premultiply", "--premultiply"),
        ("--size 4 --like onnx", "pillow"),
        ("--size 4 --like torch --method bilinear", "--antialias"),
        ("--size 4 --like opencv --method cubic", "bicubic"),
    ],
)
def test_wrong_usage_is_one_line_and_writes_nothing(cli, flags, named):
    Image.fromarray(photo()).save("in.png")
    result = cli("resize", "in.png", "-o", "out.png", *flags.split())
    assert (result.code, result.err.count("\n")) == (2, 1) and named in result.err
    assert not Path("out.png").exists()


@pytest.mark.parametrize(
    "flags", ["--size 30000", "--size 4 --max-pixels 100", "--size 90 --max-pixels 8000"]
)
@pytest.mark.parametrize("source", ["in.png", "in.npy"])
def test_the_pixel_limit_holds_in_and_out(cli, flags, source):
    Image.fromarray(photo()).save("in.png"), np.save("in.npy", photo())
    result = cli("resize", source, "-o", "out.png", *flags.split())
    assert result.code == 1 and "--max-pixels" in result.err


def test_half_a_jpeg_fails_alone(cli):
    Path("in").mkdir()
    for name in "abc":
        Image.fromarray(noise(64, 64, 3)).save(f"in/{name}.jpg")
    Path("in/b.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:1500])
    result = cli("resize", "in", "-o", "out", "--size", 8)
    assert result.code == 1 and "b.jpg: cannot be read as JPEG" in result.err
    assert listed("out") == ["a.jpg", "c.jpg"]


def test_files_without_an_extension_keep_their_format(cli):
    Image.fromarray(photo()).save("picture", "PNG")
    with open("array", "wb") as file:
        np.save(file, photo())
    assert cli("resize", "picture", "array", "-o", "out", "--size", "100%").code == 0
    assert np.array_equal(Image.open("out/picture", formats=["PNG"]), np.load("out/array"))
