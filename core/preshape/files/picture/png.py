"""PNG and APNG. Pillow and imagecodecs code the pixels; the chunks around them are handled here."""

import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from preshape.errors import FileError
from preshape.files.picture.color import narrow, padded_palette
from preshape.files.picture.exif import describe
from preshape.files.picture.limits import Request
from preshape.files.picture.model import Frame, Metadata, Mode, Picture, Warn
from preshape.files.picture.pillow import frames_of, image_of, open_image, save

_Chunk = tuple[bytes, bytes]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBB3x")
_COLOR_TYPES: dict[Mode, int] = {"gray": 0, "rgb": 2, "palette": 3, "gray+alpha": 4, "rgba": 6}
_MODES = {number: mode for mode, number in _COLOR_TYPES.items()}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")
_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_HEX_EXIF_KEYWORDS = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
_INCHES_PER_METRE = 1 / 0.0254
_LONGEST_INFLATED = 64 << 20

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # it remarks on every interlaced file


def decode(data: bytes, request: Request) -> Picture:
    chunks = list(_split(data))
    bodies = dict(reversed(chunks))
    if b"IHDR" not in bodies or b"IDAT" not in bodies:
        raise FileError("cannot be read as PNG: it is damaged or truncated")
    _, _, bits, color_type = _HEADER.unpack(bodies[b"IHDR"])
    metadata = _read_metadata(chunks, bits if bits < 8 and color_type == 0 else None)
    # The codecs see only what they need, so that no limit of theirs on text or profiles refuses a picture.
    bare = _join([*(chunk for chunk in chunks if chunk[0] in _PIXEL_CHUNKS), (b"IEND", b"")])
    image = open_image(bare, "PNG", request)
    mode, first = _MODES[color_type], int(image.info.get("default_image", 0))
    if bits == 16:
        frames = _decode_deep(bare, chunks, mode, metadata)
    else:
        frames = list(frames_of(image, metadata, first))
    if mode in ("gray", "rgb") and (transparent := bodies.get(b"tRNS")):
        step = 255 // (2**bits - 1) or 1
        key = tuple((int(value) & 2**bits - 1) * step for value in np.frombuffer(transparent, ">u2"))
        frames = [replace(frame, key=key) for frame in frames]
    return Picture(tuple(frames), plays=image.info.get("loop", 0))


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    frames = picture.frames
    first = frames[0]
    height, width = first.size
    bits, key = first.pixels.itemsize * 8, first.key
    if len(frames) == 1 and first.metadata.bits and (levels := narrow(first)) is not None:
        bits = first.metadata.bits
        key = key and (key[0] * (2**bits - 1) // 255,)
        # Filters work on bytes, so packed rows are coded exactly like a narrower 8-bit picture.
        packed = np.packbits(
            np.unpackbits(levels[..., None], axis=2)[..., -bits:].reshape(height, -1), axis=1
        )
        frames = (replace(first, pixels=packed),)
    chunks = [(b"IHDR", _HEADER.pack(width, height, bits, _COLOR_TYPES[first.mode]))]
    chunks += _metadata_chunks(first.metadata)
    if first.palette is not None:
        palette = padded_palette(first, max(int(frame.pixels.max()) for frame in frames) + 1)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if alphas := palette[:, 3:].tobytes().rstrip(b"\xff"):
            chunks.append((b"tRNS", alphas))
    elif key:
        chunks.append((b"tRNS", np.array(key, ">u2").tobytes()))
    chunks += _animation_chunks(picture) if len(frames) > 1 else _pixel_chunks(frames[0])
    return _join([*chunks, (b"IEND", b"")])


def _split(data: bytes) -> Iterator[_Chunk]:
    place = len(_SIGNATURE)
    while place + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, place)
        if kind == b"IEND":
            return
        body, place = data[place + 8 : place + 8 + length], place + 12 + length
        if _checksum(kind, body) == data[place - 4 : place]:
            yield kind, body
        elif kind in _PIXEL_CHUNKS:
            fault = "the file is truncated" if place > len(data) else "a checksum is wrong, so it is damaged"
            raise FileError(f"cannot be read as PNG: {fault}")


def _join(chunks: list[_Chunk]) -> bytes:
    parts = [_SIGNATURE]
    for kind, body in chunks:
        parts += [len(body).to_bytes(4), kind, body, _checksum(kind, body)]
    return b"".join(parts)


def _checksum(kind: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)


