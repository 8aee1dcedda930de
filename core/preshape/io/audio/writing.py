"""Picks the encoding that loses least in the output's container, and says what it does lose."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.errors import FileError, LimitError, UnsuitableFileError, Warn, option
from preshape.io.audio.containers import CONTAINER_OF_EXTENSION, READ_ONLY_EXTENSIONS
from preshape.io.audio.encodings import ENCODING_OF_DTYPE, ENCODINGS, dtype_of
from preshape.io.audio.extents import chunks_of
from preshape.io.audio.ogg import set_serial_number
from preshape.io.audio.samples import convert_samples, same_signal
from preshape.io.audio.sink import Sink
from preshape.io.audio.speakers import channel_order
from preshape.io.audio.stream import BLOCK_VALUES, AudioFormat
from preshape.machine import require_disk
from preshape.paths import extension_of

CLIP_EXTENSIONS = ("flac", "wav")

# What each container holds exactly, from the smallest to the widest.
_FULL_RANGE = ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_EXACT_ENCODINGS = {
    "WAV": ("ULAW", "ALAW", "PCM_U8", *_FULL_RANGE),
    "RF64": ("ULAW", "ALAW", "PCM_U8", *_FULL_RANGE),
    "AIFF": ("ULAW", "ALAW", "PCM_S8", *_FULL_RANGE),
    "AU": ("ULAW", "ALAW", "PCM_S8", *_FULL_RANGE),
    "NIST": ("ULAW", "ALAW", "PCM_S8", "PCM_16", "PCM_24", "PCM_32"),
    "FLAC": ("PCM_S8", "PCM_16", "PCM_24"),
    "W64": ("ULAW", "ALAW", "PCM_U8", *_FULL_RANGE),
    "CAF": ("ULAW", "ALAW", "PCM_S8", *_FULL_RANGE),
    "WV": ("PCM_16", "PCM_32", "FLOAT"),
    "MP4": ("ALAC_16", "ALAC_24"),
}
_LARGEST_CHUNK = (1 << 32) - (1 << 20)  # leaves room for the header and tags
_DISK_BLOCK = 4096
_PEAK_TIME = 4  # the offset of the time of writing, in the chunk that gives a float file's peaks
_LOUDEST_LOSSY = 100.0  # times full scale; the encoders fail obscurely on wilder values


def write_audio(path: str, samples: NDArray[Any], source: AudioFormat, warn: Warn) -> None:
    """Write `(time, channels)` in the format that `path` names, as much like `source` as that allows."""
    target = _choose_format(extension_of(path), source, samples.size, warn)
    require_disk(_stored_size(samples.size, target.encoding), path)
    with atomic_file(path) as file:
        _encode(file, samples, source, target, warn)


def write_clips(
    folder: str,
    extension: str,
    clips: Iterable[NDArray[Any]],
    source: AudioFormat,
    warn: Warn,
    *,
    count: int,
    values: int,
) -> None:
    """Write `count` clips of up to `values` samples each into `folder`, numbered from 000000."""
    target = _choose_format(extension, source, values, warn)
    require_disk(count * (_stored_size(values, target.encoding) // _DISK_BLOCK + 1) * _DISK_BLOCK, folder)
    for path, clip in zip(clip_paths(folder, count, extension), clips, strict=True):
        with atomic_file(path) as file:
            _encode(file, clip, source, target, warn)


def clip_paths(folder: str, count: int, extension: str) -> Iterator[str]:
    digits = max(6, len(str(count - 1)))
    return (os.path.join(folder, f"{number:0{digits}}.{extension}") for number in range(count))


def require_writable(extension: str) -> None:
    if extension in READ_ONLY_EXTENSIONS:
        raise UnsuitableFileError(f".{extension} can be read but not written; give {option('format', 'wav')}")


def _choose_format(extension: str, source: AudioFormat, values: int, warn: Warn) -> AudioFormat:
    require_writable(extension)
    if (container := CONTAINER_OF_EXTENSION.get(extension)) is None:
        raise FileError(f"the output's extension names no audio format; give {option('format')}")
    if not values and container in ("FLAC", "OGG", "MP3", "MP4", "WV"):
        raise FileError(f"has no samples, and .{extension} needs some; use {option('format', 'wav')}")
    encoding = _choose_encoding(extension, source.encoding)
    if encoding not in ENCODINGS:
        warn(
            f".{extension} is lossy, so every sample changes a little; "
            f"{option('format', 'wav')} keeps them exactly"
        )
    elif source.container == container and source.encoding not in ENCODINGS:
        warn(f"was written as {ENCODINGS[encoding].description}, as {source.encoding} would lose more")
    too_large = _stored_size(values, encoding) > _LARGEST_CHUNK
    if container == "WAV" and (too_large or source.container in ("WAVEX", "RF64")):
        container = "RF64" if too_large else source.container
    elif too_large and container in ("AIFF", "AU"):
        raise LimitError(f".{extension} holds at most 4 GB; use {option('format', 'wav')}")
    return AudioFormat(
        container, encoding, source.rate, {} if container in ("AU", "NIST", "W64") else source.tags
    )


def _choose_encoding(extension: str, source: str) -> str:
    match container := CONTAINER_OF_EXTENSION[extension]:
        case "MP3":
            return "MP3"
        case "MP4" if source not in ENCODINGS:
            return "AAC"
        case "OGG" if extension == "opus":
            return "OPUS"
        case "OGG":
            return source if source in ("OPUS", "FLAC_16", "FLAC_24") else "VORBIS"
    choices = _EXACT_ENCODINGS[container]
    if source in choices:
        return source
    needed = ENCODINGS.get(source) or ENCODINGS[ENCODING_OF_DTYPE[dtype_of(source).name]]
    alike = (each for each in choices if not each.endswith("LAW") and ENCODINGS[each].dtype == needed.dtype)
    return next((each for each in alike if ENCODINGS[each].bits >= needed.bits), choices[-1])


def _stored_size(values: int, encoding: str) -> int:
    """At most; the lossy encodings take under a byte a sample."""
    return values * (ENCODINGS[encoding].bits // 8 if encoding in ENCODINGS else 1)


def _encode(
    file: BinaryIO, samples: NDArray[Any], source: AudioFormat, target: AudioFormat, warn: Warn
) -> None:
    channels = samples.shape[1]
    order = channel_order(source, target, channels, warn)
    exact = ENCODINGS.get(target.encoding)

    def blocks() -> Iterator[NDArray[Any]]:
        size = max(1, BLOCK_VALUES // channels)
        for start in range(0, len(samples), size):
            block = samples[start : start + size, order or slice(None)]
            stored = convert_samples(block, dtype_of(target.encoding), warn, exact and exact.bits)
            if exact and not same_signal(block, stored):
                warn(f"samples were rounded to {exact.description}, the most that the output format holds")
            if not exact and not np.abs(stored).max() <= _LOUDEST_LOSSY:
                raise FileError(
                    f"holds NaN or samples far beyond full scale, which {target.encoding} cannot store"
                )
            yield stored

    if target.container in ("MP3", "MP4", "WV") or target.encoding.startswith("FLAC"):
        from preshape.io.audio.ffmpeg_encoder import encode
    else:
        from preshape.io.audio.sndfile_encoder import encode
    with Sink(file) as sink:
        encode(sink, target, channels, itertools.takewhile(lambda _: not sink.error, blocks()))
    _make_repeatable(file, target.container)


def _make_repeatable(file: BinaryIO, container: str) -> None:
    """Replace what the encoders take from the clock or at random, so that equal samples give equal bytes."""
    if container == "OGG":
        set_serial_number(file)
    elif container in ("WAV", "WAVEX", "RF64", "AIFF"):
        for name, start, _ in chunks_of(file, 0):
            if name == b"PEAK":
                file.seek(start + _PEAK_TIME)
                file.write(bytes(4))
