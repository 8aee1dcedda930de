"""A PNG's metadata, to and from its chunks."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from preshape.errors import Warn
from preshape.io.picture.exif import EXIF_PREFIX, describe
from preshape.io.picture.iptc import IPTC, unwrap_iptc, wrap_iptc
from preshape.io.picture.model import TEXT, Metadata, OrientationTag

Chunk = tuple[bytes, bytes]
"""Type and body."""

_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_HEX_NOUNS = {"exif": "EXIF data", "APP1": "EXIF data", "xmp": "XMP data", "iptc": IPTC, "8bim": IPTC}
_HEX_KEYWORDS = tuple(f"Raw profile type {name}\0".encode() for name in _HEX_NOUNS)
_HEX_PROFILE = re.compile(rb"\n?[^\n]*\n\s*+\d+\s(.*)", re.DOTALL)
"""A name, a length and the digits, as ImageMagick writes them."""
_XMP_IN_APP1 = b"http://ns.adobe.com/xap/1.0/\0"
_NO_METADATA = Metadata()
_INCHES_PER_METRE = 1 / 0.0254
_LONGEST_INFLATED = 64 << 20


def read_metadata(chunks: list[Chunk], bits: int | None, warn: Warn) -> Metadata:
    """`chunks` are those that do not hold pixels."""
    if not chunks and not bits:
        return _NO_METADATA
    dpi = None
    texts: list[tuple[str, Any]] = []
    packed: dict[str, Chunk] = {}  # the last of each kind, so that many cannot each be inflated
    for kind, body in chunks:
        if kind == b"iCCP":
            packed["ICC profile"] = kind, body
        elif kind == b"pHYs" and body[8:] == b"\1":
            across, down = (_per_inch(each) for each in struct.unpack_from(">II", body))
            dpi = (across, down) if across and down else None
        elif kind in _TEXT_CHUNKS and body.startswith(_XMP_KEYWORD):
            packed["XMP data"] = kind, body
        elif kind in _TEXT_CHUNKS and body.startswith(_HEX_KEYWORDS):
            packed[body.partition(b"\0")[0].decode()] = kind, body
        elif kind in _TEXT_CHUNKS:
            texts.append((TEXT, (kind, body)))
    found = {"EXIF data": dict(chunks).get(b"eXIf")}
    tag: OrientationTag = "irregular EXIF" if (found["EXIF data"] or b"").startswith(EXIF_PREFIX) else "EXIF"
    for noun, (kind, body) in packed.items():
        try:
            value = _text_of(kind, body)
            if body.startswith(_HEX_KEYWORDS):
                noun, value = _unhex(value, _HEX_NOUNS[noun.split()[-1]])
                if noun == "EXIF data" and not found[noun]:
                    tag = "APP1 text" if body.startswith(_HEX_KEYWORDS[1]) else "irregular EXIF"
        except (ValueError, zlib.error):
            warn(f"the {noun} was dropped, because it is damaged or over {_LONGEST_INFLATED >> 20} MiB")
        else:
            found[noun] = found.get(noun) or value
    if captions := unwrap_iptc(found.get(IPTC) or b""):
        texts.append((IPTC, captions))
    return describe(
        found["EXIF data"],
        found.get("XMP data"),
        dpi,
        warn,
        tag,
        icc=found.get("ICC profile") or None,
        color_chunks=tuple(chunk for chunk in chunks if chunk[0] in _COLOR_CHUNKS),
        extras=tuple(texts),
        bits=bits,
    )


def _unhex(text: bytes, noun: str) -> tuple[str, bytes]:
    if not (match := _HEX_PROFILE.match(text)):
        raise ValueError("no header")
    value = bytes.fromhex(b"".join(match[1].split()).decode())
    is_xmp = value.startswith(_XMP_IN_APP1)
    return "XMP data" if is_xmp else noun, value.removeprefix(_XMP_IN_APP1)


def _per_inch(per_metre: int) -> float:
    """A whole number of dpi, where that is what was rounded to a whole number per metre."""
    exact = per_metre / _INCHES_PER_METRE
    return round(exact) if round(round(exact) * _INCHES_PER_METRE) == per_metre else exact


def _text_of(kind: bytes, body: bytes) -> bytes:
    rest = body.partition(b"\0")[2]
    if kind == b"iTXt":
        text = rest[2:].split(b"\0", 2)[-1]
        return _inflate(text) if rest.startswith(b"\1") else text
    return _inflate(rest[1:]) if kind in (b"zTXt", b"iCCP") else rest


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, _LONGEST_INFLATED)
    if not inflater.eof:
        raise ValueError("cut short or too long")
    return inflated


def metadata_chunks(metadata: Metadata) -> Iterator[Chunk]:
    yield from metadata.color_chunks
    if metadata.icc:
        yield b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc)
    if metadata.dpi:
        across, down = (min(max(round(each * _INCHES_PER_METRE), 1), 2**31 - 1) for each in metadata.dpi)
        yield b"pHYs", struct.pack(">IIB", across, down, 1)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    for noun, value in metadata.extras:
        yield _iptc_chunk(wrap_iptc(value)) if noun == IPTC else value


def _iptc_chunk(resource: bytes) -> Chunk:
    text = f"\niptc\n{len(resource):8}\n{resource.hex()}\n"
    return b"zTXt", b"Raw profile type iptc\0\0" + zlib.compress(text.encode())
