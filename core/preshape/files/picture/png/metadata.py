"""A PNG's metadata, to and from its chunks."""

import struct
import zlib
from collections.abc import Iterator

from preshape.errors import FileError
from preshape.files.picture.exif import describe
from preshape.files.picture.model import Metadata

Chunk = tuple[bytes, bytes]
"""Type and body."""

_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_HEX_EXIF_KEYWORDS = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
_INCHES_PER_METRE = 1 / 0.0254
_LONGEST_INFLATED = 64 << 20


def read_metadata(chunks: list[Chunk], bits: int | None) -> Metadata:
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
            texts.append(("text", (kind, body)))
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


def metadata_chunks(metadata: Metadata) -> Iterator[Chunk]:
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
    yield from (chunk for _, chunk in metadata.extras)
