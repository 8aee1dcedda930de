"""An audio recipe at work. `Mel` and the batch are made on the device, and the light steps on the host."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend, load_backend
from preshape.errors import ArgumentError, Warn, ignore, option
from preshape.machine import require_array
from preshape.ops.arguments import is_on_gpu
from preshape.ops.mel import apply_mel
from preshape.plans.mel import unusable_signal
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.audio.reading import Samples
from preshape.recipes.audio.steps import FitLength, Mel, StackFrames, Standardize

_TOO_SHORT = "is too short to give the model any features"


class Clip(NamedTuple):
    values: Array
    real: int
    """How many samples or frames, from the first, are no padding."""


def make_rows(pipeline: AudioPipeline, samples: Samples, backend: Backend, warn: Warn) -> list[Clip]:
    """A recording's rows of a batch: one, or one for each chunk."""
    step = pipeline.fit
    if step.longest:  # `collate` does the work, once it knows the longest
        return [Clip(samples, len(samples))]
    if not (step.chunks and step.length):
        return [make_clip(pipeline, samples, backend, warn)]
    if step.most_chunks and len(samples) > (most := step.most_chunks * step.length):
        _warn_or_refuse_cut(most / pipeline.rate, step, warn)
        samples = samples[:most]
    if step.chunks == "joined":
        return _split_joined(pipeline, samples, backend)
    starts = range(0, len(samples), step.length)
    return [make_clip(pipeline, samples[start : start + step.length], backend, warn) for start in starts]


