"""Pictures from bytes and PIL images, sizes from headers, and a process that reading leaves as it was."""

import io
import logging
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from preshape.errors import FileError
from preshape.io.picture import expand, picture_of_image, read_picture
from preshape.io.picture.logs import capture_log
from tests.io.picture_makers import encoded, noise, paletted, photo, png


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif.tobytes()


@pytest.mark.parametrize("name", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
def test_bytes_agree_with_the_file(name, tmp_path):
    data = encoded(Image.fromarray(photo(16, 24)), name, exif=turned(6))
    (path := tmp_path / "picture").write_bytes(data)
    for orient in (False, True):
        frame = read_picture(data, orient=orient).frames[0]
        assert np.array_equal(frame.pixels, read_picture(path, orient=orient).frames[0].pixels)
        expected = (24, 16) if orient and name not in ("GIF", "BMP") else (16, 24)
        assert frame.size == expected


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tiff_that_pillow_decodes_can_be_left_unturned(orientation):
    image = Image.fromarray(photo(16, 24)).convert("YCbCr")
    plain, tagged = (encoded(image, "TIFF", compression="tiff_lzw", exif=turned(n)) for n in (1, orientation))
    frame = read_picture(tagged, orient=False).frames[0]
    assert frame.metadata.orientation == orientation
    assert np.array_equal(frame.pixels, read_picture(plain).frames[0].pixels)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "RGBa", "YCbCr", "HSV"])
def test_an_image_looks_as_it_does_in_pillow(mode):
    image = Image.fromarray(noise(5, 7, 4))
    image = image.convert(mode) if mode in ("LA", "RGBA", "RGBa") else image.convert("RGB").convert(mode)
    frame = expand(picture_of_image(image).frames[0])
    shown = {"gray": "L", "gray+alpha": "LA", "rgb": "RGB", "rgba": "RGBA"}[frame.mode]
    assert frame.has_alpha == (mode[-1] in "Aa")
    assert np.array_equal(frame.pixels, image.convert(shown))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4", "f4"])
@pytest.mark.parametrize("shape", [(3, 4), (1100, 1000)])
def test_a_deep_image_keeps_its_values(dtype, shape):
    values = noise(*shape, dtype=np.uint16).astype(dtype)
    frame = picture_of_image(Image.fromarray(values)).frames[0]
    assert (frame.mode, frame.pixels.dtype) == ("gray", np.dtype(dtype).newbyteorder("="))
    assert np.array_equal(frame.pixels, values)


@pytest.mark.parametrize("clear", [1, b"\x80\0"])
def test_an_image_keeps_its_transparency_and_its_turn_and_is_not_changed(clear):
    data = encoded(paletted([[0, 1, 2]], noise(3, 3)), "PNG", transparency=clear, exif=turned(6))
    image = Image.open(io.BytesIO(data))
    frame = picture_of_image(image).frames[0]
    assert (frame.size, frame.metadata.orientation) == ((1, 3), 6)
    assert (image.info["transparency"], image.palette.mode, image.getexif()[274]) == (clear, "RGB", 6)
    assert np.array_equal(expand(frame).pixels, image.convert("RGBA"))


def test_a_closed_image_is_refused():
    image = Image.new("RGB", (2, 2))
    image.close()
    with pytest.raises(FileError, match="PIL image"):
        picture_of_image(image)


def test_reading_changes_nothing_for_the_process(tmp_path):
    image = Image.fromarray(photo())
    (tmp_path / "a").write_bytes(encoded(image, "PNG"))
    (tmp_path / "b").write_bytes(png(noise(2, 2, dtype=np.uint16), 16, 0))
    (tmp_path / "c").write_bytes(encoded(image.convert("YCbCr"), "TIFF", compression="tiff_lzw"))
    (tmp_path / "d").write_bytes(encoded(image.convert("CMYK"), "JPEG"))
    script = """if True:
        import logging, warnings, numpy
        from PIL import Image
        Image.MAX_IMAGE_PIXELS = 10
        def state():
            loggers = [logging.getLogger(name) for name in ("", "PIL", "tifffile", "imagecodecs")]
            return Image.MAX_IMAGE_PIXELS, warnings.filters[:], [it.handlers + it.filters for it in loggers]
        before = state()
        from preshape.io.picture import read_picture
        for name in "abcd":
            read_picture(name)
        assert state() == before
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_thread_that_outlives_the_main_one_reads_and_writes_a_tiff(tmp_path):
    script = """if True:
        import threading, numpy
        from preshape.io.picture import array_to_picture, read_picture, write_picture
        def late():
            threading.main_thread().join()
            write_picture("a.tif", array_to_picture(numpy.ones((2000, 2000), "u1")))
            print(read_picture("a.tif").frames[0].pixels.sum())
        write_picture("a.tif", array_to_picture(numpy.ones((2000, 2000), "u1")))
        threading.Thread(target=late).start()
    """
    options = {"cwd": tmp_path, "env": {**os.environ, "TIFFFILE_NUM_THREADS": "4"}, "capture_output": True}
    assert subprocess.run([sys.executable, "-c", script], **options).stdout.strip() == b"4000000"


def test_another_thread_logs_as_ever_while_we_read(caplog):
    logger = logging.getLogger("tifffile")
    with capture_log("tifffile") as messages:
        logger.warning("ours")
        other = threading.Thread(target=logger.warning, args=["theirs"])
        other.start()
        other.join()
    assert (messages, caplog.messages) == (["ours"], ["theirs"])
