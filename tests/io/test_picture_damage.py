"""Damage that a decoder or a checksum notices reaches the user, and bad metadata never costs the pixels."""

import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from preshape.errors import FileError, LimitError
from preshape.io.picture import expand, read_picture, write_picture
from tests.io.picture_makers import encoded, noise, photo, png, png_rows

GRAINY = Image.fromarray(photo(128, 160) // 2 + noise(128, 160, 3) // 4)


def read(data, **options):
    warnings = []
    picture = read_picture(data, warn=warnings.append, **options)
    return picture.frames[0], " ".join(warnings)


def refusal(data):
    with pytest.raises(FileError) as raised:
        read(data)
    return str(raised.value)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        encoded(GRAINY, "JPEG", quality=90),
        encoded(GRAINY, "JPEG", quality=90, optimize=True),
        encoded(GRAINY.convert("CMYK"), "JPEG"),
        encoded(GRAINY, "JPEG", quality=90).replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
        encoded(GRAINY, "JPEG", quality=90).replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
        encoded(GRAINY, "TIFF", compression="jpeg", quality=90),
        bytes(imagecodecs.jpeg8_encode(np.asarray(GRAINY, np.uint16) * 16, 60, bitspersample=12)),
    ],
    ids=["plain", "optimised", "CMYK", "stray bytes", "odd scan header", "in a TIFF", "12 bits"],
)
def test_a_zeroed_sector_within_a_jpegs_pixels_fails_unless_accepted(data):
    assert read(data)[1] == ""
    first, last = data.index(b"\xff\xda") + 20, data.index(b"\xff\xd9") - 512
    for start in np.linspace(first, last, 12, dtype=int):
        damaged = data[:start] + bytes(512) + data[start + 512 :]
        assert "accept_damaged" in refusal(damaged)
        assert "damaged" in read(damaged, accept_damaged=True)[1]


def test_a_zeroed_sector_in_a_progressive_jpeg_is_refused():
    data = encoded(Image.fromarray(noise(128, 160, 3)), "JPEG", quality=90, progressive=True)
    for start in range(512, len(data) - 514, 512):
        assert "JPEG" in refusal(data[:start] + bytes(512) + data[start + 512 :])


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_padding_and_flat_areas_are_not_damage(options):
    data = encoded(GRAINY, "JPEG", **options)
    assert read(data[:-2] + bytes(600) + data[-2:] + bytes(600))[1] == ""
    assert read(encoded(Image.new("RGB", (1024, 1024), "gray"), "JPEG", **options))[1] == ""


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read(options, mode, lost):
    data = encoded(GRAINY.convert(mode), "JPEG", **options)
    frame, warnings = read(data[:-lost])
    assert np.array_equal(frame.pixels, Image.open(io.BytesIO(data)))
    assert "end marker" in warnings


@pytest.mark.parametrize("kind", [0, 2, 5, 11, 99])
@pytest.mark.parametrize("name", ["PhotometricInterpretation", "SampleFormat", "Predictor"])
def test_a_tiff_with_a_damaged_type_in_a_tag_that_its_pixels_need_is_refused(name, kind):
    data = bytearray(tiff(noise(4, 4).astype(np.int16), compression="zlib", predictor=True))
    data[tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[name].offset + 2] = kind
    with pytest.raises(FileError, match="TIFF"):
        read(data)


@pytest.mark.parametrize("name", ["XResolution", "Software", "ImageDescription"])
def test_a_tiff_with_another_damaged_tag_is_read(name):
    data = bytearray(tiff(noise(4, 4)))
    data[tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[name].offset + 2] = 99
    frame, warnings = read(data)
    assert np.array_equal(frame.pixels, noise(4, 4))
    assert name in warnings


@pytest.mark.parametrize(
    ("name", "value"), [("ImageWidth", 0), ("ImageLength", 0), ("ImageWidth", 5), ("ImageWidth", 9)]
)
@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_a_tiff_with_a_damaged_side_fails(name, value, options):
    data = bytearray(tiff(noise(5, 6, 7), **options))
    struct.pack_into("<I", data, tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[name].valueoffset, value)
    assert "damaged" in refusal(data)


@pytest.mark.parametrize("header", [b"P5 5 5 255\n", b"P5 6 4 255\n", b"P5 6 5 255\r\n"])
def test_a_netpbm_with_more_pixels_than_its_header_states_fails(header):
    assert "accept_damaged" in refusal(header + bytes(range(100, 130)))


def test_a_tiff_with_an_unknown_order_of_planes_is_refused():
    data = bytearray(tiff(noise(8, 8, 3), photometric="rgb"))
    data[tifffile.TiffFile(io.BytesIO(data)).pages.first.tags["PlanarConfiguration"].valueoffset] = 3
    assert "PlanarConfiguration" in refusal(bytes(data))


@pytest.mark.parametrize("end", [b"\0\0\0", b"\0\0\xd9"])
@pytest.mark.parametrize("seed", range(10))
def test_zeros_over_a_jpegs_last_bytes_are_not_taken_for_pixels(seed, end):
    pixels = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", progressive=True)
    whole = read_picture(file.getvalue()).frames[0].pixels
    with contextlib.suppress(FileError):
        np.testing.assert_array_equal(read_picture(file.getvalue()[:-3] + end).frames[0].pixels, whole)


