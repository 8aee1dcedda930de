"""The formats that are read but not written: HEIC, Netpbm, JPEG 2000 and MPO."""

import io
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from preshape.errors import FileError, LimitError
from preshape.io.picture import read_picture, write_picture
from tests.io.picture_makers import PROFILE, encoded, heic, noise, photo


def read(data):
    (frame,) = read_picture(data, warn=pytest.fail).frames
    return frame


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_heic_is_turned_once_and_keeps_its_metadata_as_jpeg(orientation, tmp_path):
    exif = Image.Exif()
    exif[274], exif[271] = orientation, "Apple"
    (source := tmp_path / "named.jpg").write_bytes(heic(photo(), exif=exif.tobytes(), icc_profile=PROFILE))
    upright = np.rot90(photo(), -1) if orientation == 6 else photo()
    picture = read_picture(source, warn=pytest.fail)
    assert np.array_equal(picture.frames[0].pixels, pillow_heif.open_heif(source))
    write_picture(str(tmp_path / "out"), picture, warn=pytest.fail)
    image = Image.open(tmp_path / "out")
    assert (image.format, image.info["icc_profile"]) == ("JPEG", PROFILE)
    assert (image.getexif().get(274, 1), image.getexif()[271]) == (1, "Apple")
    assert np.abs(np.asarray(image, int) - upright).mean() < 3


def test_a_deep_heic_fills_16_bits():
    frame = read(heic(photo().astype(np.uint16) * 257))
    assert (frame.pixels.dtype, frame.metadata.bits) == (np.uint16, 10)
    assert np.abs(frame.pixels / 257 - photo()).mean() < 2


def test_without_the_extra_the_error_names_it(monkeypatch):
    data = heic(photo())
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(FileError, match="install the extra heic"):
        read(data)


@pytest.mark.parametrize(
    "data",
    [
        b"P1\n# a comment\n3 2\n101\n0 1 0\n",
        b"P2 3 1 100 0 33 # more\n100",
        b"P3\r\n1 1\r\n255\r\n1 2 3\r\n",
        b"P4 9 1\n\xa5\x80",
        b"P5 2 1 255\n\n ",
        b"P5\n#x\n2 1\n1023\n\x03\xff\x01\x00",
        b"P5 1 1 65535 \x12\x34",
        b"P6 1 1 15\n\1\7\x0f",
    ],
)
def test_netpbm_values_are_pillows(data):
    image = Image.open(io.BytesIO(data))
    assert np.array_equal(read(data).pixels, image.convert("L") if image.mode == "1" else image)


def test_a_ppm_keeps_16_bits_and_every_picture():
    values = noise(2, 3, 4, 3, dtype=np.uint16)
    data = b"".join(b"P6 4 3 65535\n" + each.astype(">u2").tobytes() for each in values)
    assert np.array_equal([frame.pixels for frame in read_picture(data).frames], values)
    with pytest.raises(LimitError):
        read_picture(data, max_pixels=23)


@pytest.mark.parametrize(
    "data",
    [b"P5 2 2 255\nabc", b"P2 2 1 9 1", b"P2 1 1 9 10", b"P2 1 1 9 x", b"P5 0 1 255\n", b"P5 1 1 0\n\0"],
)
def test_a_bad_netpbm_file_is_refused(data):
    with pytest.raises(FileError, match="PNM"):
        read(data)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_jpeg_2000_values_are_pillows(mode, bare, tmp_path):
    image = Image.frombytes(mode, (12, 9), noise(9, 12, 4).tobytes())
    (path := tmp_path / "in").write_bytes(encoded(image, "JPEG2000", no_jp2=bare))
    assert np.array_equal(read(path).pixels, image)
    with pytest.raises(FileError):
        read(path.read_bytes()[:-40])


@pytest.mark.parametrize(("bits", "channels"), [(16, 3), (12, 3), (16, 6)])
def test_jpeg_2000_keeps_deep_values(bits, channels):
    values = noise(40, 50, channels, dtype=np.uint16) >> 16 - bits
    frame = read(imagecodecs.jpeg2k_encode(values, 0, bitspersample=bits, planar=False))
    assert np.array_equal(frame.pixels, values)
    assert frame.full_scale == 2**bits - 1


@pytest.mark.parametrize(("second", "told"), [(photo()[::-1], True), (photo(6, 8), False)])
def test_an_mpos_other_view_is_told_and_its_preview_is_not(second, told):
    data = encoded(Image.fromarray(photo()), "MPO", save_all=True, append_images=[Image.fromarray(second)])
    warnings = []
    (frame,) = read_picture(data, warn=warnings.append).frames
    assert np.array_equal(frame.pixels, Image.open(io.BytesIO(data)))
    assert len(warnings) == told


def test_no_file_is_written_under_the_name_of_a_format_that_is_only_read(tmp_path):
    with pytest.raises(FileError, match="can be written"):
        write_picture(str(tmp_path / "out.pgm"), read_picture(b"P5 1 1 255\n\0"))
