"""PNG and APNG. Pillow and imagecodecs code the pixels; the chunks around them are handled here."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from preshape.errors import FileError, Warn
from preshape.files.picture.color import narrow
from preshape.files.picture.limits import DecodeOptions
from preshape.files.picture.logs import capture_log
from preshape.files.picture.model import Frame, Mode, Picture, Size
from preshape.files.picture.pillow import frame_of, image_of, open_image, save
from preshape.files.picture.png.animation import animation_chunks, compose_frames
from preshape.files.picture.png.metadata import Chunk, metadata_chunks, read_metadata

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBB3x")
_COLOR_TYPES: dict[Mode, int] = {"gray": 0, "rgb": 2, "palette": 3, "gray+alpha": 4, "rgba": 6}
_MODES = {number: mode for mode, number in _COLOR_TYPES.items()}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")


def read_size(file: BinaryIO) -> tuple[Size, int]:
    chunks = list(_split(file.read()))  # EXIF may follow the pixels
    width, height, _, _ = _HEADER.unpack(dict(chunks)[b"IHDR"])
    return (height, width), read_metadata(chunks, None).orientation


def decode(data: bytes, options: DecodeOptions) -> Picture:
    chunks = list(_split(data))
    bodies = dict(reversed(chunks))
    if b"IHDR" not in bodies or b"IDAT" not in bodies:
        raise FileError("cannot be read as PNG: it is damaged or truncated")
    width, height, bits, color_type = _HEADER.unpack(bodies[b"IHDR"])
    if (mode := _MODES.get(color_type)) is None:
        raise FileError("cannot be read as PNG: its header is damaged")
    count, plays = struct.unpack(">II", bodies[b"acTL"]) if b"acTL" in bodies else (1, 0)
    options.require_room(
        height * width * count, (2 if mode in ("gray", "palette") else 8) * max(bits // 8, 1)
    )
    metadata = read_metadata(chunks, bits if bits < 8 and mode == "gray" else None)
    colors = [(kind, bodies[kind]) for kind in (b"PLTE", b"tRNS") if kind in bodies and mode == "palette"]
    key = None
    if mode in ("gray", "rgb") and len(bodies.get(b"tRNS", b"")) == (2 if mode == "gray" else 6):
        top = 2**bits - 1
        key = tuple((int(each) & top) * (255 // top or 1) for each in np.frombuffer(bodies[b"tRNS"], ">u2"))

    def decode_part(size: Size, pieces: list[bytes]) -> Frame:
        # The codecs see only what they need, so their limits on text and profiles refuse nothing.
        header = b"IHDR", struct.pack(">II", size[1], size[0]) + bodies[b"IHDR"][8:]
        bare = _join([header, *colors, *((b"IDAT", piece) for piece in pieces), (b"IEND", b"")])
        if bits == 16:
            import imagecodecs

            with capture_log("imagecodecs"):  # it remarks on every interlaced file
                return Frame(imagecodecs.png_decode(bare), mode, key=key, metadata=metadata)
        return replace(frame_of(open_image(bare, "PNG", options), metadata), key=key)

    if b"acTL" in bodies:
        return Picture(tuple(compose_frames(chunks, (height, width), count, decode_part)), plays=plays)
    return Picture((decode_part((height, width), [body for kind, body in chunks if kind == b"IDAT"]),))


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
    chunks += metadata_chunks(first.metadata)
    if first.palette is not None:
        palette = first.padded_palette(max(int(frame.pixels.max()) for frame in frames) + 1)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if alphas := palette[:, 3:].tobytes().rstrip(b"\xff"):
            chunks.append((b"tRNS", alphas))
    elif key:
        chunks.append((b"tRNS", np.array(key, ">u2").tobytes()))
    chunks += animation_chunks(picture, _pixel_chunks) if len(frames) > 1 else _pixel_chunks(frames[0])
    return _join([*chunks, (b"IEND", b"")])


def _split(data: bytes) -> Iterator[Chunk]:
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


def _join(chunks: list[Chunk]) -> bytes:
    parts = [_SIGNATURE]
    for kind, body in chunks:
        parts += [len(body).to_bytes(4), kind, body, _checksum(kind, body)]
    return b"".join(parts)


def _checksum(kind: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)


def _pixel_chunks(frame: Frame) -> list[Chunk]:
    if frame.pixels.dtype == np.uint16:
        import imagecodecs

        data = bytes(imagecodecs.png_encode(np.ascontiguousarray(frame.pixels)))
    else:
        if frame.palette is not None:  # Pillow packs the indices of a short one
            frame = replace(frame, palette=frame.padded_palette(256))
        data = save(image_of(frame), "PNG")
    return [chunk for chunk in _split(data) if chunk[0] == b"IDAT"]
