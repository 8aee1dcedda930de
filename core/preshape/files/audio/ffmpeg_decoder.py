"""Decoding with FFmpeg, through PyAV: MP3, M4A, and the rarer codecs in Ogg."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.files.audio import mp3
from preshape.files.audio.containers import Container
from preshape.files.audio.stream import BLOCK_VALUES, TAG_NAMES, AudioFormat, AudioStream

_DEMUXERS = {"ADTS": "aac", "NIST": "nistsphere"}
"""Where FFmpeg's name is not the container's in small letters."""
SAMPLE_FORMATS = {"s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
TAG_KEYS = {name: "track" if name == "tracknumber" else name for name in TAG_NAMES}
# Before version 19, which dropped the argument, PyAV refuses a file whose tags are not UTF-8.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_Frames = Iterator[tuple[av.AudioFrame, int]]
"""Each with the number of samples to cut from its end, should it be the last."""


def open_container(file: BinaryIO, container: Container) -> av.container.InputContainer:
    # Always named: left to guess, FFmpeg would also follow playlists to other files and to URLs.
    demuxer = _DEMUXERS.get(container.name, container.name.lower())
    file.seek(0)
    source: av.container.InputContainer = av.open(file, "r", format=demuxer, **_LENIENT_TAGS)
    return source


def tags_of(source: av.container.InputContainer, track: av.AudioStream) -> dict[str, str]:
    """Keys in lower case. Bytes that are not UTF-8, which no writer takes, become U+FFFD."""
    return {
        key.lower(): value.encode(errors="surrogateescape").decode(errors="replace")
        for key, value in (source.metadata | track.metadata).items()
    }


@contextlib.contextmanager
def decode(file: BinaryIO, container: Container, warn: Warn) -> Iterator[AudioStream]:
    declared_frames = mp3.declared_frames(file, container.start) if container.name == "MP3" else 0
    try:
        source = open_container(file, container)
    except (av.FFmpegError, OSError) as error:
        raise FileError(f"cannot be read as {container.name} audio: {error.strerror}") from error
    with source:
        if not source.streams.audio:
            raise FileError("holds no audio")
        if len(source.streams.audio) > 1:
            warn("holds several audio tracks; only the first was read")
        track = source.streams.audio[0]
        codec = track.codec_context
        if not (codec and codec.format and codec.sample_rate and codec.format.packed.name in SAMPLE_FORMATS):
            raise FileError(f"cannot be read as {container.name} audio: no decodable samples were found")
        dtype = np.dtype(SAMPLE_FORMATS[codec.format.packed.name])
        channels = codec.layout.nb_channels
        length = round((track.duration or 0) * (track.time_base or 0) * codec.sample_rate)
        metadata = tags_of(source, track)
        tags = {name: metadata[key] for name, key in TAG_KEYS.items() if metadata.get(key)}
        encoding = codec.codec.canonical_name.upper()
        if encoding in ("ALAC", "FLAC"):
            encoding += "_16" if dtype == np.int16 else "_24"
        packets = source.demux(track)
        if encoding in ("MP2", "MP3"):
            frames = _mp3_frames(packets, codec, declared_frames, warn)
        else:
            codec.options = {"err_detect": "crccheck+explode"}
            timed = container.name == "MP4" and track.time_base == Fraction(1, codec.sample_rate)
            frames = _frames(packets, codec, timed)
        blocks = _blocks(frames, codec.sample_rate, channels)
        audio_format = AudioFormat(container.name, encoding, codec.sample_rate, tags)
        yield AudioStream(audio_format, channels, dtype, length, False, blocks)


def _frames(packets: Iterator[Any], codec: Any, timed: bool) -> _Frames:
    """`timed` says that a packet's duration counts its samples, less the encoder's filler."""
    for packet in packets:
        for frame in codec.decode(packet):
            yield frame, max(frame.samples - packet.duration, 0) if timed and packet.duration else 0


def _mp3_frames(packets: Iterator[Any], codec: Any, declared: int, warn: Warn) -> _Frames:
    """MP3 has no container, so tags and other stray bytes reach the decoder among the frames."""
    count, last, refusal, skipped = 0, b"", None, False
    for packet in packets:
        data = mp3.without_tags(bytes(packet))
        if packet.size and not data:
            continue
        try:
            frames = codec.decode(packet if len(data) == packet.size else av.Packet(data))
        except av.InvalidDataError as error:
            skipped |= not (refusal or data.startswith(mp3.CLOSING_TAGS))
            refusal = error
            continue
        if frames:
            if refusal and count:  # among the frames, skipping would shift all that follows in time
                raise refusal
            count, last, refusal = count + 1, data, None
            yield from ((frame, 0) for frame in frames)
    if count < declared - 1:  # encoders differ on whether the summary counts as a frame
        raise FileError(f"is cut short or damaged: it has {count:,} of {declared:,} MP3 frames")
    if refusal and not count:
        raise refusal
    if skipped:
        warn("begins or ends with bytes that cannot be decoded, which were skipped")
    if mp3.is_partial_frame(last, codec.sample_rate):
        warn("ends in the middle of an MP3 frame, so it may be cut short; all that is there was read")


def _blocks(frames: _Frames, rate: int, channels: int) -> Iterator[NDArray[Any]]:
    queue, count, last_filler = av.AudioFifo(), 0, 0
    try:
        for frame, filler in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                raise FileError("changes its sample rate or channel count midway; split it there")
            if queue.samples * channels >= BLOCK_VALUES:
                yield _to_array(queue.read(), channels)
            frame.pts, last_filler = None, filler
            queue.write(frame)
            count += frame.samples
    except av.FFmpegError as error:
        raise FileError(f"is damaged {count / rate:.2f} s in: {error.strerror}") from error
    if queue.samples:
        yield _to_array(queue.read(queue.samples - last_filler), channels)


def _to_array(frame: Any, channels: int) -> NDArray[Any]:
    samples: NDArray[Any] = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(-1, channels)
