"""`pad`: arrays, JSON lists, a picture or audio."""

import functools
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import written_at
from preshape.backends import costs
from preshape.errors import ArgumentError, FileError, option
from preshape.files.arguments import (
    add_sidecars,
    checked_metadata,
    checked_number,
    checked_quality,
    refuse_without_pictures,
)
from preshape.files.datasets import DatasetOptions, picture_run
from preshape.files.widths import Pairs, Widths
from preshape.io import picture
from preshape.io.array import Blocks, Readable, StoredArray, map_arrays, open_arrays, write_array
from preshape.io.array.stored import in_c_order
from preshape.io.audio.containers import AUDIO_EXTENSIONS, READ_ONLY_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.extras import warn_of_dropped_extras
from preshape.io.audio.reading import open_audio
from preshape.io.audio.writing import require_writable, write_audio
from preshape.io.content import write
from preshape.io.json_array import (
    encode_json_array,
    natural_dtype,
    read_json_array,
    require_json_memory,
    to_numeric,
)
from preshape.io.kinds import KIND_OF_EXTENSION, NOUNS, Kind, is_tiff, kind_of
from preshape.machine import require_memory
from preshape.ops.arguments import choice, element, optional_count, optional_switch, switch
from preshape.ops.pad import pad as pad_array
from preshape.ops.pad import pad_in_blocks, padded_shape
from preshape.paths import STANDARD_OUTPUT, extension_of
from preshape.run import Formats, Operation, Report, Task, command
from preshape.run.options import Destination, Inputs, refuse_unused
from preshape.transform import Transform

FORMATS = Formats(
    reads={"npy", "npz", "json", *picture.READ_EXTENSIONS, *AUDIO_EXTENSIONS},
    writes={"npy", "npz", "json", *picture.WRITE_EXTENSIONS, *AUDIO_EXTENSIONS - READ_ONLY_EXTENSIONS},
    prints=True,
    secondary={"npz", *SECONDARY_EXTENSIONS, *picture.SUBSTITUTE_EXTENSIONS},
    substitutes=picture.SUBSTITUTE_EXTENSIONS,
)
_SOURCES: tuple[Kind, ...] = ("JSON", "array", "archive", "picture", "audio")
_SOURCES_OF: dict[Kind, tuple[Kind, ...]] = {"picture": ("array", "archive", "picture"), "audio": ("audio",)}
"""The outputs that not every input can become."""


@command
def pad(
    inputs: Inputs,
    output: Destination = None,
    paddings: int | str | Sequence[Sequence[int | str]] | None = None,
    *,
    multiple_of: int | str | None = None,
    axes: int | Sequence[int] | None = None,
    mode: str = "reflect",
    pad_value: float | None = None,
    repeat: bool = False,
    as_array: bool = False,
    orient: bool | None = None,
    quality: int | None = None,
    metadata: str = "safe",
    max_pixels: int | None = None,
    accept_damaged: bool = False,
    **options: Unpack[DatasetOptions],
) -> Report:
    """Pad arrays, JSON lists, pictures or audio.

    inputs, output, options: see `preshape.files`.
    paddings: a (before, after) for each axis, or one width for all. Audio takes durations too: "0.5s".
    multiple_of: instead, pad the ends until each length is a multiple of this.
    axes: those that the widths are for.
    mode, repeat: as for `preshape.pad`.
    pad_value: for `mode="constant"`, in the stored units. The default is a picture's no-data value, or 0.
    as_array: take a TIFF as the array that tifffile gives, with all its axes.
    orient: with False, a picture is not turned upright by its EXIF tag.
    quality, metadata, max_pixels, accept_damaged: as for `resize`.

    Returns a `Report`.
    """
    widths = Widths.parse(paddings, multiple_of, axes)
    is_constant = choice(mode, "mode", ("reflect", "symmetric", "constant")) == "constant"
    refuse_unused(
        option("pad_value"),
        pad_value is not None and not is_constant,
        f"without {option('mode', 'constant')}",
    )
    refuse_unused(option("repeat"), repeat and is_constant, f"with {option('mode', 'constant')}")
    run = picture_run(inputs, output, FORMATS, options, metadata, max_pixels, accept_damaged)
    operation = Padding(
        widths,
        mode,
        checked_number(pad_value, "pad_value"),
        switch(repeat, "repeat"),
        switch(as_array, "as_array"),
        optional_switch(orient, "orient"),
        checked_quality(quality, run.extension),
        optional_count(max_pixels, "max_pixels") or picture.DEFAULT_MAX_PIXELS,
        checked_metadata(metadata),
        switch(accept_damaged, "accept_damaged"),
    )

    # What, going by their names, suits none of the files.
    jobs = run.find_jobs()
    if not (kinds := {_kind_of_name(job.input) for job in jobs}) & {"picture", None}:
        refuse_without_pictures(orient, max_pixels)
    if quality is not None:
        targets = {_kind_of_output(job.output) for job in jobs}
        refuse_unused(option("quality"), not targets & {"picture", None}, "without a picture to write")
    if (durations := widths.durations) and not kinds & {"audio", None}:
        raise ArgumentError(f"{durations[0]} is a duration, and only audio has a sample rate")
    reasons = ((kind := _kind_of_name(job.input)) and _refusal(kind, job.output) for job in jobs)
    if (reason := next(reasons)) and all(reasons):
        raise ArgumentError(reason)
    add_sidecars(run)
    return run.execute(operation)


