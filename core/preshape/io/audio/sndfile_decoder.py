"""Decoding with libsndfile: uncompressed audio, FLAC, Vorbis and Opus."""

import contextlib
import io
import os
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.audio.containers import ID3V1_SIZE
from preshape.io.audio.encodings import ENCODINGS, dtype_of
from preshape.io.audio.extents import UNDERSTATED_LENGTH
from preshape.io.audio.stream import BLOCK_VALUES, TAG_NAMES, AudioFormat, AudioStream
from preshape.io.damage import Damage
from preshape.io.sources import read_at, size_of

_FLAC_DEPTH = slice(20, 22)
_FLAC_LENGTH = slice(21, 26)
_FLAC_LENGTH_MASK = (1 << 36) - 1


class _SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read, which is slow, and fails in a FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


class _ByteRange(io.RawIOBase):
    """Part of a file as a file of its own, with `head` in place of its first bytes."""

    def __init__(self, file: BinaryIO, start: int, stop: int | None = None, head: bytes = b"") -> None:
        self._file, self._start, self._head, self._position = file, start, head, 0
        self._size = (size_of(file) if stop is None else stop) - start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._position)
        if size <= 0:
            return 0
        data = read_at(self._file, self._start + self._position, size)
        head = self._head[self._position : self._position + len(data)]
        buffer[: len(data)] = head + data[len(head) :]
        self._position += len(data)
        return len(data)


@contextlib.contextmanager
def decode_uncompressed(file: BinaryIO, start: int, samples_from: int | None) -> Iterator[AudioStream]:
    """With `samples_from`, the header's length is set aside, and all from that offset on is samples."""
    with _open(_ByteRange(file, start)) as sound:
        if samples_from is None or sound.subtype not in ENCODINGS:
            if samples_from is not None and not sound.frames:
                raise FileError(f"has no length in its header, which {sound.subtype} audio needs")
            yield _describe(sound, sound.frames, True, _declared_blocks(sound))
            return
        with _open(
            _ByteRange(file, samples_from),
            format="RAW",
            subtype=sound.subtype,
            samplerate=sound.samplerate,
            channels=sound.channels,
            endian="BIG" if sound.endian == "BIG" else "LITTLE",
        ) as raw:
            yield _describe(sound, raw.frames, True, _declared_blocks(raw))


@contextlib.contextmanager
def decode_flac(file: BinaryIO, start: int, warn: Warn) -> Iterator[AudioStream]:
    # libsndfile stops at the declared length even if that is wrong, so it is shown a header without one.
    head = read_at(file, start, _FLAC_LENGTH.stop)
    field = int.from_bytes(head[_FLAC_LENGTH])
    declared = field & _FLAC_LENGTH_MASK
    head = head[: _FLAC_LENGTH.start] + (field - declared).to_bytes(5)

    def blocks() -> Iterator[NDArray[Any]]:
        count = yield from _blocks(sound, declared)
        if count < declared:
            raise FileError(f"is cut short: it has {count:,} of {declared:,} samples")
        if declared:
            try:
                extra = sound.read(1, dtype_of(sound.subtype).name, always_2d=True)
            except soundfile.LibsndfileError:
                return  # only a tag or padding follows the declared samples
            if len(extra):
                warn(UNDERSTATED_LENGTH)
                yield extra
        yield from _blocks(sound, sound.frames)

    tag_start = max(size_of(file) - ID3V1_SIZE, 0)
    stop = tag_start if read_at(file, tag_start, 3) == b"TAG" else None
    with _open(_ByteRange(file, start, stop, head)) as sound:
        bits = (int.from_bytes(head[_FLAC_DEPTH]) >> 4 & 31) + 1
        digest = read_at(file, start + _FLAC_LENGTH.stop, 16)
        yield _describe(sound, declared, False, _checking_md5(blocks(), digest, bits, warn))


def _checking_md5(
    blocks: Iterator[NDArray[Any]], digest: bytes, bits: int, warn: Warn
) -> Iterator[NDArray[Any]]:
    """FLAC's checksum of all its samples, which libsndfile ignores. Zeros stand for none."""
    if not any(digest):
        yield from blocks
        return
    import hashlib

    md5 = hashlib.md5(usedforsecurity=False)
    for block in blocks:
        stored = block
        if spare := 8 * block.itemsize - bits:
            stored = (block >> spare).reshape(-1, 1).view(np.uint8)[:, : -(-bits // 8)]
        md5.update(stored.tobytes())
        yield block
    if md5.digest() != digest:
        warn(Damage("its samples fail their MD5 checksum, so some are wrong or missing"))


@contextlib.contextmanager
def decode_ogg(file: BinaryIO, links: list[tuple[int, int]]) -> Iterator[AudioStream]:
    def blocks() -> Iterator[NDArray[Any]]:
        yield from _blocks(first, first.frames)
        for link in links[1:]:
            with _open(_ByteRange(file, *link)) as sound:
                if (sound.samplerate, sound.channels) != (first.samplerate, first.channels):
                    raise FileError("changes its sample rate or channel count midway; split it there")
                yield from _blocks(sound, sound.frames)

    with _open(_ByteRange(file, *links[0])) as first:
        yield _describe(first, first.frames if first.frames < 1 << 62 else 0, False, blocks())


def _describe_failure(error: Any) -> str:
    return str(error.error_string).removeprefix("Error : ").rstrip(".")


def _open(source: _ByteRange, **raw_format: object) -> _SequentialFile:
    try:
        return _SequentialFile(source, **raw_format)
    except soundfile.LibsndfileError as error:
        raise FileError(f"cannot be read as audio: {_describe_failure(error)}") from error


def _describe(
    sound: _SequentialFile, length: int, exact: bool, blocks: Iterator[NDArray[Any]]
) -> AudioStream:
    tags = {name: value for name in TAG_NAMES if (value := getattr(sound, name))}
    audio_format = AudioFormat(sound.format, sound.subtype, sound.samplerate, tags)
    return AudioStream(audio_format, sound.channels, dtype_of(sound.subtype), length, exact, blocks)


def _declared_blocks(sound: _SequentialFile) -> Iterator[NDArray[Any]]:
    if (count := (yield from _blocks(sound, sound.frames))) < sound.frames:
        raise FileError(f"is cut short: it has {count:,} of {sound.frames:,} samples")


def _blocks(sound: _SequentialFile, limit: int) -> Generator[NDArray[Any], None, int]:
    """Up to `limit` samples; returns how many there were."""
    count, dtype, size = 0, dtype_of(sound.subtype).name, max(1, BLOCK_VALUES // sound.channels)
    try:
        while len(block := sound.read(min(size, limit - count), dtype, always_2d=True)):
            count += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise FileError(f"is cut short or damaged: {_describe_failure(error)}") from error
    return count
