"""Decoding with FFmpeg, through PyAV: MP3, M4A, and the rarer codecs in Ogg."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.files.audio import mp3
from preshape.files.audio.containers import Container
from preshape.files.audio.stream import BLOCK_VALUES, TAG_NAMES, AudioFormat, AudioStream, Warn

# Always named: left to guess, FFmpeg would also follow playlists to other files and to URLs.
_DEMUXERS = {"MP3": "mp3", "MP4": "mp4", "ADTS": "aac", "OGG": "ogg", "WAV": "wav"}
SAMPLE_FORMATS = {"s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
TAG_KEYS = {name: "track" if name == "tracknumber" else name for name in TAG_NAMES}


@contextlib.contextmanager
def decode(file: BinaryIO, container: Container, warn: Warn) -> Iterator[AudioStream]:
    declared_frames = mp3.declared_frames(file, container.start) if container.name == "MP3" else 0
    file.seek(0)
    try:
        source = av.open(file, "r", format=_DEMUXERS[container.name], metadata_errors="replace")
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
        metadata = {key.lower(): value for key, value in (source.metadata | track.metadata).items()}
        tags = {name: metadata[key] for name, key in TAG_KEYS.items() if metadata.get(key)}
        encoding = codec.codec.canonical_name.upper()
        if encoding in ("ALAC", "FLAC"):
            encoding += "_16" if dtype == np.int16 else "_24"
        packets = source.demux(track)
        if encoding == "MP3":
            frames = _mp3_frames(packets, codec, declared_frames, warn)
        else:
            codec.options = {"err_detect": "crccheck+explode"}
            frames = (frame for packet in packets for frame in codec.decode(packet))
        blocks = _blocks(frames, codec.sample_rate, channels, length if container.name == "MP4" else 0)
        audio_format = AudioFormat(container.name, encoding, codec.sample_rate, tags)
        yield AudioStream(audio_format, channels, dtype, length, False, blocks)


def _mp3_frames(packets: Iterator[Any], codec: Any, declared: int, warn: Warn) -> Iterator[av.AudioFrame]:
    """MP3 has no container, so tags and other stray bytes reach the decoder among the frames."""
    count, last, refusal = 0, None, None
    for packet in packets:
        try:
            frames = codec.decode(packet)
        except av.InvalidDataError as error:
            try:
                frames = codec.decode(av.Packet(mp3.without_tags(bytes(packet)) or bytes(packet)))
            except av.InvalidDataError:
                refusal, last = error, packet
                continue
        if frames:
            if refusal and count:  # harmless before the first frame or after the last
                raise refusal
            count, last, refusal = count + 1, packet, None
            yield from frames
    if count < declared - 1:  # encoders differ on whether the summary counts as a frame
        raise FileError(f"is cut short or damaged: it has {count:,} of {declared:,} MP3 frames")
    if refusal and not count:
        raise refusal
    if last and mp3.is_partial_frame(bytes(last), codec.sample_rate):
        warn("ends in the middle of an MP3 frame, so it may be cut short; all that is there was read")


def _blocks(frames: Iterator[av.AudioFrame], rate: int, channels: int, length: int) -> Iterator[NDArray[Any]]:
    """A `length` that ends inside the last frame cuts off the silence with which the encoder filled it."""
    queue, count, last_size = av.AudioFifo(), 0, 0
    try:
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                raise FileError("changes its sample rate or channel count midway; split it there")
            if queue.samples * channels >= BLOCK_VALUES:
                yield _to_array(queue.read(), channels)
            frame.pts, last_size = None, frame.samples
            queue.write(frame)
            count += last_size
    except av.FFmpegError as error:
        raise FileError(f"is damaged {count / rate:.2f} s in: {error.strerror}") from error
    if queue.samples:
        filler = count - length if length and 0 < count - length < last_size else 0
        yield _to_array(queue.read(queue.samples - filler), channels)


def _to_array(frame: Any, channels: int) -> NDArray[Any]:
    samples: NDArray[Any] = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(-1, channels)
