"""One pair of `compare`: decode both files and tally how their values differ."""

import contextlib
import filecmp
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.batch.jobs import describe_error
from preshape.comparison.heat import draw_heat
from preshape.comparison.json_values import tally_json
from preshape.comparison.values import Locate, Tally, Tolerance, is_numeric
from preshape.errors import FileError
from preshape.files.array import read_array
from preshape.files.audio import AudioStream, convert_samples, open_audio, read_audio
from preshape.files.detections import LINE_EXTENSIONS
from preshape.files.json_array import read_json_array, to_numeric
from preshape.files.json_text import parse_json_lines, read_json, read_json_text
from preshape.files.kinds import UnknownFormatError, kind_of
from preshape.files.picture import Frame, Picture, expand, picture_to_array, read_picture, turn_upright
from preshape.paths import extension_of

_ONLY_AS_STORED = "the values agree as stored, but not once turned upright by the EXIF orientation"
_ONLY_UPRIGHT = "the values agree once turned upright by the EXIF orientation, but not as stored"


@dataclass
class Comparison:
    a: str
    b: str
    tally: Tally
    mismatch: str | None = None
    """Why the values cannot be laid side by side."""
    error: tuple[str, str] | None = None
    """A file that cannot be read, and why."""
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """Each with its file."""
    full_scale: int | None = None
    """Of pictures."""
    heat_map: NDArray[np.uint8] | None = None

    @property
    def tallied(self) -> bool:
        return self.mismatch is None and self.error is None

    @property
    def equal(self) -> bool:
        return self.tallied and not self.tally.differing

    @property
    def psnr(self) -> float | None:
        """In decibels, for pictures that differ."""
        if self.full_scale and self.tallied and 0 < self.tally.rms_error < math.inf:
            return 20 * math.log10(self.full_scale / self.tally.rms_error)
        return None


def compare_files(a: str, b: str, tolerance: Tolerance, max_pixels: int, *, draw: bool = False) -> Comparison:
    """A failure is part of the result, never an exception."""
    comparer = _Comparer(Comparison(a, b, Tally(tolerance)), max_pixels, draw)
    try:
        comparer.compare()
    except _Mismatch as mismatch:
        comparer.result.mismatch = str(mismatch)
    except Exception as error:
        comparer.result.error = comparer.reading, describe_error(error, comparer.reading)
    return comparer.result


class _Mismatch(Exception):
    pass


def _require_same(what: str, a: object, b: object) -> None:
    if a != b:
        raise _Mismatch(f"{what} {a} against {b}")


