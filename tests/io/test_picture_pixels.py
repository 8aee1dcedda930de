"""Values, depths and modes survive reading and writing, or the loss is told."""

import struct
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from preshape.errors import FileError, LimitError
from preshape.io.kinds import kind_of
from preshape.io.picture import (
    array_to_picture,
    convert_color,
    expand,
    read_picture,
    write_picture,
)
from tests.io.picture_makers import encoded, noise, paletted, photo, png

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(data, **options):
    Path("in").write_bytes(data)
    (frame,) = read_picture("in", **options).frames
    return frame


def copy(source, output, **options):
    warnings = []
    write_picture(output, read_picture(source, warn=warnings.append), warn=warnings.append, **options)
    return " ".join(warnings)


def write(array, output):
    warnings = []
    write_picture(output, array_to_picture(np.asarray(array)), warn=warnings.append)
    return " ".join(warnings)


@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_recognised_by_content_and_decoded_as_pillow_does(name):
    frame = read(encoded(Image.fromarray(photo()), name))
    assert kind_of("in") == "picture"
    assert np.array_equal(frame.pixels, Image.open("in"))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused_quietly(name, share, capfd):
    data = encoded(Image.fromarray(noise(48, 64, 3)), name)
    with pytest.raises(FileError):
        read(data[: int(len(data) * share)])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", FORMATS)
def test_the_pixel_limit_is_exact(name):
    data = encoded(Image.fromarray(photo(10, 20)), name)
    assert read(data, max_pixels=200).size == (10, 20)
    with pytest.raises(LimitError, match="max_pixels"):
        read(data, max_pixels=199)


def test_a_header_past_the_default_limit_is_refused_before_decoding():
    data = bytearray(encoded(Image.fromarray(photo()), "JPEG"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60000, 60000)
    with pytest.raises(LimitError, match="3,600,000,000 pixels"):
        read(data)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "is empty"), (b"BMW cars and other text", "not a picture")]
)
def test_other_files_are_named_for_what_they_are(data, cause):
    with pytest.raises(FileError, match=cause):
        read(data)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (17, 33), (50, 71)])
@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_rows": 1}]
)
def test_jpeg_pixels_are_pillows(mode, size, options):
    frame = read(encoded(Image.fromarray(noise(*size, 3)).convert(mode), "JPEG", **options))
    assert np.array_equal(frame.pixels, Image.open("in"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data + b"a trailer, such as a phone's video",
        lambda data: data.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
        lambda data: data.replace(b"\xff\xc4", b"\xff\xff\xff\xc4", 1),
        lambda data: data[:-2] + bytes(20) + data[-2:],
        lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\3", 1),
        lambda data: data.replace(b"\1\x22\0\2\x11\1\3\x11", b"\1\x21\0\2\x12\1\3\x21", 1),
    ],
)
def test_an_irregular_jpeg_that_pillow_opens_is_opened(spoil):
    data = encoded(Image.fromarray(photo()), "JPEG")
    assert spoil(data) != data
    assert np.array_equal(read(spoil(data)).pixels, Image.open("in"))


