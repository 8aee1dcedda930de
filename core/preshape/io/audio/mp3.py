"""What an MP3's own headers say of its length. Decoders read a cut file without complaint."""

import re
from typing import BinaryIO

from preshape.io.audio.containers import ID3V1_SIZE, id3_size
from preshape.io.sources import read_at

_FRAME_COUNT = re.compile(
    rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](....)|VBRI.{10}(....)", re.DOTALL
)
_KILOBITS_MPEG2 = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_FRAME_SIZES = {
    0xFA: (1152, (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)),
    0xFC: (1152, (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0)),
    0xF2: (576, _KILOBITS_MPEG2),
    0xE2: (576, _KILOBITS_MPEG2),
    0xF4: (1152, _KILOBITS_MPEG2),
}
"""A frame's samples and bit rates, by its header's second byte, which holds the version and the layer."""
PLAIN_FRAMES = tuple(bytes([0xFF, kind | 1]) for kind in _FRAME_SIZES)
"""How a frame without a checksum starts."""
_RATES = (44_100, 48_000, 32_000, 48_000)  # the last is reserved
_RATE_DIVISORS = {0: 4, 2: 2, 3: 1}  # MPEG 2.5, 2 and 1
CLOSING_TAGS = (b"APETAGEX", b"LYRICSBEGIN")


def declared_frames(file: BinaryIO, start: int) -> int:
    """The frame count in the optional summary that takes the first frame's place, or 0."""
    found = _FRAME_COUNT.search(read_at(file, start, 64))
    return int.from_bytes(found[1] or found[2]) if found else 0


def is_partial_frame(packet: bytes) -> bool:
    """Whether a Layer II or III frame is shorter than its header says."""
    if len(packet) < 4 or packet[0] != 0xFF or packet[1] & 0xFE not in _FRAME_SIZES:
        return packet.startswith(b"\xff") and len(packet) < 4
    samples, kilobits = _FRAME_SIZES[packet[1] & 0xFE]
    rate = _RATES[packet[2] >> 2 & 3] // _RATE_DIVISORS[packet[1] >> 3 & 3]
    return len(packet) < samples * 125 * kilobits[packet[2] >> 4] // rate


def has_checksum(packet: bytes) -> bool:
    return len(packet) > 1 and packet[0] == 0xFF and not packet[1] & 1


def without_tags(packet: bytes) -> bytes:
    """In joined files, the tags between them arrive in one packet with the next frame, and hide it."""
    while size := id3_size(packet) or (ID3V1_SIZE if packet.startswith(b"TAG") else 0):
        packet = packet[size:]
    return packet
