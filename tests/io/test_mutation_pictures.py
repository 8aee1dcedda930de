"""Every picture format, damaged. What is read is written too, as metadata is parsed again on the way out."""

import contextlib
import io
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageSequence

from preshape.errors import FileError
from preshape.io.picture import expand, read_picture
from preshape.io.picture.writing import encode_picture
from tests.io.mutation import Sample, check
from tests.io.picture_makers import PROFILE, encoded, heic, noise, paletted, photo, png

RGB = Image.fromarray(photo(24, 32) // 2 + noise(24, 32, 3) // 4)
FRAMES = {"save_all": True, "append_images": [RGB.rotate(180)], "duration": 40}
EXIF = Image.Exif()
EXIF.update({274: 6, 271: "Maker", 34665: {40962: 32, 36867: "2020:01:02 03:04:05"}})
TAGS = {"exif": EXIF.tobytes(), "xmp": b'<x tiff:Orientation="6"/>', "dpi": (300, 300)}
GEO = [
    (33550, "d", 3, (1, 1, 0)),
    (33922, "d", 6, (0,) * 6),
    (34735, "H", 4, (1, 1, 0, 0)),
    (42113, "s", 0, "7"),
]
STACK = noise(2, 2, 6, 8, dtype=np.uint16)


def read(path, warn):
    picture = read_picture(path, orient=False, max_pixels=1_000_000, warn=warn)
    for name in ("out", "out.tif") if picture.format in ("JPEG", "PNG") else ("out.tif", "out.png"):
        with contextlib.suppress(FileError):
            encode_picture(name, picture)
    return [values_of(expand(frame).pixels) for frame in picture.frames]


def values_of(pixels):
    """Flat, as readers differ in their axes."""
    return np.asarray(pixels, np.float64).tobytes()


def by_pillow(path, values):
    with Image.open(path) as image:
        for frame, ours in zip(ImageSequence.Iterator(image), values, strict=True):
            modes = ["CMYK"] if frame.mode == "CMYK" else ["L", "LA", "RGB", "RGBA", "I"]
            if ours not in (values_of(frame.convert(mode)) for mode in modes):
                return False
    return True


def by_libtiff(path, values):
    """Page by page. It gives a palette's indices, so there Pillow is asked."""
    data = Path(path).read_bytes()
    with tifffile.TiffFile(path) as file:
        if file.pages.first.photometric == tifffile.PHOTOMETRIC.PALETTE:
            return by_pillow(path, values)
        if len(file.pages) < len(values):  # a stack's further planes follow its one page, unknown to libtiff
            return values[0] == values_of(imagecodecs.tiff_decode(data, 0)) and b"".join(values) == values_of(
                file.asarray()
            )
    return values == [values_of(imagecodecs.tiff_decode(data, index)) for index in range(len(values))]


def by_libheif(path, values):
    return [values_of(pillow_heif.open_heif(path))] == values


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def saved(name, image=RGB, **options):
    return lambda: encoded(image, name, **options)


SAMPLES = [
    Sample("plain.jpg", saved("JPEG", **TAGS), read, by_pillow),
    Sample("progressive.jpg", saved("JPEG", progressive=True, icc_profile=PROFILE), read, by_pillow),
    Sample("cmyk.jpg", saved("JPEG", RGB.convert("CMYK"), restart_marker_rows=1), read, by_pillow),
    Sample("plain.png", saved("PNG", icc_profile=PROFILE, **TAGS), read),
    Sample("palette.png", saved("PNG", paletted(noise(9, 9) % 4, noise(4, 3)), transparency=1), read),
    Sample("deep.png", lambda: png(STACK[0, 0], 16, 0, [(b"tRNS", b"\0\1")]), read),
    Sample("animated.png", saved("PNG", **FRAMES), read),
    Sample("plain.tif", saved("TIFF", exif=EXIF.tobytes()), read, by_libtiff),
    Sample("lzw.tif", saved("TIFF", compression="tiff_lzw"), read, by_libtiff),
    Sample("jpeg.tif", saved("TIFF", RGB.convert("YCbCr"), compression="jpeg"), read, by_libtiff),
    Sample("fax.tif", saved("TIFF", RGB.convert("1"), compression="group4"), read, by_pillow),
    Sample("palette.tif", saved("TIFF", RGB.quantize(4), compression="packbits"), read, by_libtiff),
    Sample(
        "geo.tif", lambda: tiff(STACK[0, 0], tile=(16, 16), compression=8, extratags=GEO), read, by_libtiff
    ),
    Sample("ome.tif", lambda: tiff(STACK, ome=True, metadata={"PhysicalSizeX": 1}), read, by_libtiff),
    Sample("imagej.tif", lambda: tiff(STACK, imagej=True, metadata={"Labels": [*"abcd"]}), read, by_libtiff),
    Sample("shaped.tif", lambda: tiff(STACK, truncate=True, metadata={"axes": "ZCYX"}), read, by_libtiff),
    Sample("lossy.webp", saved("WEBP", **TAGS), read, by_pillow),
    Sample("animated.webp", saved("WEBP", lossless=True, **FRAMES), read, by_pillow),
    Sample("animated.gif", saved("GIF", transparency=1, **FRAMES), read, by_pillow),
    Sample("palette.bmp", saved("BMP", RGB.quantize(4)), read, by_pillow),
    Sample("plain.avif", saved("AVIF", exif=EXIF.tobytes()[:-1] + b"\0", speed=10), read, by_pillow),
    Sample("plain.heic", lambda: heic(np.asarray(RGB), exif=EXIF.tobytes()), read, by_libheif),
    Sample("plain.ppm", saved("PPM"), read, by_pillow),
    Sample("text.pgm", lambda: b"P2\n# note\n3 2\n100\n0 20 40\n60 80 100\n", read, by_pillow),
    Sample("plain.jp2", saved("JPEG2000"), read, by_pillow),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_damage_gives_the_right_values_or_an_error(sample, tmp_path, capfd):
    check(
        sample._replace(may_be_partial=lambda right, values: values == right[: len(values)]), tmp_path, capfd
    )


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if each.undetectable], ids=lambda each: each.name
)
def test_an_independent_reader_tells_right_values_from_wrong(sample, tmp_path):
    (path := tmp_path / sample.name).write_bytes(sample.make())
    *others, last = values = sample.read(str(path), pytest.fail)
    assert sample.undetectable(str(path), values)
    assert not sample.undetectable(str(path), [*others, values_of(np.frombuffer(last) + 1)])