def test_a_jpeg_strip_larger_than_its_page_is_refused_before_it_is_decoded():
    data = bytearray(encoded(GRAINY, "TIFF", compression="jpeg"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0\0\x11") + 5, 60_000, 60_000)
    with pytest.raises(FileError, match="larger than"):
        read(data)


def test_a_tiff_whose_pages_run_in_a_circle_is_refused():
    data = bytearray(tiff(noise(4, 4), subfiletype=1))
    struct.pack_into("<I", data, tifffile.TiffFile(io.BytesIO(data)).pages.next_page_offset, 8)
    assert "circle" in refusal(data)


@pytest.mark.parametrize("bit", [0, 5])
@pytest.mark.parametrize("letter", range(4))
@pytest.mark.parametrize("name", [b"PLTE", b"tRNS", b"IDAT", b"tEXt"])
def test_a_flipped_bit_in_a_png_chunks_name(name, letter, bit):
    chunks = [(b"PLTE", bytes(range(6))), (b"tRNS", b"\x80"), (b"tEXt", b"a\0b")]
    data = bytearray(png([[0, 1]], 8, 3, chunks))
    data[data.index(name) + letter] ^= 1 << bit
    if name == b"tEXt":
        frame, warnings = read(data)
        assert (expand(frame).pixels.tolist(), "checksum" in warnings) == (
            [[[0, 1, 2, 128], [3, 4, 5, 255]]],
            True,
        )
    else:
        with pytest.raises(FileError, match="checksum"):
            read(data)


def test_a_png_with_too_few_rows_or_no_palette_is_refused():
    whole = png(noise(4, 4), 8, 0)
    short = png_rows(noise(3, 4), 8)
    chunk = len(short).to_bytes(4) + b"IDAT" + short + zlib.crc32(b"IDAT" + short).to_bytes(4)
    for data in whole[:33] + chunk + whole[-12:], png(noise(4, 4), 8, 3):
        with pytest.raises(FileError, match="PNG"):
            read(data)


@pytest.mark.parametrize("mode", ["1", "L", "P"])
def test_a_png_may_be_over_a_million_pixels_wide(mode):
    image = Image.fromarray(noise(1, 1_000_001) >> 7 << 7).convert(mode, dither=0)
    assert np.array_equal(read(encoded(image, "PNG"))[0].pixels, image.convert("L") if mode == "1" else image)


@pytest.mark.parametrize("name", [b"exif", b"generic profile"])
def test_exif_as_imagemagick_writes_it_in_a_png(name, tmp_path):
    exif = Image.Exif()
    exif[274], exif[271] = 6, "Maker"
    text = b"\n%s\n%8d\n%s\n" % (name, len(exif.tobytes()), exif.tobytes().hex().encode())
    data = png(noise(2, 4), 8, 0, [(b"zTXt", b"Raw profile type APP1\0\0" + zlib.compress(text))])
    write_picture(str(tmp_path / "out.png"), read_picture(data, warn=pytest.fail))
    image = Image.open(tmp_path / "out.png")
    assert (image.size, dict(image.getexif())) == ((2, 4), {274: 1, 271: "Maker"})


def spoiled_exif(name):
    exif = Image.Exif()
    exif[271] = "Maker"
    return encoded(Image.fromarray(photo(8, 8)), name, exif=exif.tobytes()).replace(b"MM\0*", b"junk")


@pytest.mark.parametrize(
    "data",
    [
        *map(spoiled_exif, ["JPEG", "PNG", "WEBP", "AVIF"]),
        encoded(Image.new("CMYK", (8, 8)), "JPEG", extra=b"\xff\xe2\0\x11ICC_PROFILE\0\1\2x"),
        png(noise(8, 8), 8, 0, [(b"iCCP", b"name\0\0not deflate")]),
        png(noise(8, 8), 8, 0, [(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b"<x/>")[:-5])]),
        png(noise(8, 8), 8, 0, [(b"tEXt", b"Raw profile type exif\0\nexif\n2\nzz")]),
        png(noise(8, 8), 8, 0, [(b"tRNS", b"\1")]),
        png(noise(8, 8), 8, 0)[:-12],
        tiff(noise(8, 8), extratags=[(33922, "d", 5, [1] * 5)]),
        tiff(noise(8, 8), extratags=[(42113, "s", 0, "none")]),
    ],
    ids=range(12),
)
def test_bad_metadata_costs_a_warning(data):
    frame, warnings = read(data)
    assert (frame.size, bool(warnings), frame.metadata.exif) == ((8, 8), True, None)


def gif(*frames, colors=b"\x10\x20\x30\x40\x50\x60", clear=None):
    """Frames of one pixel, of index 1, each at (left, top)."""
    control = b"" if clear is None else b"!\xf9\4\1\0\0" + bytes([clear, 0])
    blocks = (control + b"," + struct.pack("<4HB", *place, 1, 1, 0) + b"\2\2\x4c\1\0" for place in frames)
    return b"GIF89a" + struct.pack("<HHBBB", 1, 1, 0x80, 0, 0) + colors + b"".join(blocks) + b";"


def test_the_limit_holds_for_a_gif_frame_beyond_its_canvas():
    with pytest.raises(LimitError, match="36,000,001"):
        read(gif((0, 0), (5999, 5999)), max_pixels=100_000)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("clear", [1, 200])
@pytest.mark.parametrize("colors", [b"\x10\x20\x30\x40\x50\x60", b"\0\0\0\1\1\1"], ids=["palette", "grey"])
def test_a_gifs_transparency_is_pillows(colors, clear, count, tmp_path):
    data = gif(*[(0, 0)] * count, colors=colors, clear=clear)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))
    assert expected[0, 0, 3] == (0 if clear == 1 else 255)
    for output in tmp_path / "out.gif", tmp_path / "out.png":
        write_picture(str(output), read_picture(data, warn=pytest.fail))
        result = np.asarray(Image.open(output).convert("RGBA"))
        assert np.array_equal(result, expected) or result[0, 0, 3] == expected[0, 0, 3] == 0
