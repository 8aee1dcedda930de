"""PNG and APNG. libdeflate and libpng code the pixels; the chunks around them are handled here."""

import struct
import zlib
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.damage import damaged_pixels
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.logs import capture_log
from preshape.io.picture.model import Frame, Metadata, Mode, Picture, Size
from preshape.io.picture.png.animation import animation_chunks, compose_frames
from preshape.io.picture.png.compression import as_stored, compress
from preshape.io.picture.png.metadata import Chunk, metadata_chunks, read_metadata

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBB3x")
_CHUNK_START = struct.Struct(">I4s")
_END = b"IEND", b""
_LONGEST_CHUNK = 1 << 20
# Inflating ahead of libpng holds the rows three times over, which a huge picture cannot afford.
_MOST_INFLATED_BYTES = 1 << 26
_LIBPNG_LONGEST_SIDE = 1_000_000
_COLOR_TYPES: dict[Mode, int] = {"gray": 0, "rgb": 2, "palette": 3, "gray+alpha": 4, "rgba": 6}
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_MODES = {number: mode for mode, number in _COLOR_TYPES.items()}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")


def decode(data: bytes, options: DecodeOptions) -> Picture:
    chunks, others = _split(data, options.warn)
    bodies = dict(reversed(chunks))
    if b"IHDR" not in bodies or b"IDAT" not in bodies:
        raise FileError("cannot be read as PNG: it is damaged or truncated")
    width, height, bits, color_type = _HEADER.unpack(bodies[b"IHDR"])
    if (mode := _MODES.get(color_type)) is None or not (width and height):
        raise FileError("cannot be read as PNG: its header is damaged")
    count, plays = struct.unpack(">II", bodies[b"acTL"]) if b"acTL" in bodies else (1, 0)
    options.require_room(
        height * width * max(count, 1), (2 if mode in ("gray", "palette") else 8) * max(bits // 8, 1)
    )
    metadata = read_metadata(others, bits if bits < 8 and mode == "gray" else None, options.warn)
    palette = _palette(bodies) if mode == "palette" else None
    key = None
    if mode in ("gray", "rgb") and len(bodies.get(b"tRNS", b"")) == (2 if mode == "gray" else 6):
        top = 2**bits - 1
        key = tuple((int(each) & top) * (255 // top or 1) for each in np.frombuffer(bodies[b"tRNS"], ">u2"))
    elif b"tRNS" in bodies and mode in ("gray", "rgb"):
        options.warn("the transparent value was dropped, because it is damaged")

    def decode_part(size: Size, pieces: list[bytes]) -> Frame:
        # The codec sees only the pixels, with indices as grey, so its limits on metadata refuse nothing.
        header = struct.pack(">IIBB", size[1], size[0], bits, 0 if mode == "palette" else color_type)
        # With interlacing, a row's filter byte and padding come up to four times.
        most_bytes = size[0] * (size[1] * _SAMPLES[color_type] * bits // 8 + 8)
        if most_bytes <= _MOST_INFLATED_BYTES:
            pieces = [as_stored(b"".join(pieces), most_bytes)]
        bare = _join([(b"IHDR", header + bodies[b"IHDR"][10:]), *_data_chunks(pieces), _END])
        pixels = _decode_pixels(bare, size, bits, options)
        if mode == "palette" and bits < 8:
            pixels = pixels // (255 // (2**bits - 1))
        return Frame(pixels, mode, palette, key, metadata=metadata)

    if b"acTL" in bodies:
        return Picture(tuple(compose_frames(chunks, (height, width), count, decode_part)), "PNG", plays)
    return Picture((decode_part((height, width), [body for kind, body in chunks if kind == b"IDAT"]),), "PNG")


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    frames = picture.frames
    first = frames[0]
    height, width = first.size
    bits, key = first.pixels.itemsize * 8, first.key
    if len(frames) == 1 and first.metadata.bits and (levels := first.narrow_levels()) is not None:
        bits = first.metadata.bits
        key = key and (key[0] * (2**bits - 1) // 255,)
        # Filters work on bytes, so packed rows are coded exactly like a narrower 8-bit picture.
        packed = np.packbits(
            np.unpackbits(levels[..., None], axis=2)[..., -bits:].reshape(height, -1), axis=1
        )
        frames = (replace(first, pixels=packed),)
    chunks = [(b"IHDR", _HEADER.pack(width, height, bits, _COLOR_TYPES[first.mode]))]
    chunks += metadata_chunks(first.metadata)
    if first.palette is not None:
        palette = first.padded_palette(max(int(frame.pixels.max()) for frame in frames) + 1)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if alphas := palette[:, 3:].tobytes().rstrip(b"\xff"):
            chunks.append((b"tRNS", alphas))
    elif key:
        chunks.append((b"tRNS", np.array(key, ">u2").tobytes()))
    chunks += animation_chunks(picture, _pixel_chunks) if len(frames) > 1 else _pixel_chunks(frames[0])
    return _join([*chunks, _END])


def _split(data: bytes, warn: Warn) -> tuple[list[Chunk], list[Chunk]]:
    """The chunks that make the pixels, and the others."""
    pixel_chunks: list[Chunk] = []
    others: list[Chunk] = []
    place = len(_SIGNATURE)
    while place + 8 <= len(data):
        length, kind = _CHUNK_START.unpack_from(data, place)
        if kind == b"IEND":
            return pixel_chunks, others
        body, place = data[place + 8 : place + 8 + length], place + 12 + length
        stored = data[place - 4 : place]
        if _checksum(kind, body) == stored:
            if kind in _PIXEL_CHUNKS:
                pixel_chunks.append((kind, body))
            elif kind[:1].isupper():  # the format's sign that the picture cannot do without it
                raise FileError(
                    f"cannot be read as PNG: it needs its unknown chunk {kind.decode('latin-1')!r}"
                )
            else:
                others.append((kind, body))
        elif kind in _PIXEL_CHUNKS or any(_checksum(name, body) == stored for name in _PIXEL_CHUNKS):
            fault = "the file is truncated" if place > len(data) else "a checksum is wrong, so it is damaged"
            raise FileError(f"cannot be read as PNG: {fault}")
        elif place <= len(data):
            warn(f"the chunk {kind.decode('latin-1')!r} was dropped, because its checksum is wrong")
            if not kind.isalpha():  # what follows is no chunk either, and might be millions of them
                break
    warn("the PNG does not end with its end marker, so metadata may be missing")
    return pixel_chunks, others


def _palette(bodies: dict[bytes, bytes]) -> NDArray[np.uint8]:
    colors, alphas = bodies.get(b"PLTE", b""), bodies.get(b"tRNS", b"")[:256].rstrip(b"\xff")
    if not 3 <= len(colors) <= 3 * 256:
        raise FileError("cannot be read as PNG: its palette is missing or damaged")
    count = len(colors) // 3
    palette = np.zeros((max(count, len(alphas)), 4), np.uint8)
    palette[:count, :3] = np.frombuffer(colors, np.uint8, 3 * count).reshape(-1, 3)
    palette[:, 3] = np.frombuffer(alphas.ljust(len(palette), b"\xff"), np.uint8)
    return palette if alphas else palette[:, :3]


def _decode_pixels(bare: bytes, size: Size, bits: int, options: DecodeOptions) -> NDArray[Any]:
    """Grey of fewer than 8 bits is scaled to 255."""
    if max(size) > _LIBPNG_LONGEST_SIDE and bits <= 8:
        from preshape.io.picture.pillow import frame_of, open_image

        return frame_of(open_image(bare, "PNG", options), Metadata()).pixels
    with capture_log("imagecodecs") as complaints:
        pixels: NDArray[Any] = imagecodecs.png_decode(bare)
    if any("IDAT" in each for each in complaints):  # the others are about interlacing, and harmless
        options.warn(damaged_pixels("PNG"))
    return pixels


def _join(chunks: list[Chunk]) -> bytes:
    parts = [_SIGNATURE]
    for kind, body in chunks:
        parts += [len(body).to_bytes(4), kind, body, _checksum(kind, body)]
    return b"".join(parts)


def _checksum(kind: bytes, body: bytes) -> bytes:
    return int(imagecodecs.deflate_crc32(body, zlib.crc32(kind))).to_bytes(4)


def _pixel_chunks(frame: Frame) -> list[Chunk]:
    return _data_chunks([compress(frame.pixels)])


def _data_chunks(pieces: list[bytes]) -> list[Chunk]:
    return [
        (b"IDAT", piece[start : start + _LONGEST_CHUNK])
        for piece in pieces
        for start in range(0, len(piece), _LONGEST_CHUNK)
    ]
