"""`preshape resize` on pictures: orientation, alpha, masks and frames."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.io.picture_makers import noise, paletted, photo, png, shown

RED_AND_CLEAR_GREEN = np.array([[[255, 0, 0, 255], [0, 255, 0, 0]]], np.uint8)


def run(cli, line):
    result = cli("resize", "--json", "--device", "numpy", *line.split())
    assert result.code == 0, result.err
    return result.records[0]


def save_sideways(path, array):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(array).save(path, exif=exif)


@pytest.mark.parametrize(
    ("flags", "turned"),
    [
        ("", True),
        ("--no-orient", False),
        ("--like opencv", True),
        ("--like tf", False),
        ("--like pillow", False),
        ("--like torch --method nearest", False),
        ("--like tf --orient", True),
    ],
)
def test_who_turns_pictures_upright(cli, flags, turned):
    save_sideways("in.jpg", photo(180, 120))
    record = run(cli, f"in.jpg -o out.png --size 90x {flags}")
    image = Image.open("out.png")
    expected = ((90, 60), 1, [0.5, 0.5]) if turned else ((90, 135), 6, [0.75, 0.75])
    assert (image.size, image.getexif()[274], record["scale"]) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [255, 0, 0, 128]),
        ("--no-premultiply", [128, 128, 0, 128]),
        ("--like tf", [128, 128, 0, 128]),
        ("--like opencv", [128, 128, 0, 128]),
        ("--like opencv --premultiply", [255, 0, 0, 128]),
        ("--like pillow", [255, 0, 0, 128]),
        ("--dtype float32", [255, 0, 0, 127.5]),
    ],
)
def test_who_weights_colour_by_alpha(cli, flags, expected):
    Image.fromarray(RED_AND_CLEAR_GREEN).save("in.png")
    run(cli, f"in.png -o out.npy --size 1 {flags}")
    assert np.load("out.npy").tolist() == [[expected]]


def test_16_bit_colour_is_weighted_too(cli):
    Path("in.png").write_bytes(png([[[1000, 40000, 65535, 65535], [9, 9, 9, 0]]], 16, 6))
    run(cli, "in.png -o out.png --size 1")
    assert imagecodecs.png_decode(Path("out.png").read_bytes()).tolist() == [[[1000, 40000, 65535, 32768]]]


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("size", [(11, 7), (50, 41), (30, 20)])
@pytest.mark.parametrize("method", ["nearest", "area", "bilinear", "lanczos"])
def test_alpha_like_pillow_is_pillows(cli, channels, size, method):
    values = noise(20, 30, channels)
    values[:6, :, -1], values[-6:, :, -1] = 0, 255
    Image.fromarray(values).save("in.png")
    run(cli, f"in.png -o out.png --size {size[0]}x{size[1]} --like pillow --method {method}")
    expected = Image.fromarray(values).resize(size, Image.Resampling[method.replace("area", "box").upper()])
    assert np.array_equal(Image.open("out.png"), expected)


def test_a_fill_is_not_divided_by_alpha(cli):
    Image.fromarray(RED_AND_CLEAR_GREEN).save("in.png")
    run(cli, "in.png -o out.npy --size 1x2 --fit pad --fill 100")
    assert np.load("out.npy").tolist() == [[[255, 0, 0, 128]], [[100] * 4]]


def test_black_ink_is_not_alpha(cli):
    Image.frombytes("CMYK", (2, 1), RED_AND_CLEAR_GREEN.tobytes()).save("in.tif")
    run(cli, "in.tif -o out.tif --size 1")
    image = Image.open("out.tif")
    assert (image.mode, image.getpixel((0, 0))) == ("CMYK", (128, 128, 0, 128))


def test_a_transparent_colour_becomes_alpha_only_when_averaged(cli):
    Image.fromarray(RED_AND_CLEAR_GREEN[..., :3]).save("in.png", transparency=(0, 255, 0))
    run(cli, "in.png -o out.png --size 1")
    assert Image.open("out.png").getpixel((0, 0)) == (255, 0, 0, 128)
    run(cli, "in.png -o out.png --size 4x1 --method nearest")
    assert (Image.open("out.png").mode, Image.open("out.png").info["transparency"]) == ("RGB", (0, 255, 0))


@pytest.mark.parametrize("flags", ["", "--method nearest", "--like pillow --antialias", "--dtype float32"])
def test_a_palette_mask_keeps_its_indices(cli, flags):
    palette = noise(256, 3)
    paletted([[0, 1, 15, 255]], palette).save("in.png")
    result = cli("resize", "in.png", "-o", "out.png", "--size", "8x1", *flags.split())
    image = Image.open("out.png")
    assert np.asarray(image).tolist() == [[0, 0, 1, 1, 15, 15, 255, 255]]
    assert image.getpalette() == palette.ravel().tolist()
    assert ("note:" in result.err) == ("nearest" not in flags)


@pytest.mark.parametrize("output", ["png", "gif", "tif", "bmp"])
def test_a_fill_is_an_index_even_past_the_palette(cli, output):
    paletted([[1]], [[1, 2, 3], [4, 5, 6]]).save("in.png")
    run(cli, f"in.png -o out.{output} --size 2x1 --fit pad --fill 255")
    assert np.asarray(Image.open(f"out.{output}")).tolist() == [[1, 255]]


@pytest.mark.parametrize(
    ("flags", "expected"), [("", 1), ("--method area", [50, 10, 0]), ("--color rgb", [50, 10, 0])]
)
def test_a_palette_is_expanded_only_when_asked(cli, flags, expected):
    paletted([[0, 1]], [[100, 0, 0], [0, 20, 0]]).save("in.png")
    run(cli, f"in.png -o out.npy --size 1 {flags}")
    assert np.load("out.npy").tolist() == [[expected]]


def test_one_bit_stays_one_bit_only_while_it_can(cli):
    Image.fromarray(np.array([[True, False]])).save("in.png")
    run(cli, "in.png -o nearest.png --size 4x1 --method nearest"), run(cli, "in.png -o area.png --size 1")
    assert np.asarray(Image.open("nearest.png")).tolist() == [[True, True, False, False]]
    assert np.asarray(Image.open("area.png")).tolist() == [[128]]


@pytest.mark.parametrize(("output", "warns"), [("jpg", True), ("webp", True), ("avif", True), ("png", False)])
def test_like_warns_of_a_lossy_format(cli, output, warns):
    Image.fromarray(photo()).save("in.png")
    assert run(cli, f"in.png -o out.{output} --size 8")["warnings"] == []
    assert bool(run(cli, f"in.png -o out.{output} --size 8 --like tf")["warnings"]) == warns


@pytest.mark.parametrize(("flags", "quality"), [("", 95), ("--quality 40", 40)])
@pytest.mark.parametrize("subsampling", [0, 2])
def test_a_jpeg_is_encoded_as_pillow_would(cli, flags, quality, subsampling):
    Image.fromarray(noise(32, 48, 3)).save("in.jpg", subsampling=subsampling)
    run(cli, f"in.jpg -o out.jpg --size 100% {flags}")
    Image.open("in.jpg").save("expected.jpg", quality=quality, subsampling=subsampling)
    assert np.array_equal(Image.open("out.jpg"), Image.open("expected.jpg"))


def test_every_frame_is_resized(cli):
    frames = noise(3, 8, 12, 3)
    first, *rest = map(Image.fromarray, frames)
    first.save("in.webp", save_all=True, append_images=rest, duration=[10, 20, 30], lossless=True)
    for output in "out.webp", "out.npy":
        assert run(cli, f"in.webp -o {output} --size 50% --method nearest")["shape"] == [3, 4, 6, 3]
    result, durations = shown("out.webp", "RGB")
    assert durations == [10, 20, 30]
    assert np.array_equal(result, frames[:, 1::2, 1::2]) and np.array_equal(np.load("out.npy"), result)


def test_pages_are_each_sized_by_their_own_aspect(cli):
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(photo(40, 20)), writer.write(np.full((10, 20), 0.3, np.float32))
    run(cli, "in.tif -o out.tif --size 10x")
    with tifffile.TiffFile("out.tif") as file:
        assert [(page.shape, page.dtype) for page in file.pages] == [((20, 10, 3), "u1"), ((5, 10), "f4")]


def test_fast_decode_changes_values_a_little_and_geometry_not_at_all(cli):
    save_sideways("in.jpg", photo(803, 401) // 2 + noise(803, 401, 3) // 8)
    flags = "--size 45 --fit outside --crop 40"
    full, fast = run(cli, f"in.jpg -o a.npy {flags}"), run(cli, f"in.jpg -o b.npy {flags} --fast-decode")
    assert {**full, "output": ""} == {**fast, "output": ""}
    assert 0 < np.abs(np.load("a.npy").astype(int) - np.load("b.npy")).mean() < 2
    assert "--fast-decode" in run(cli, f"in.jpg -o b.npy {flags} --fast-decode --like tf")["warnings"][0]


@pytest.mark.parametrize(
    ("flags", "noted"),
    [
        ("--like tf", True),
        ("--like pillow", True),
        ("--like tf --no-orient", False),
        ("--like opencv", False),
        ("", False),
    ],
)
def test_a_picture_left_sideways_unasked_gets_a_note(cli, flags, noted):
    save_sideways("in.jpg", photo())
    err = cli(*f"resize in.jpg -o out.png --size 8 --device numpy {flags}".split()).err
    assert ("--orient turns it" in err) == noted


def test_averaging_a_palette_gets_a_note(cli):
    paletted([[0, 1]], [[100, 0, 0], [0, 20, 0]]).save("in.png")
    assert (
        "indices became colours"
        in cli("resize", "in.png", "-o", "out.png", "--size", "1", "--method", "area").err
    )


@pytest.mark.parametrize(
    ("source", "like", "expected"),
    [
        ("in.png", "pillow", [3, 156, 255]),
        ("in.png", "opencv", [3, 156, 255]),
        ("in.tif", "pillow", [3, 156, 255]),
        ("in.tif", "opencv", [4, 156, 254]),
        ("in.png", "tf", [1000, 40000, 65300]),
        ("in.png", "pillow --dtype float32", [1000, 40000, 65300]),
    ],
)
def test_color_reduces_16_bits_for_a_rule_that_takes_8(cli, source, like, expected):
    values = np.array([[[1000, 40000, 65300]]], np.uint16)
    Path("in.png").write_bytes(png(values.tolist(), 16, 2))
    tifffile.imwrite("in.tif", values, photometric="rgb")
    record = run(cli, f"{source} -o out.npy --size 2x1 --method bilinear --color rgb --like {like}")
    assert np.load("out.npy").tolist() == [[expected] * 2]
    assert len(record["warnings"]) == (expected[0] < 256)


@pytest.mark.parametrize("output", ["jpg", "png", "tif", "webp", "gif", "bmp", "avif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_sides_of_one_pixel(cli, output, dtype):
    for channels in (1, 2, 3, 4):
        np.save("in.npy", np.full((channels, 6, 6), np.iinfo(dtype).max, dtype))
        for size in ((1, 1), (1, 3), (3, 1)):
            run(cli, f"in.npy -o out.{output} --layout chw --size {size[0]}x{size[1]}")
            if output == "tif":  # Pillow reads no 16-bit grey with alpha
                assert tifffile.imread("out.tif").shape[1::-1] == size
            else:
                assert Image.open(f"out.{output}").size == size


def test_16_bit_grey_is_not_clipped_as_pillow_would(cli):
    Path("in.png").write_bytes(png([[40000]], 16, 0))
    record = run(cli, "in.png -o out.npy --size 1 --like pillow --method bilinear --color gray")
    assert np.load("out.npy").tolist() == [[156]] and "clips" in record["warnings"][1]


def test_a_coloured_fill_on_grey_names_the_cure(cli):
    Image.fromarray(noise(2, 4)).save("in.png")
    line = "in.png -o out.npy --size 4 --fit pad --fill 255,128,0"
    assert "--color rgb" in cli("resize", *line.split()).err
    run(cli, f"{line} --color rgb")
    assert np.load("out.npy")[0, 0].tolist() == [255, 128, 0]
