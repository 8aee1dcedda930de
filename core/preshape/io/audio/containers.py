"""Which container a file holds, told by its first bytes."""

import re
from typing import BinaryIO, NamedTuple

from preshape.io.sources import read_at

CONTAINER_OF_EXTENSION = {
    "wav": "WAV",
    "wave": "WAV",
    "rf64": "RF64",
    "aif": "AIFF",
    "aifc": "AIFF",
    "aiff": "AIFF",
    "au": "AU",
    "sph": "NIST",
    "flac": "FLAC",
    "oga": "OGG",
    "ogg": "OGG",
    "opus": "OGG",
    "mp3": "MP3",
    "m4a": "MP4",
    "m4b": "MP4",
    "caf": "CAF",
    "w64": "W64",
    "wv": "WV",
}
"""Those that can be written."""
READ_ONLY_EXTENSIONS = frozenset(
    ("mp4", "m4v", "mov", "webm", "weba", "mkv", "mka", "aac", "wma", "ac3", "eac3", "mp2")
)
AUDIO_EXTENSIONS = READ_ONLY_EXTENSIONS.union(CONTAINER_OF_EXTENSION)
SECONDARY_EXTENSIONS = READ_ONLY_EXTENSIONS | {"caf", "w64", "wv"}
"""In a folder, these give way to the others."""
VIDEO_CONTAINERS = ("MP4", "Matroska", "ASF")

_SIGNATURES = {
    "WAV": rb"(RIFF|RIFX|RF64)....WAVE",
    "AIFF": rb"FORM....AIF[FC]",
    "AU": rb"\.snd",
    "NIST": rb"NIST_1A",
    "FLAC": rb"fLaC",
    "OGG": rb"OggS",
    # The brands left out are pictures. An old QuickTime file names none.
    "MP4": rb"....ftyp(?!avi[fs]|he[iv][cxms]|m[is]f1|crx )|\0...(moov|mdat|wide|free|skip)",
    "Matroska": rb"\x1a\x45\xdf\xa3",
    "CAF": rb"caff\0\x01",
    "W64": rb"riff\x2e\x91\xcf\x11",
    "ASF": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "WV": rb"wvpk",
    "AC3": rb"\x0b\x77",
    "ADTS": rb"\xff[\xf0\xf1\xf8\xf9]",
    "MP3": rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]",  # FF FE would be Layer I, but is far more often UTF-16 text
}
_SIGNATURE_SIZE = 64
_ID3_HEADER = 10
ID3V1_SIZE = 128


class Container(NamedTuple):
    name: str
    start: int
    """The offset past any ID3 tags, which taggers put before all sorts of audio."""


def container_of_content(head: bytes) -> str | None:
    return next((name for name, each in _SIGNATURES.items() if re.match(each, head, re.DOTALL)), None)


def find_container(file: BinaryIO) -> Container | None:
    start = 0
    while tag := id3_size(head := read_at(file, start, _SIGNATURE_SIZE)):
        start += tag
    if name := container_of_content(head):
        return Container(name, start)
    # An MP3 need not begin with a frame: taggers leave padding, and recordings of a stream start anywhere.
    if start or (getattr(file, "name", "").lower().endswith((".mp3", ".mp2")) and head):
        return Container("MP3", start)
    return None


def id3_size(head: bytes) -> int:
    """The bytes in the ID3v2 tag that `head` begins, or 0."""
    if len(head) < _ID3_HEADER or not re.match(rb"ID3[\x02-\x04]", head):
        return 0
    has_footer = bool(head[5] & 0x10)
    return _ID3_HEADER * (1 + has_footer) + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9])
