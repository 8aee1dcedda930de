"""From packets to decoded frames. FFmpeg carries on past most damage, so it is looked for here."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

import av

from preshape.errors import FileError, Warn
from preshape.io.audio import mp3
from preshape.io.damage import Damage
from preshape.io.sources import read_at

Frames = Iterator[tuple[av.AudioFrame, int]]
"""Each with the number of samples to cut from its end, should it be the last."""

_STRICT = {"err_detect": "crccheck+explode"}
_LEAST_GAP_SECONDS = 0.05
_TIMED_CONTAINERS = ("MP4", "Matroska", "ASF", "WV")
_CUT_SHORT = "ends in the middle of a frame, so it may be cut short; every whole frame was read"


def checked_frames(packets: Iterator[Any], track: Any, container: str, warn: Warn) -> Frames:
    codec = track.codec_context
    codec.options = dict(_STRICT)
    if codec.name == "alac" and container == "CAF":  # its last frame is short, and FFmpeg 8 cuts it again
        codec.options["flags2"] = "+skip_manual"
    # In MP4, a packet's duration counts its samples less the encoder's filler.
    trims = container == "MP4" and track.time_base == Fraction(1, codec.sample_rate or 1)
    clock = _Clock(warn if container in _TIMED_CONTAINERS else None)
    for packet in _whole_packets(packets, warn):
        for frame in codec.decode(packet):
            clock.advance(frame)
            yield frame, max(frame.samples - packet.duration, 0) if trims and packet.duration else 0


def contiguous_packets(packets: Iterator[Any], file: BinaryIO, start: int, warn: Warn) -> Iterator[Any]:
    """In bare AAC or AC-3 all bytes are frames or tags, and FFmpeg drops any others."""
    end, gaps = start, []
    for packet in packets:
        if packet.size:
            if packet.pos is not None and packet.pos > end:
                gaps.append(end)
            end = max(end, packet.pos or 0) + packet.size
        yield packet
    tags = (b"TAG", b"ID3", *mp3.CLOSING_TAGS)
    if any(not read_at(file, gap, 11).startswith(tags) for gap in gaps):
        warn(Damage("has bytes among its frames that cannot be decoded, so some sound is missing"))
    if (rest := read_at(file, end, 11)).strip(b"\0") and not rest.startswith(tags):
        warn(_CUT_SHORT)


def mpeg_frames(packets: Iterator[Any], codec: Any, declared: int, warn: Warn) -> Frames:
    """MP3 has no container, so tags and other stray bytes reach the decoder among the frames."""
    count, failures, refusal, skipped = 0, 0, None, False
    # Some encoders write wrong checksums on sound frames, so a second decoder checks them.
    checker: Any = av.CodecContext.create(codec.name, "r")
    checker.options = dict(_STRICT)
    for packet, following in itertools.pairwise(packets):  # the last is empty, and only marks the end
        data = bytes(packet)
        is_plain = data.startswith(mp3.PLAIN_FRAMES)  # nearly all are, and a frame decodes in microseconds
        if not is_plain and (untagged := mp3.without_tags(data)) != data:
            if not untagged:
                continue
            data, packet = untagged, av.Packet(untagged)
        if not following.size and mp3.is_partial_frame(data):  # the decoder would invent the rest
            warn(_CUT_SHORT)
            continue
        try:
            frames = codec.decode(packet)
        except av.InvalidDataError as error:
            skipped |= not (refusal or data.startswith(mp3.CLOSING_TAGS))
            refusal = error
            continue
        if not frames:
            continue
        if refusal and count:  # among the frames, skipping would shift all that follows in time
            raise refusal
        if not is_plain and count and data.startswith(b"\0"):
            warn(Damage("has zeros among its frames, so some sound is missing"))
        if not is_plain and mp3.has_checksum(data):
            try:
                checker.decode(av.Packet(data))
            except av.InvalidDataError:
                failures += 1
        count, refusal = count + 1, None
        for frame in frames:
            yield frame, 0
    if count < declared - 1:  # encoders differ on whether the summary counts as a frame
        raise FileError(f"is cut short or damaged: it has {count:,} of {declared:,} MP3 frames")
    if refusal and not count:
        raise refusal
    if skipped:
        warn("begins or ends with bytes that cannot be decoded, which were skipped")
    if 0 < failures <= count // 2:  # where most fail, the encoder is at fault
        warn(Damage("has frames that fail their checksum, so some samples are wrong"))


def _whole_packets(packets: Iterator[Any], warn: Warn) -> Iterator[Any]:
    """A decoder would invent the rest of a last packet that is cut short, so that one is left out."""
    partial = None
    for packet in packets:
        if partial is not None and packet.size:
            warn(Damage("has an incomplete frame among the others, so some samples are wrong"))
            yield partial
            partial = None
        if packet.is_corrupt:
            partial = packet
        else:
            yield packet
    if partial is not None:
        warn(_CUT_SHORT)


class _Clock:
    """Holds the frames' timestamps against the samples so far, to find lost packets."""

    def __init__(self, warn: Warn | None) -> None:
        self._warn = warn
        self._start: float | None = None
        self._elapsed = 0.0

    def advance(self, frame: Any) -> None:
        if not (self._warn and frame.sample_rate):
            return
        duration = frame.samples / frame.sample_rate
        # A fragmented MP4 stretches its first frame to wait for the video, so the second sets the clock.
        if self._elapsed and (time := frame.time) is not None:
            self._start = time - self._elapsed if self._start is None else self._start
            if time - self._start - self._elapsed > max(_LEAST_GAP_SECONDS, 1.5 * duration):
                self._warn(Damage(f"lacks some sound by {self._elapsed:.2f} s in, so what follows is early"))
                self._warn = None
        self._elapsed += duration