class _Comparer:
    def __init__(self, result: Comparison, max_pixels: int, draw: bool) -> None:
        self.result, self._max_pixels, self._draw = result, max_pixels, draw
        self._paths = result.a, result.b
        self.reading = result.a
        """The file to blame for an exception."""
        self._turned: str | None = None
        """A picture that had to be turned differently from the other side."""

    def compare(self) -> None:
        kinds = [_kind_of(path) for path in self._each_path()]
        match kinds:
            case ["picture", "picture"]:
                self._pictures()
            case ["audio", "audio"]:
                self._audio()
            case ["JSON", "JSON" | "other"] | ["other", "JSON"]:
                a, b = (_read_json_values(path) for path in self._each_path())
                tally_json(a, b, self.result.tally)
            case ["other", "other"]:
                if not filecmp.cmp(*self._paths, shallow=False):
                    raise _Mismatch("their bytes are not the same")
            case _ if "array" in kinds and "other" not in kinds:
                self._arrays(kinds)
            case _:
                _require_same("contents:", *kinds)
        if self._turned and self.result.equal:
            self.result.warnings.append((self._turned, _ONLY_UPRIGHT))

    def _each_path(self) -> Iterator[str]:
        for path in self._paths:
            self.reading = path
            yield path

    def _warn(self, message: str) -> None:
        if (self.reading, message) not in self.result.warnings:
            self.result.warnings.append((self.reading, message))

    def _read_picture(self, path: str) -> Picture:
        return read_picture(path, orient=False, max_pixels=self._max_pixels, warn=self._warn)

    def _pictures(self) -> None:
        a, b = map(self._read_picture, self._each_path())
        _require_same("frames:", len(a.frames), len(b.frames))
        left, right = ([frame.metadata.orientation for frame in each.frames] for each in (a, b))
        if left != right:
            with contextlib.suppress(_Mismatch):
                self._frames(a, b)
                if self.result.equal:
                    self._warn(_ONLY_AS_STORED)
                    return
            self._turned = self.result.b if set(left) == {1} else self.result.a
        self._frames(turn_upright(a), turn_upright(b))

    def _frames(self, a: Picture, b: Picture) -> None:
        """Two palette pictures must agree in their indices, which a mask is, and then in their colours."""
        pairs = list(zip(a.frames, b.frames, strict=True))
        as_stored = all(left.pixels.ndim == right.pixels.ndim for left, right in pairs)
        if as_stored:
            self._tally_frames(pairs)
        has_colors = any(
            {left.mode, right.mode} == {"palette"} or left.key != right.key for left, right in pairs
        )
        if not as_stored or (self.result.equal and has_colors):
            self._tally_frames([(expand(left), expand(right)) for left, right in pairs])

    def _tally_frames(self, pairs: list[tuple[Frame, Frame]]) -> None:
        tally = self.result.tally = Tally(self.result.tally.tolerance)
        self.result.full_scale = max(frame.full_scale for frame in pairs[0])
        worst = pairs[0]
        for number, (left, right) in enumerate(pairs):
            _require_same("shape", left.pixels.shape, right.pixels.shape)
            if "cmyk" in (left.mode, right.mode):
                _require_same("colours:", left.mode, right.mode)
            before = tally.worst
            tally.add_arrays(left.pixels, right.pixels, _pixel_locator(number if len(pairs) > 1 else None))
            if tally.worst is not before:
                worst = left, right
        self._draw_heat(worst[0].pixels, worst[1].pixels)

    def _arrays(self, kinds: list[str]) -> None:
        """At least one is an array, and it decides how the other is seen."""
        self.reading = self._paths[kinds.index("array")]
        model = read_array(self.reading)
        a, b = (
            self._as_array(path, kind, model) for path, kind in zip(self._each_path(), kinds, strict=True)
        )
        _require_same("shape", a.shape, b.shape)
        if not (is_numeric(a) and is_numeric(b)) and (a.dtype.kind, a.dtype.names) != (
            b.dtype.kind,
            b.dtype.names,
        ):
            _require_same("dtype", a.dtype, b.dtype)
        self.result.tally.add_arrays(a, b)
        self._draw_heat(a, b)

    def _as_array(self, path: str, kind: str, model: NDArray[Any]) -> NDArray[Any]:
        if kind == "JSON":
            return to_numeric(read_json_array(path))
        if kind == "audio":
            samples, _ = read_audio(path, self._warn)
            samples = samples if model.dtype.kind == "i" else convert_samples(samples, np.float64, self._warn)
            return samples[:, 0] if model.ndim == 1 and samples.shape[1] == 1 else samples
        if kind == "array":
            return read_array(path)
        picture = self._read_picture(path)
        self.result.full_scale = picture.frames[0].full_scale
        upright = turn_upright(picture)
        if upright is not picture:
            if np.array_equal(picture_to_array(picture), model):
                self._warn(_ONLY_AS_STORED)
                return model
            self._turned = path
        if (array := picture_to_array(upright)).ndim == model.ndim:
            return array
        return picture_to_array(Picture(tuple(map(expand, upright.frames))))

    def _audio(self) -> None:
        with contextlib.ExitStack() as stack:
            a, b = (stack.enter_context(open_audio(path, self._warn)) for path in self._each_path())
            _require_same("sample rate", a.format.rate, b.format.rate)
            _require_same("channels:", a.channels, b.channels)
            lengths = [0, 0]
            readers = [self._blocks(stream, side, lengths) for side, stream in enumerate((a, b))]
            left: NDArray[Any] | None = np.empty(0)
            right, done = left, 0
            while left is not None and right is not None:
                if count := min(len(left), len(right)):
                    locate = functools.partial(_locate_sample, done, a.format.rate)
                    self.result.tally.add_arrays(left[:count], right[:count], locate)
                    done += count
                left, right = (
                    rest[count:] if len(rest) > count else next(reader, None)
                    for rest, reader in zip((left, right), readers, strict=True)
                )
            for reader in readers:
                for _ in reader:
                    pass
        _require_same("samples:", *lengths)

    def _blocks(self, stream: AudioStream, side: int, lengths: list[int]) -> Iterator[NDArray[Any]]:
        """With full scale 1.0, so that the same signal is equal in any sample format."""
        self.reading = self._paths[side]
        for block in stream.blocks:
            lengths[side] += len(block)
            yield convert_samples(block, np.float64, self._warn)
            self.reading = self._paths[side]

    def _draw_heat(self, a: NDArray[Any], b: NDArray[Any]) -> None:
        if self._draw:
            try:
                self.result.heat_map = draw_heat(self.result.tally.errors_beyond(a, b), a)
            except FileError as error:
                self._warn(str(error))


def _kind_of(path: str) -> str:
    try:
        kind = kind_of(path)
    except UnknownFormatError:
        return "other"
    return "other" if kind == "archive" else kind


def _read_json_values(path: str) -> Any:
    return (
        parse_json_lines(read_json_text(path)) if extension_of(path) in LINE_EXTENSIONS else read_json(path)
    )


def _pixel_locator(frame: int | None) -> Locate:
    def locate(index: tuple[int, ...]) -> str:
        names = {"frame": frame, "x": index[1], "y": index[0], "channel": index[2] if index[2:] else None}
        return ", ".join(f"{name} {value}" for name, value in names.items() if value is not None)

    return locate


def _locate_sample(start: int, rate: int, index: tuple[int, ...]) -> str:
    return f"sample {start + index[0]} ({(start + index[0]) / rate:.3f} s), channel {index[1]}"
