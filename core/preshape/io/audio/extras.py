"""What a file holds besides its samples, so that what an output lacks of it can be told."""

import contextlib
import functools
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from preshape.errors import Warn
from preshape.io.audio.containers import VIDEO_CONTAINERS, Container, find_container
from preshape.io.audio.extents import chunks_of
from preshape.io.sources import Source, open_source, read_at, size_of

_Extra = tuple[str, object]
"""What to call it, and the value that an output must have too."""

_PLAIN_CHUNK = re.compile(rb"(?i)fmt |data|fact|ds64|comm|ssnd|fver|peak|junk|pad |fllr")
_TAG_CHUNK = re.compile(rb"(?i)list|id3 |name|auth|anno|\(c\) |chan")
_CHUNK_NOUNS = {
    b"cue ": "cue points",
    b"MARK": "cue points",
    b"smpl": "loop points",
    b"bext": "broadcast (bext) data",
}
_WAV_WITH_SPEAKERS = b"\xfe\xff"
_TECHNICAL_TAG = re.compile(
    r"(?i)encoder|software|.*_brands?|minor_version|handler_name|vendor_id|language|creation_time|itunsmpb"
    r"|duration|_statistics_.*|bps|number_of_.*|wm/encodingsettings|wmfsdk.*|isvbr"
)


def warn_of_dropped_extras(source: str, output: str, warn: Warn) -> None:
    if extras := _extras_of(source):
        kept = {value for _, value in _extras_of(output)}
        if lost := sorted({noun for noun, value in extras if value not in kept}):
            warn(f"the output lacks the input's {', '.join(lost)}")


def video_checksum(path: str) -> int | None:
    """Of the encoded video beside the sound; None where there is none."""
    with open(path, "rb") as file:
        container = find_container(file)
        if container is None or container.name not in VIDEO_CONTAINERS:
            return None
        from preshape.io.audio.ffmpeg_decoder import open_container, video_tracks

        with open_container(file, container) as source:
            if not (videos := video_tracks(source)):
                return None
            return functools.reduce(
                lambda crc, packet: zlib.crc32(bytes(packet), crc), source.demux(videos), 0
            )


def describe_video(source: Source) -> str | None:
    """What to call a file that holds a video; None for any other, or one that cannot be opened."""
    with open_source(source) as file:
        container = find_container(file)
        if container is None or container.name not in VIDEO_CONTAINERS:
            return None
        import av

        from preshape.io.audio.ffmpeg_decoder import open_container, video_tracks

        with contextlib.suppress(av.FFmpegError, OSError), open_container(file, container) as opened:
            if video_tracks(opened):
                return "a video" if opened.streams.audio else "a video with no sound"
    return None


def _extras_of(path: str) -> set[_Extra]:
    with open(path, "rb") as file:
        container = find_container(file)
        assert container is not None
        if container.name not in ("WAV", "AIFF"):
            return set(_seen_by_ffmpeg(file, container))
        extras: set[_Extra] = set()
        size, needs_ffmpeg = size_of(file), container.start > 0
        for name, start, length in chunks_of(file, container.start):
            if start + length > size or not re.fullmatch(rb"[ -~]{4}", name):
                break  # samples, under a header with no true length
            if _TAG_CHUNK.match(name) or (name == b"fmt " and read_at(file, start, 2) == _WAV_WITH_SPEAKERS):
                needs_ffmpeg = True
            elif not _PLAIN_CHUNK.match(name):
                extras.add((_CHUNK_NOUNS.get(name, "application-specific chunks"), name))
        return extras.union(_seen_by_ffmpeg(file, container) if needs_ffmpeg else ())


def _seen_by_ffmpeg(file: BinaryIO, container: Container) -> Iterator[_Extra]:
    import av

    from preshape.io.audio.ffmpeg_decoder import default_track, open_container, tags_of

    # libsndfile reads a few files that FFmpeg refuses.
    with contextlib.suppress(av.FFmpegError, OSError), open_container(file, container) as source:
        for video in source.streams.video:
            is_cover = video.disposition & av.stream.Disposition.attached_pic
            yield "cover art" if is_cover else "video", video.index
        if chapters := source.chapters():
            yield "cue points" if container.name in ("WAV", "AIFF", "FLAC") else "chapters", (len(chapters),)
        if (track := default_track(source)) is not None:
            for key, value in tags_of(source, track).items():
                if value and not _TECHNICAL_TAG.fullmatch(key):
                    yield f"{key} tag" if re.fullmatch(r"[\w -]{1,30}", key) else "other tags", value
            layout = track.codec_context and track.codec_context.layout
            if layout and not re.fullmatch(r"mono|stereo|\d+ channels", layout.name):
                yield "speaker positions", (layout.name.removesuffix("(side)"),)