def _decode_deep(data: bytes, chunks: list[_Chunk], mode: Mode, metadata: Metadata) -> list[Frame]:
    import imagecodecs

    delays = [struct.unpack_from(">HH", body, 20) for kind, body in chunks if kind == b"fcTL"]
    if len(delays) > 1:
        arrays = imagecodecs.apng_decode(data)[-len(delays) :]
        durations = [1000 * count / (per_second or 100) for count, per_second in delays]
        timed = list(zip(arrays, durations, strict=True))
    else:
        timed = [(imagecodecs.png_decode(data), None)]
    # Where there is a transparent value, the codec adds an alpha channel.
    channels: int | slice = 0 if mode == "gray" else slice(3 if mode == "rgb" else None)
    return [
        Frame(np.atleast_3d(a)[..., channels], mode, duration=time, metadata=metadata) for a, time in timed
    ]


def _read_metadata(chunks: list[_Chunk], bits: int | None) -> Metadata:
    exif = xmp = icc = dpi = None
    texts = []
    for kind, body in chunks:
        if kind == b"eXIf":
            exif = body
        elif kind == b"iCCP":
            icc = _inflate(body.partition(b"\0")[2][1:])
        elif kind == b"pHYs" and body[8:] == b"\1":
            across, down = (_per_inch(each) for each in struct.unpack_from(">II", body))
            dpi = (across, down) if across and down else None
        elif kind in _TEXT_CHUNKS and body.startswith(_XMP_KEYWORD):
            xmp = _text_of(kind, body)
        elif kind in _TEXT_CHUNKS and body.startswith(_HEX_EXIF_KEYWORDS):  # as ImageMagick writes it
            exif = exif or bytes.fromhex(b"".join(_text_of(kind, body).split()[2:]).decode())
        elif kind in _TEXT_CHUNKS:
            texts.append((kind, body))
    color_chunks = tuple(chunk for chunk in chunks if chunk[0] in _COLOR_CHUNKS)
    return describe(exif, xmp, dpi, icc=icc, color_chunks=color_chunks, extras=tuple(texts), bits=bits)


def _per_inch(per_metre: int) -> float:
    """A whole number of dpi, where that is what was rounded to a whole number per metre."""
    exact = per_metre / _INCHES_PER_METRE
    return round(exact) if round(round(exact) * _INCHES_PER_METRE) == per_metre else exact


def _text_of(kind: bytes, body: bytes) -> bytes:
    rest = body.partition(b"\0")[2]
    if kind == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]
        return _inflate(text) if rest.startswith(b"\1") else text
    return _inflate(rest[1:]) if kind == b"zTXt" else rest


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, _LONGEST_INFLATED)
    if inflater.unconsumed_tail:
        raise FileError(f"has a profile or text of over {_LONGEST_INFLATED >> 20} MiB")
    return inflated


def _metadata_chunks(metadata: Metadata) -> Iterator[_Chunk]:
    yield from metadata.color_chunks
    if metadata.icc:
        yield b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc)
    if metadata.dpi:
        across, down = (min(round(each * _INCHES_PER_METRE), 2**31 - 1) for each in metadata.dpi)
        yield b"pHYs", struct.pack(">IIB", across, down, 1)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    yield from metadata.extras


def _pixel_chunks(frame: Frame) -> list[_Chunk]:
    if frame.pixels.dtype == np.uint16:
        import imagecodecs

        data = bytes(imagecodecs.png_encode(np.ascontiguousarray(frame.pixels)))
    else:
        if frame.palette is not None:  # Pillow packs the indices of a short one
            frame = replace(frame, palette=padded_palette(frame, 256))
        data = save(image_of(frame), "PNG")
    return [chunk for chunk in _split(data) if chunk[0] == b"IDAT"]


def _animation_chunks(picture: Picture) -> Iterator[_Chunk]:
    """Whole frames, each replacing the last. Pillow's writer would merge equal ones, and has only 8 bits."""
    yield b"acTL", struct.pack(">II", len(picture.frames), picture.plays)
    sequence = 0
    for frame in picture.frames:
        height, width = frame.size
        seconds = min(Fraction(frame.duration or 0) / 1000, Fraction(0xFFFF))
        delay = seconds.limit_denominator(0xFFFF // max(seconds.__ceil__(), 1))
        yield b"fcTL", struct.pack(">III8xHH2x", sequence, width, height, delay.numerator, delay.denominator)
        body = b"".join(body for _, body in _pixel_chunks(frame))
        yield (b"fdAT", (sequence + 1).to_bytes(4) + body) if sequence else (b"IDAT", body)
        sequence += 2 if sequence else 1
