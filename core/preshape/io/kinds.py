"""What a file is. Every command asks here, so that they all agree."""

import re
from collections.abc import Sequence
from typing import Literal

from preshape.errors import FileError
from preshape.io.audio.containers import AUDIO_EXTENSIONS, container_of_content, id3_size
from preshape.io.picture.formats import READ_EXTENSIONS, format_of_content
from preshape.io.sources import Source
from preshape.paths import extension_of

Kind = Literal["picture", "array", "archive", "audio", "JSON"]

NOUNS: dict[Kind, str] = {
    "picture": "a picture",
    "array": "a .npy array",
    "archive": "a .npz archive",
    "audio": "audio",
    "JSON": "JSON",
}
KIND_OF_EXTENSION: dict[str, Kind] = {
    "npy": "array",
    "npz": "archive",
    **dict.fromkeys(("json", "jsonl", "ndjson"), "JSON"),
    **dict.fromkeys(READ_EXTENSIONS, "picture"),
    **dict.fromkeys(AUDIO_EXTENSIONS, "audio"),
}

_HEAD_SIZE = 512
_SAVE_AS_ARRAY = "save its array with numpy.save"
_UNSUPPORTED = (
    (rb"MATLAB \d", "a MATLAB file", _SAVE_AS_ARRAY),
    (rb"\x89HDF\r\n", "an HDF5 file", _SAVE_AS_ARRAY),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _SAVE_AS_ARRAY),
    (rb"PK\x03\x04.{26}[^\0]*data\.pkl|\x80\x02\x8a\x0al\xfc\x9cF", "a PyTorch (.pt) file", _SAVE_AS_ARRAY),
    (rb"\x80[\x04\x05]\x95|\x80[\x02\x03][\]}c(]", "a Python pickle", _SAVE_AS_ARRAY),
    (rb'....\0\0\0\0\{"', "a safetensors file", _SAVE_AS_ARRAY),
    (rb"PAR1", "a Parquet file", _SAVE_AS_ARRAY),
    (rb"SIMPLE  =", "a FITS file", _SAVE_AS_ARRAY),
    (rb".{128}DICM", "a DICOM file", _SAVE_AS_ARRAY),
    (rb".{344}n[+i]1\0", "a NIfTI file", _SAVE_AS_ARRAY),
    (rb"v/1\x01", "an OpenEXR picture", "convert it to TIFF"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", "a JPEG XL picture", "convert it to PNG"),
    (rb"8BPS", "a Photoshop file", "convert it to PNG"),
    (rb"%PDF-", "a PDF", "convert its pages to PNG"),
    (rb"RIFF....AVI ", "an AVI video", "take its sound out with ffmpeg"),
    (rb"#!AMR", "AMR audio", "convert it to WAV"),
    (rb"MThd", "a MIDI file", "render it to WAV"),
    (rb"\x1f\x8b\x08", "a gzip file", "unpack it"),
    (rb"PK\x03\x04", "a ZIP file", "unpack it"),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
    (rb"(?i)\s*<(!doctype )?html", "a web page", "download the file again"),
)


class UnknownFormatError(FileError):
    """A file of none of the kinds."""


class UnsupportedFormatError(UnknownFormatError):
    """A file in a well-known format that nothing here reads."""


def kind_of(source: Source, accepted: Sequence[Kind] = ()) -> Kind:
    """By content. Failing that by name, so that a damaged file fails as what it claims to be.

    With `accepted`, a file of another kind is a `FileError`, and one that cannot be told counts as the first
    of them, whose reader will say what is wrong. A known format that nothing here reads is refused by name.
    """
    head = source[:_HEAD_SIZE] if isinstance(source, bytes) else _read_head(source)
    if kind := _kind_of_content(head):
        if accepted and kind not in accepted:
            raise FileError(f"is {noun_of(source, kind)}, not {_either(accepted)}")
        return kind
    named = None if isinstance(source, bytes) else KIND_OF_EXTENSION.get(extension_of(source))
    for signature, name, advice in _UNSUPPORTED:
        if re.match(signature, head, re.DOTALL) and (name, named) != ("a ZIP file", "archive"):
            raise UnsupportedFormatError(f"is {name}, which preshape cannot read; {advice}")
    if named and (named in accepted or not accepted):
        return named
    if accepted:
        return accepted[0]
    raise UnknownFormatError(f"is not {_either(list(NOUNS))}" if head else "is empty")


def noun_of(source: Source, kind: Kind) -> str:
    """What to call a file in a message. A video counts as audio, but nobody calls it that."""
    from preshape.io.audio.extras import describe_video

    return (describe_video(source) if kind == "audio" else None) or NOUNS[kind]


def is_tiff(path: str) -> bool:
    """The one picture format that also holds arrays of any rank."""
    found = format_of_content(_read_head(path))
    return found is not None and found.name == "TIFF"


def _read_head(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(_HEAD_SIZE)


def _kind_of_content(head: bytes) -> Kind | None:
    if head.startswith(b"\x93NUMPY"):
        return "array"
    if head.startswith(b"PK\x03\x04"):
        first_name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return "archive" if first_name.endswith(b".npy") else None
    if format_of_content(head):
        return "picture"
    if id3_size(head) or container_of_content(head):
        return "audio"
    # In UTF-8, UTF-16 or UTF-32. What follows the bracket tells JSON from a log or an INI file.
    text = head.lstrip(b"\xef\xbb\xbf\xfe\xff\0").replace(b"\0", b"")
    is_json = re.match(rb'\s*(\{\s*["}]|\[\s*([-\d"\[\]{]|true|false|null|NaN|Infinity))', text)
    return "JSON" if is_json and head[4:9] != b"\0\0\0\0{" else None


def _either(kinds: Sequence[Kind]) -> str:
    *others, last = (NOUNS[kind] for kind in kinds)
    return f"{', '.join(others)} or {last}" if others else last