def test_a_jpeg_stored_as_rgb():
    assert np.array_equal(
        read(encoded(Image.fromarray(photo()), "JPEG", keep_rgb=True)).pixels, Image.open("in")
    )


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("least_size", [None, lambda size: (1, 1)])
def test_a_truncated_progressive_jpeg_is_refused(mode, least_size):
    data = encoded(Image.fromarray(noise(64, 64, 3)).convert(mode), "JPEG", progressive=True)
    with pytest.raises(FileError, match="truncated"):
        read(data[: data.rindex(b"\xff\xda")], least_size=least_size)


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(9000)], ids=["an end marker", "zeros"])
def test_a_jpeg_with_a_hole_fails_unless_accepted(ending):
    data, warnings = encoded(Image.fromarray(noise(64, 64, 3)), "JPEG"), []
    with pytest.raises(FileError, match="accept_damaged"):
        read(data[: len(data) // 2] + ending)
    read(data[: len(data) // 2] + ending, warn=warnings.append, accept_damaged=True)
    assert "damaged" in warnings[0]


def test_a_12_bit_jpeg_fills_16_bits_and_may_not_be_truncated():
    data = imagecodecs.jpeg8_encode(np.full((64, 64), 4095, np.uint16), 100, bitspersample=12)
    assert (read(data).pixels == 65535).all()
    with pytest.raises(FileError, match="truncated"):
        read(data[:-10])


def test_a_jpeg_is_decoded_at_the_least_size_that_covers_the_need():
    Image.fromarray(noise(401, 803, 3)).save("in.jpg")
    picture = read_picture("in.jpg", least_size=lambda size: (90, 60))
    draft = Image.open("in.jpg")
    draft.draft("RGB", (60, 90))
    assert (picture.full_size, picture.frames[0].size) == ((401, 803), (101, 201))
    assert np.array_equal(picture.frames[0].pixels, draft)


@pytest.mark.parametrize(("channels", "color_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_16_bits_survive_png_and_tiff(channels, color_type):
    values = noise(5, 7, channels, dtype=np.uint16).squeeze()
    assert np.array_equal(read(png(values, 16, color_type)).pixels, values)
    assert copy("in", "a.tif") == copy("a.tif", "b.png") == ""
    assert np.array_equal(tifffile.imread("a.tif"), values)
    assert np.array_equal(imagecodecs.png_decode(Path("b.png").read_bytes()), values)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_grey_png_keeps_its_depth_and_transparent_value(bits):
    levels = noise(5, 13) >> (8 - bits)
    top = 2**bits - 1
    frame = read(png(levels, bits, 0, [(b"tRNS", top.to_bytes(2))]))
    assert np.array_equal(expand(frame).pixels, np.dstack([levels * (255 // top), (levels != top) * 255]))
    assert copy("in", "out.png") == ""
    data = Path("out.png").read_bytes()
    assert data[24] == bits
    assert np.array_equal(imagecodecs.png_decode(data), expand(frame).pixels)


def test_a_16_bit_transparent_colour_is_told_from_its_neighbour():
    frame = read(png([[[1, 2, 3], [1, 2, 4]]], 16, 2, [(b"tRNS", struct.pack(">3H", 1, 2, 3))]))
    assert expand(frame).pixels.tolist() == [[[1, 2, 3, 0], [1, 2, 4, 65535]]]


def test_a_png_with_a_wrong_checksum_is_refused():
    data = bytearray(png(noise(4, 4), 8, 0))
    data[-14] ^= 1
    with pytest.raises(FileError, match="checksum"):
        read(data)


@pytest.mark.parametrize("source", ["png", "tif", "gif", "bmp"])
@pytest.mark.parametrize("output", ["png", "tif", "gif", "bmp"])
def test_palettes_keep_their_indices_and_colours(source, output):
    palette = noise(256, 3)
    palette[15] = palette[1]
    paletted([[0, 1, 15, 255]], palette).save(f"in.{source}", optimize=False)
    assert copy(f"in.{source}", f"out.{output}") == ""
    image = Image.open(f"out.{output}")
    assert np.asarray(image).tolist() == [[0, 1, 15, 255]]
    assert image.getpalette() == palette.ravel().tolist()


@pytest.mark.parametrize("output", ["png", "tif", "gif", "bmp"])
def test_a_short_palette_survives(output):
    paletted([[0, 1, 1, 0, 1]], [[0, 0, 0], [255, 255, 255]]).save("in.png")
    copy("in.png", f"out.{output}")
    assert np.asarray(Image.open(f"out.{output}")).tolist() == [[0, 1, 1, 0, 1]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int16", "int32", "uint32"])
@pytest.mark.parametrize("order", "<>")
def test_tiff_keeps_any_dtype(dtype, order):
    values = np.array([[-3.5, 0, 100.25]]).astype(np.int64 if "int" in dtype else float).astype(dtype)
    tifffile.imwrite("in.tif", values, byteorder=order)
    assert copy("in.tif", "out.tif") == ""
    result = tifffile.imread("out.tif")
    assert (result.dtype, result.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize(
    "options", [{"compression": "lzw", "predictor": True}, {"tile": (16, 16)}, {"bigtiff": True}]
)
def test_tiff_layouts(options):
    values = noise(3, 20, 30, dtype=np.uint16)
    tifffile.imwrite("in.tif", values, photometric="rgb", planarconfig="separate", **options)
    assert np.array_equal(read_picture("in.tif").frames[0].pixels, np.moveaxis(values, 0, -1))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("LAB", None)],
)
def test_tiff_encodings_look_as_they_do_in_pillow(mode, compression):
    frame = read(encoded(Image.fromarray(photo()).convert(mode), "TIFF", compression=compression))
    assert np.array_equal(convert_color(frame, "rgb").pixels, Image.open("in").convert("RGB"))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Pillow may hide libtiff's functions")
def test_damage_that_only_libtiff_notices_is_told_in_our_words(capfd):
    def damage(mode):
        data = encoded(Image.fromarray(noise(64, 64, 3)).convert(mode), "TIFF", compression="tiff_lzw")
        Path("in.tif").write_bytes(data[:200] + b"\xff" * 200 + data[400:])

    warnings = []
    damage("YCbCr")
    read_picture("in.tif", warn=warnings.append, accept_damaged=True)
    assert warnings == ["the TIFF data is damaged, so part of the picture is wrong"]
    damage("LAB")
    with pytest.raises(FileError, match="cannot be read as TIFF"):
        read_picture("in.tif", warn=pytest.fail)
    assert capfd.readouterr().err == ""


def test_tiff_where_zero_is_white():
    tifffile.imwrite("in.tif", np.array([[True, False]]), photometric="miniswhite")
    copy("in.tif", "out.tif")
    assert np.asarray(Image.open("out.tif")).tolist() == [[False, True]]


def test_premultiplied_tiff_is_read_as_straight_alpha():
    tifffile.imwrite("in.tif", np.array([[[51, 10, 0, 51]]], np.uint8), photometric="rgb", extrasamples=[1])
    assert read_picture("in.tif").frames[0].pixels.tolist() == [[[255, 50, 0, 51]]]


@pytest.mark.parametrize(("photometric", "bands"), [(1, 2), (2, 4), (5, 5)])
def test_an_extra_band_is_not_alpha(photometric, bands):
    tifffile.imwrite(
        "in.tif", noise(4, 5, bands), photometric=photometric, planarconfig="contig", extrasamples=[0]
    )
    copy("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].photometric, file.pages[0].extrasamples) == (photometric, (0,))
    with pytest.raises(FileError, match=f"{bands} channels"):
        copy("in.tif", "out.png")


def test_cmyk_stays_where_it_can_and_is_converted_elsewhere():
    Image.new("CMYK", (16, 16), (200, 100, 0, 60)).save("in.jpg", quality=100)
    for output in "out.jpg", "out.tif":
        assert copy("in.jpg", output) == ""
        assert Image.open(output).mode == "CMYK"
        assert Image.open(output).getpixel((3, 3)) == (200, 100, 0, 60)
    assert "CMYK" in copy("in.jpg", "out.png")
    assert np.array_equal(Image.open("out.png"), Image.open("in.jpg").convert("RGB"))


@pytest.mark.parametrize("output", ["out.jpg", "out.bmp"])
def test_alpha_is_flattened_on_white(output):
    assert "flattened" in write(np.full((8, 8, 4), (0, 0, 0, 51), np.uint8), output)
    assert Image.open(output).getpixel((0, 0)) == (204, 204, 204)
    assert write(np.full((8, 8, 4), 255, np.uint8), output) == ""


def test_16_bits_are_scaled_not_clipped():
    assert "8 bits" in write(np.array([[[1000, 40000, 65535]]], np.uint16), "out.bmp")
    assert Image.open("out.bmp").getpixel((0, 0)) == (4, 156, 255)


def test_floats_and_wide_integers_are_stored_only_where_their_meaning_is_clear():
    assert "0 to 1" in write([[0, 0.2, 1]], "out.png")
    assert np.asarray(Image.open("out.png")).tolist() == [[0, 13107, 65535]]
    assert "narrower" in write([[0, 7, 300]], "out.png")
    assert np.asarray(Image.open("out.png")).tolist() == [[0, 7, 300]]
    for values, cause in ([[0, 255.0]], "do not fit"), ([[0, np.nan]], "NaN"), ([[-1, 5]], "do not fit"):
        with pytest.raises(FileError, match=cause):
            write(values, "out.png")


def test_lossless_webp_stays_so_unless_a_quality_is_given():
    values = noise(9, 11, 4)
    values[0, :, 3] = 0
    Image.fromarray(values).save("in.webp", lossless=True, exact=True)
    copy("in.webp", "out.webp")
    assert np.array_equal(Image.open("out.webp"), values)
    copy("in.webp", "out.webp", quality=80)
    assert b"VP8 " in Path("out.webp").read_bytes()


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3), (16, 16, 4)])
def test_avif_keeps_10_and_12_bits(bits, shape):
    values = noise(*shape, dtype=np.uint16) >> (16 - bits)
    frame = read(imagecodecs.avif_encode(values, 100, bitspersample=bits))
    assert np.array_equal(frame.pixels, np.rint(values * (65535 / (2**bits - 1))))
    assert copy("in", "out.avif", quality=100) == ""
    assert np.array_equal(imagecodecs.avif_decode(Path("out.avif").read_bytes()), values)


def test_gif_is_exact_up_to_256_colours_and_says_so_beyond():
    few = noise(16, 16, 3)
    assert write(few, "out.gif") == ""
    assert np.array_equal(Image.open("out.gif").convert("RGB"), few)
    many = np.dstack([photo(), np.tri(48, 64, dtype=np.uint8) * 255])
    assert "256" in write(many, "out.gif")
    result = np.asarray(Image.open("out.gif").convert("RGBA"), int)
    assert np.array_equal(result[..., 3], many[..., 3])
    assert np.abs(result - many)[many[..., 3] > 0].mean() < 4


def test_a_side_too_long_for_the_format_is_refused():
    with pytest.raises(FileError, match="16,383"):
        write(np.zeros((1, 16384), np.uint8), "out.webp")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize(("color", "pillow_mode"), [("rgb", "RGB"), ("gray", "L")])
def test_colour_conversion_is_pillows(mode, color, pillow_mode):
    image = Image.frombytes(mode, (40, 30), noise(30, 40, 4).tobytes())
    if mode == "P":
        image.putpalette(noise(768).tobytes())
    assert np.array_equal(
        convert_color(read(encoded(image, "TIFF")), color).pixels, image.convert(pillow_mode)
    )


def test_colour_conversion_keeps_16_bits():
    frame = read(png([[[1000, 40000, 65535]]], 16, 2))
    assert convert_color(frame, "gray").pixels.tolist() == [[31250]]
