"""Decoding with FFmpeg, through PyAV: video containers, and the codecs that libsndfile lacks."""

import contextlib
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, UnsuitableFileError, Warn
from preshape.io.audio import mp3
from preshape.io.audio.containers import Container
from preshape.io.audio.encodings import ENCODING_OF_DTYPE
from preshape.io.audio.ffmpeg_frames import Frames, checked_frames, contiguous_packets, mpeg_frames
from preshape.io.audio.ffmpeg_log import ErrorLog
from preshape.io.audio.stream import BLOCK_VALUES, TAG_NAMES, AudioFormat, AudioStream

_DEMUXERS = {"ADTS": "aac", "NIST": "nistsphere"}
"""Where FFmpeg's name is not the container's in small letters."""
_ENCODINGS = {
    "PCM_S24LE": "PCM_24",
    "PCM_S24BE": "PCM_24",
    "PCM_U8": "PCM_U8",
    "PCM_S8": "PCM_S8",
    "PCM_MULAW": "ULAW",
    "PCM_ALAW": "ALAW",
}
"""libsndfile's names for the exact encodings that their dtype does not tell."""
_LOSSLESS = ("PCM_", "WAVPACK", "WMALOSSLESS", "TRUEHD", "TTA")
_LONGEST_READ = 1 << 20
_SLACK_SECONDS = 0.25
"""How far a header's duration may pass the samples, as it can count the encoder's delay and filler."""
SAMPLE_FORMATS = {"u8": "int16", "s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
TAG_KEYS = {name: "track" if name == "tracknumber" else name for name in TAG_NAMES}
# Before version 19, which dropped the argument, PyAV refuses a file whose tags are not UTF-8.
LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class _Seekable:
    """A damaged file sends FFmpeg to offsets that cannot be. PyAV would print the exception."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell

    def read(self, size: int) -> bytes:
        """Python would allocate all that a damaged length asks for."""
        return self._file.read(min(size, _LONGEST_READ))

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


def open_container(file: BinaryIO, container: Container) -> av.container.InputContainer:
    # Always named: left to guess, FFmpeg would also follow playlists to other files and to URLs.
    file.seek(0)
    source: av.container.InputContainer = av.open(
        _Seekable(file), "r", format=_demuxer_of(container), **LENIENT_TAGS
    )
    return source


def _demuxer_of(container: Container) -> str:
    return _DEMUXERS.get(container.name, container.name.lower())


def tags_of(source: av.container.InputContainer, track: av.AudioStream) -> dict[str, str]:
    """Keys in lower case. Bytes that are not UTF-8, which no writer takes, become U+FFFD."""
    return {
        key.lower(): value.encode(errors="surrogateescape").decode(errors="replace")
        for key, value in (source.metadata | track.metadata).items()
    }


@contextlib.contextmanager
def decode(file: BinaryIO, container: Container, warn: Warn) -> Iterator[AudioStream]:
    declared_frames = mp3.declared_frames(file, container.start) if container.name == "MP3" else 0
    unreadable = f"cannot be read as {container.name} audio"
    log = ErrorLog()
    try:
        with log.capturing():
            source = open_container(file, container)
    except (av.FFmpegError, OSError) as error:
        raise FileError(f"{unreadable}: {error.strerror}") from error
    with source:
        if (track := default_track(source)) is None:
            raise UnsuitableFileError(
                "is a video with no sound" if video_tracks(source) else "holds no audio"
            )
        if len(source.streams.audio) > 1:
            warn("holds several audio tracks; the default one was read")
        if not (codec := track.codec_context):
            raise FileError(f"{unreadable}: its codec is unknown")
        name = codec.codec.canonical_name.upper()
        codec.thread_count = 1  # the log is captured for this thread alone
        log.listen_to(_demuxer_of(container), {codec.name, name.lower()})
        packets = source.demux(track)
        if container.name in ("ADTS", "AC3"):
            packets = contiguous_packets(packets, file, container.start, warn)
        if name in ("MP1", "MP2", "MP3"):
            frames = mpeg_frames(packets, codec, declared_frames, warn)
        else:
            frames = checked_frames(packets, track, container.name, warn)
        # The first frame tells the truth. The header does not for Layer II in .mp3, or for HE-AAC.
        try:
            with log.capturing():
                first = list(itertools.islice(frames, 1))
        except av.FFmpegError as error:
            raise FileError(f"is damaged at its start: {error.strerror}") from error
        model: Any = first[0][0] if first else codec
        rate, channels = model.sample_rate, model.layout.nb_channels
        if not (rate and channels and model.format and model.format.packed.name in SAMPLE_FORMATS):
            raise FileError(f"{unreadable}: no decodable samples were found")
        if not first:
            warn("has an audio track without any samples, so it may be damaged")
        dtype = np.dtype(SAMPLE_FORMATS[model.format.packed.name])
        length = max(round((track.duration or 0) * (track.time_base or 0) * rate), 0)
        metadata = tags_of(source, track)
        tags = {name: metadata[key] for name, key in TAG_KEYS.items() if metadata.get(key)}
        blocks = log.watch(_blocks(itertools.chain(first, frames), model), warn)
        if container.name in ("WV", "MP4", "CAF"):  # the others' durations are estimates
            slack = 0 if container.name == "WV" else int(_SLACK_SECONDS * rate)
            blocks = _checking_length(blocks, length, slack, warn)
        audio_format = AudioFormat(container.name, _encoding_of(name, dtype), rate, tags)
        yield AudioStream(audio_format, channels, dtype, length, False, blocks)


def default_track(source: av.container.InputContainer) -> av.AudioStream | None:
    """The sound that a player would choose."""
    marked = (each for each in source.streams.audio if each.disposition & av.stream.Disposition.default)
    return next(itertools.chain(marked, source.streams.audio), None)


def video_tracks(source: av.container.InputContainer) -> list[av.VideoStream]:
    """Without cover art, which FFmpeg counts as video."""
    cover = av.stream.Disposition.attached_pic
    return [each for each in source.streams.video if not each.disposition & cover]


def _encoding_of(codec: str, dtype: np.dtype[Any]) -> str:
    if codec in ("ALAC", "FLAC"):
        return codec + ("_16" if dtype == np.int16 else "_24")
    return _ENCODINGS.get(codec) or (ENCODING_OF_DTYPE[dtype.name] if codec.startswith(_LOSSLESS) else codec)


def _blocks(frames: Frames, model: Any) -> Iterator[NDArray[Any]]:
    rate, layout, sample_format = model.sample_rate, model.layout, model.format.name
    channels, tick = layout.nb_channels, Fraction(1, rate)
    queue, count, last_filler, block = av.AudioFifo(), 0, 0, -(-BLOCK_VALUES // channels)
    try:
        for frame, filler in frames:
            if frame.sample_rate != rate or frame.layout != layout or frame.format.name != sample_format:
                if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                    raise FileError("changes its sample rate or channel count midway; split it there")
                raise FileError("changes its encoding or speaker positions midway; split it there")
            if queue.samples >= block:
                yield _to_array(queue.read(), channels)
            frame.pts, frame.time_base, last_filler = None, tick, filler
            queue.write(frame)
            count += frame.samples
    except av.FFmpegError as error:
        raise FileError(f"is damaged {count / rate:.2f} s in: {error.strerror}") from error
    if queue.samples > last_filler:
        yield _to_array(queue.read(queue.samples - last_filler), channels)


def _checking_length(
    blocks: Iterator[NDArray[Any]], declared: int, slack: int, warn: Warn
) -> Iterator[NDArray[Any]]:
    count = 0
    for block in blocks:
        count += len(block)
        yield block
    if count < declared and not slack:
        raise FileError(f"is cut short: it has {count:,} of {declared:,} samples")
    if count < declared - slack:
        warn(
            f"has {count:,} of the {declared:,} samples that its header declares; all that is there was read"
        )


def _to_array(frame: Any, channels: int) -> NDArray[Any]:
    name = frame.format.packed.name
    dtype, count = np.uint8 if name == "u8" else SAMPLE_FORMATS[name], frame.samples
    if frame.format.is_planar and channels > 1:  # a plane at a time: copying a transpose is far slower
        samples = np.stack([np.frombuffer(plane, dtype, count) for plane in frame.planes], axis=1)
    else:
        samples = np.frombuffer(frame.planes[0], dtype, count * channels).reshape(count, channels)
    return (samples.astype(np.int16) - 128) << 8 if name == "u8" else samples