def _kind_of_name(path: str) -> Kind | None:
    return KIND_OF_EXTENSION[extension] if (extension := extension_of(path)) in FORMATS.reads else None


def _kind_of_output(path: str) -> Kind | None:
    return "JSON" if path == STANDARD_OUTPUT else _kind_of_name(path)


def _refusal(source: Kind, output: str) -> str | None:
    """Why such an input cannot become this output, if it cannot."""
    if output == STANDARD_OUTPUT and source != "JSON":
        return (
            f"{NOUNS[source]} needs {option('output')} to name a file, "
            f"or {option('format')} for standard output"
        )
    if source not in _SOURCES_OF.get(_kind_of_output(output) or source, _SOURCES):
        return f"{NOUNS[source]} cannot be written as .{extension_of(output)}; .npy holds any result"
    return None


@dataclass(frozen=True)
class Padding(Operation):
    command = "pad"
    widths: Widths
    mode: str = "reflect"
    pad_value: float | None = None
    """None is 0, or the no-data value of a picture that has one."""
    repeat: bool = False
    as_array: bool = False
    orient: bool | None = None
    quality: int | None = None
    max_pixels: int = field(default=picture.DEFAULT_MAX_PIXELS, compare=False)
    metadata: picture.MetadataPolicy = "safe"
    accept_damaged: bool = field(default=False, compare=False)

    def __call__(self, task: Task) -> None:
        source = kind_of(task.input, _SOURCES)
        if reason := _refusal(source, task.output):
            raise ArgumentError(reason)
        target = _kind_of_output(task.output) or source
        match source:
            case "audio":
                self._pad_audio(task, target)
            case "picture" if not (self.as_array and is_tiff(task.input)):
                self._pad_picture(task, target)
            case _:
                {"JSON": self._pad_json, "picture": self._pad_tiff}.get(source, self._pad_arrays)(
                    task, target
                )
                task.describe()

    def _pad_arrays(self, task: Task, target: Kind) -> None:
        if target in ("array", "archive"):
            with ExitStack() as scratch:
                change = functools.partial(self._pad_any_size, task=task, scratch=scratch)
                rank = self.widths.least_rank
                task.wrote(
                    *map_arrays(
                        task.input, task.output, lambda array, _: change(array), task.warn, least_rank=rank
                    )
                )
            return
        with open_arrays(task.input, task.warn) as members:
            if len(members) > 1:
                raise FileError(f"holds {len(members)} arrays, and only .npz holds more than one")
            array = np.asarray(members[0].read())
        self._write(task, target, self._pad(array, self.widths.for_array(array.shape), task))

    def _pad_any_size(self, array: Readable, task: Task, scratch: ExitStack) -> NDArray[Any] | Blocks:
        pairs = self.widths.for_array(array.shape)
        if not isinstance(array, StoredArray):
            return self._pad(array, pairs, task)
        array = scratch.enter_context(in_c_order(array, task.output))
        device = task.select_device()  # most blocks are only copied
        blocks = pad_in_blocks(
            array, pairs, mode=self.mode, pad_value=self._fill(), repeat=self.repeat, device=device
        )
        return Blocks(padded_shape(array.shape, pairs), array.dtype, blocks)

    def _pad_tiff(self, task: Task, target: Kind) -> None:
        from preshape.io.array.tiff import read_tiff

        source = read_tiff(task.input, self.max_pixels, task.warn, self.accept_damaged)
        pairs = self.widths.for_array(source.array.shape)
        padded = self._pad(source.array, pairs, task, source.no_data)
        if task.sidecars:
            task.warn(f"the files beside it, such as a world file, are not read with {option('as_array')}")
        if self.metadata == "none":
            source = source.without_metadata()
        self._write(task, target, padded, source._replace(corner=tuple(before for before, _ in pairs)))

    def _pad_json(self, task: Task, target: Kind) -> None:
        values = read_json_array(task.input)
        pairs = self.widths.for_array(values.shape)
        fill = self._fill()
        if self.mode == "constant" and natural_dtype(values) == np.bool_:
            fill = bool(element(fill, "pad_value", np.dtype(bool)))
        if target != "JSON":
            numbers = to_numeric(values)
            if numbers.dtype.kind in "iu" and isinstance(fill, float) and not fill.is_integer():
                numbers = to_numeric(np.append(values, fill))[:-1].reshape(values.shape)
            padded = self._pad(numbers, pairs, task)
        else:  # padding the positions leaves each value as it was written, whatever its size or type
            require_json_memory(padded_shape(values.shape, pairs))
            positions = replace(self, pad_value=-1)._pad(
                np.arange(values.size).reshape(values.shape), pairs, task
            )
            padded = np.append(values, np.array(fill, object)).take(positions)
        self._write(task, target, padded)

    def _pad_audio(self, task: Task, target: Kind) -> None:
        require_writable(extension_of(task.output))
        with open_audio(task.input, task.warn, self.accept_damaged) as stream:
            source = replace(stream.format, tags={}) if self.metadata == "none" else stream.format
            (claim,) = padded_shape([stream.length], self.widths.for_audio(stream.length, source.rate))
            require_memory(claim * stream.channels * stream.dtype.itemsize, "the padded audio")
            samples = stream.read_all()
        padded = self._pad(samples, [*self.widths.for_audio(len(samples), source.rate), (0, 0)], task)
        signal = padded[:, 0] if padded.shape[1] == 1 else padded.T  # time last, as `frame` has it
        if target == "audio":
            write_audio(task.output, padded, source, task.warn)
            if self.metadata != "none":
                warn_of_dropped_extras(task.input, written_at(task.output), task.warn)
            task.wrote(signal.shape, signal.dtype)
        else:
            self._write(task, target, signal)
        task.describe(start=0.0, end=len(samples) / source.rate, sample_rate=source.rate)

    def _pad_picture(self, task: Task, target: Kind) -> None:
        source = picture.read_picture(
            task.input,
            orient=self.orient is not False,
            max_pixels=self.max_pixels,
            accept_damaged=self.accept_damaged,
            sidecars=task.sidecars,
            warn=task.warn,
        )
        if source.turned and self.orient is None:
            task.warn(picture.TURNED)
        plans = [(frame, self.widths.for_picture(frame.size)) for frame in source.frames]
        pixels = sum(math.prod(padded_shape(frame.size, pairs)) for frame, pairs in plans)
        picture.require_pixels(pixels, self.max_pixels)
        require_memory(pixels * source.frames[0].pixels[0, 0].nbytes, "the padded picture")
        padded = replace(source, frames=tuple(self._pad_frame(*plan, task) for plan in plans))
        if target == "picture":
            picture.require_labels_kept(task.output, source, task.input, self.quality)
            task.wrote(
                *write(task.output, padded, quality=self.quality, metadata=self.metadata, warn=task.warn)
            )
        else:
            self._write(task, target, picture.picture_to_array(padded, task.warn))
        (top, _), (left, _) = plans[0][1]
        transform = Transform(source.frames[0].size, padded.frames[0].size, offset=(left, top))
        border = None if self.mode == "constant" else self.mode
        task.describe("picture", transform, border=border, turned=source.turned or None)

    def _pad_frame(self, frame: picture.Frame, pairs: Pairs, task: Task) -> picture.Frame:
        pixels = self._pad(frame.pixels, [*pairs, (0, 0)][: frame.pixels.ndim], task, frame.no_data)
        valid = None if frame.valid is None else replace(self, pad_value=None)._pad(frame.valid, pairs, task)
        return frame.placed(pixels, offset=(pairs[1][0], pairs[0][0]), valid=valid)

    def _fill(self, no_data: Any = None) -> Any:
        if self.mode != "constant":
            return 0
        return next(value for value in (self.pad_value, no_data, 0) if value is not None)

    def _pad(self, array: NDArray[Any], pairs: Pairs, task: Task, no_data: Any = None) -> NDArray[Any]:
        device = task.result.device or task.select_device(costs.padding(array.nbytes))
        padded: NDArray[Any] = pad_array(
            array,
            pairs,
            mode=self.mode,
            pad_value=self._fill(no_data),
            repeat=self.repeat,
            device=device,
        )
        return padded

    def _write(self, task: Task, target: Kind, array: NDArray[Any], tiff: Any = None) -> None:
        task.wrote(array.shape, natural_dtype(array) if array.dtype == object else array.dtype)
        if target == "JSON":
            task.write(task.output, encode_json_array(array))
        elif target != "picture":
            write_array(task.output, array)
        elif self.as_array and extension_of(task.output) in ("tif", "tiff"):
            from preshape.io.array.tiff import TiffArray, write_tiff

            write_tiff(task.output, array, tiff or TiffArray(array), task.warn)
        else:
            picture.require_labels_kept(task.output, array, task.input, self.quality)
            task.wrote(*write(task.output, array, quality=self.quality, warn=task.warn))