def _split_joined(pipeline: AudioPipeline, samples: Samples, backend: Backend) -> list[Clip]:
    """The features of the whole recording, in chunks."""
    values, real = make_clip(pipeline.joined, samples, backend, ignore)
    count, axis = -(-len(samples) // (pipeline.fit.length or 1)), pipeline.time_axis % len(values.shape)
    length, rest = divmod(values.shape[axis], count)
    if rest or length != pipeline.shape(1)[pipeline.time_axis]:
        raise ArgumentError(f"its {values.shape[axis]:,} frames cannot be split into {count:,} whole chunks")
    values = values.reshape((*values.shape[:axis], count, length, *values.shape[axis + 1 :]))
    chunks = values.transpose((axis, *(each for each in range(len(values.shape)) if each != axis)))
    return [Clip(chunk, min(max(real - number * length, 0), length)) for number, chunk in enumerate(chunks)]


def make_clip(
    pipeline: AudioPipeline, samples: Samples, backend: Backend, warn: Warn, longest: int = 0
) -> Clip:
    """The steps before `CollateAudio`. `longest` counts the samples of a batch's longest recording."""
    values: Array = samples
    real, axis = len(samples), -1
    unwritten = 0  # zeros that pad the samples, and that `Mel` need not transform
    plan = pipeline.plan
    for step, following in itertools.zip_longest(pipeline.middle, pipeline.middle[1:]):
        length = values.shape[axis]
        match step:
            case FitLength():
                wanted = step.fitted(max(length, longest))
                if length > wanted:
                    _warn_or_refuse_cut((pipeline.most_samples or 0) / pipeline.rate, step, warn)
                if plan and isinstance(following, Mel) and step.fill == 0:
                    unwritten = max(wanted - length - 2 * len(plan.window) - plan.step, 0)
                values = _with_length(values, axis, wanted - unwritten, step.fill)
                real = min(real, wanted)
            case Mel():
                assert plan
                count = plan.frames(length + unwritten).count
                values = apply_mel(backend, values.reshape((1, length)), plan, count)
                values = values.reshape(plan.shape(count))
                real, axis = min(count, -(-real // plan.step)), plan.time_axis
            case Standardize():
                values = _standardized(step, np.asarray(values), axis)
            case StackFrames():
                count, real = length // step.count, real // step.count
                values = _with_length(values, axis, count * step.count, 0)
                values = values.reshape((count, values.shape[1] * step.count))
    if not values.shape[axis]:
        raise ArgumentError(_TOO_SHORT)
    return Clip(values, real)


def collate(pipeline: AudioPipeline, clips: list[Clip], backend: Backend) -> dict[str, Array]:
    if pipeline.fit.longest:
        longest = max(clip.real for clip in clips)
        clips = [make_clip(pipeline, np.asarray(clip.values), backend, ignore, longest) for clip in clips]
    shape = (len(clips), *np.max([clip.values.shape for clip in clips], axis=0).tolist())
    require_array(shape, 4, "a batch")
    parts = [
        (clip.values.reshape((1, *clip.values.shape)), (row, *[0] * (len(shape) - 1)))
        for row, clip in enumerate(clips)
    ]
    # Recordings that are on the host go to a GPU as one copy, later.
    holder = backend if is_on_gpu(clips[0].values) else load_backend("numpy")
    values = holder.paste(shape, np.array(pipeline.collate.fill, np.float32), parts)
    batch = {pipeline.key: finish(pipeline, values, backend, leading=1)}
    reals = np.array([[clip.real] for clip in clips], np.int64)
    if pipeline.collate.lengths:
        batch[pipeline.collate.lengths] = reals
    if pipeline.collate.mask:
        batch[pipeline.collate.mask] = (np.arange(shape[pipeline.time_axis]) < reals).astype(np.int32)
    return batch


def finish(pipeline: AudioPipeline, values: Array, backend: Backend, leading: int = 0) -> Array:
    """What `CollateAudio` and a step after it do to one recording, or to a batch with 1 `leading` axis."""
    if pipeline.last:
        values = _standardized(pipeline.last, np.asarray(values), pipeline.time_axis)
    if pipeline.collate.channel_axis:
        values = values.reshape((*values.shape[:leading], 1, *values.shape[leading:]))
    result = backend.convert(values, np.dtype(pipeline.collate.dtype))
    # Features after a log always fit, so those of real models need not leave the GPU for this.
    if (
        result is not values
        and not (pipeline.plan and pipeline.plan.log)
        and np.isinf(np.asarray(result)).any()
    ):
        raise ArgumentError(f"gives values that are too large for {pipeline.collate.dtype}")
    return result


def _warn_or_refuse_cut(seconds: float, step: FitLength, warn: Warn) -> None:
    cause = f"is longer than the {seconds:g} s that the model takes"
    if step.truncate is None:
        warn(f"{cause}, and was cut; {option('chunk', True)} keeps all of it")
    elif not step.truncate:
        raise ArgumentError(
            f"{cause}; {option('truncate', True)} cuts it there; "
            f"{option('chunk', True)} keeps all of it, in parts"
        )


def _with_length(values: Array, axis: int, length: int, fill: float) -> Array:
    if values.shape[axis] == length:
        return values
    shape, kept = list(values.shape), np.asarray(values).swapaxes(0, axis)[:length]
    shape[axis] = length
    require_array(shape, 4)
    result = np.empty(shape, np.float32)
    by_time = result.swapaxes(0, axis)
    by_time[: len(kept)], by_time[len(kept) :] = kept, fill
    return result


def _standardized(step: Standardize, values: NDArray[Any], axis: int) -> NDArray[Any]:
    if None in (step.mean, step.std) and values.shape[axis] <= step.unbiased:
        raise ArgumentError(_TOO_SHORT)
    # The sums are in float64, where their order does not show.
    sums: dict[str, Any] = {"axis": axis, "keepdims": True, "dtype": np.float64}
    mean = values.mean(**sums) if step.mean is None else step.mean
    centred: NDArray[Any] = values - np.float32(mean)
    centred /= np.float32(step.std or _deviation(step, centred, values.shape[axis], sums))
    return centred


def _deviation(step: Standardize, centred: NDArray[Any], count: int, sums: dict[str, Any]) -> Any:
    with np.errstate(over="ignore"):
        variance = np.square(centred).sum(**sums) / (count - step.unbiased) + step.epsilon
    if not np.isfinite(variance).all():
        raise unusable_signal(centred)
    if not variance.all():
        raise ArgumentError(
            "is silent, or has a band that never changes, so it has no deviation to divide by"
        )
    return np.sqrt(variance)
