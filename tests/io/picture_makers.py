"""Picture files made without the code under test."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def photo(height=48, width=64):
    """Smooth enough for a lossy codec, and unlike itself when turned or flipped."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 / width, y * 255 / height, (x + y) * 200 / (width + height)]).astype(np.uint8)


def paletted(indices, palette):
    image = Image.fromarray(np.array(indices, np.uint8))
    image.putpalette(np.array(palette, np.uint8).tobytes())
    return image


def encoded(image, name, **options):
    buffer = io.BytesIO()
    image.save(buffer, name, **options)
    return buffer.getvalue()


def heic(pixels, **options):
    import pillow_heif

    buffer, mode = io.BytesIO(), "RGB" if pixels.dtype == np.uint8 else "RGB;16"
    pillow_heif.encode(mode, pixels.shape[1::-1], pixels.tobytes(), buffer, quality=90, **options)
    return buffer.getvalue()


def png_rows(values, bits):
    rows = []
    for row in np.reshape(values, (len(values), -1)):
        digits = "".join(f"{value:0{bits}b}" for value in row)
        digits += "0" * (-len(digits) % 8)
        rows.append(b"\0" + int(digits, 2).to_bytes(len(digits) // 8))
    return zlib.compress(b"".join(rows))


def png(values, bits, color_type, before=(), after=()):
    """Any depth, which Pillow cannot write. `before` and `after` are chunks around the pixels."""
    height, width = np.shape(values)[:2]
    header = (b"IHDR", struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, 0))
    chunks = [header, *before, (b"IDAT", png_rows(values, bits)), *after, (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4) for kind, body in chunks
    )


def shown(path, mode="RGBA"):
    """Each frame and its duration, as Pillow sees them."""
    frames, durations = [], []
    with Image.open(path) as image:
        for index in range(getattr(image, "n_frames", 1)):
            image.seek(index)
            frames.append(np.asarray(image.convert(mode)))
            durations.append(image.info.get("duration"))
    return frames, durations


def _oriented(name, **options):
    return lambda: encoded(Image.fromarray(photo(16, 24)), name, **options)


def _oriented_png(*chunk):
    return lambda: png(photo(16, 24), 8, 2, [chunk])


_EXIF = b"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"
_HEX_EXIF = b"\0\nexif\n%8d\n%s\n" % (len(_EXIF), _EXIF.hex().encode())
_XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
ORIENTED = {
    **{f"exif.{end}": _oriented(end, exif=_EXIF) for end in ("jpeg", "png", "tiff", "webp", "avif")},
    **{f"xmp.{end}": _oriented(end, xmp=_XMP) for end in ("jpeg", "webp", "avif")},
    "xmp.tiff": _oriented("tiff", tiffinfo={700: _XMP}),
    "xmp.png": _oriented_png(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + _XMP),
    "prefixed.png": _oriented_png(b"eXIf", _EXIF),
    "prefixed.webp": _oriented("webp", exif=_EXIF[:6] + _EXIF),
    "animated.webp": _oriented("webp", exif=_EXIF, save_all=True, append_images=[Image.new("RGB", (24, 16))]),
    "text.png": _oriented_png(b"tEXt", b"Raw profile type exif" + _HEX_EXIF),
    "app1.png": _oriented_png(b"tEXt", b"Raw profile type APP1" + _HEX_EXIF),
}
"""Files of 16 rows with orientation 6, said in every way that one can."""
_BY_OPENCV = ["exif.jpeg", "exif.png", "exif.tiff", "exif.webp"]
TURNED_BY = {
    "pillow": ["exif.tiff", "xmp.tiff"],
    "timm": ["exif.tiff", "xmp.tiff"],
    "opencv": _BY_OPENCV,
    "ultralytics": [*_BY_OPENCV, "exif.avif", "xmp.avif"],
    "transformers": [name for name in ORIENTED if name != "app1.png"],
}
"""`make parity` checks this against the frameworks."""
