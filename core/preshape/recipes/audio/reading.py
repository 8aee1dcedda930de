"""From any source to float32 mono samples at a recipe's rate."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.audio.recording import Recording
from preshape.backends import Backend, load_backend
from preshape.errors import ArgumentError, Warn
from preshape.io.audio.reading import open_audio
from preshape.io.audio.samples import to_float
from preshape.io.audio.stream import AudioFormat, AudioStream
from preshape.io.kinds import kind_of
from preshape.io.sources import Source, as_source
from preshape.machine import require_memory
from preshape.ops.arguments import is_on_gpu
from preshape.ops.mel import float_samples
from preshape.plans.mel import unusable_signal
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.audio.steps import ReadAudio

Samples = NDArray[np.float32]


def read_source(pipeline: AudioPipeline, source: Any, backend: Backend, warn: Warn) -> Samples:
    if (file := as_source(source)) is not None:
        with open_recording(file, pipeline.read, warn) as recording:
            return read_needed(pipeline, recording)
    samples = _mono(source, backend)[: pipeline.samples_needed]
    if pipeline.plan:  # which finds unusable samples at less cost, and makes a new array
        return samples
    if not np.isfinite(samples).all():
        raise unusable_signal(samples)
    return samples.copy()


@contextlib.contextmanager
def open_recording(source: Source, step: ReadAudio, warn: Warn) -> Iterator[Recording]:
    """Audio, or a `.npy` of mono samples that are at the step's rate already."""
    if kind_of(source, ("audio", "array")) == "audio":
        with open_audio(source, warn, step.accept_damaged) as stream:
            yield (recording := Recording(stream, step.rate, mono=True, channel=step.channel))
            recording.refuse_silent_mix()
        return
    from preshape.io.array import read_array

    samples = _mono(read_array(source, warn), load_backend("numpy"))
    form = AudioFormat("NPY", "FLOAT", step.rate, {})
    stream = AudioStream(form, 1, samples.dtype, len(samples), True, iter([samples[:, None]]))
    yield Recording(stream, step.rate, mono=True, channel=step.channel)


def read_needed(pipeline: AudioPipeline, recording: Recording) -> Samples:
    """The part of a long recording that will be cut off is not decoded."""
    samples = next(pieces(recording.stream, pipeline.samples_needed))
    # The resampler's length is rounded up in floats, and one sample too many must not count as a cut.
    return samples[: math.ceil(recording.duration * pipeline.rate)] if pipeline.most_samples else samples


def pieces(stream: AudioStream, size: int | None) -> Iterator[Samples]:
    """A mono stream in pieces of `size`, of which the last may be shorter. None is one piece."""
    held: list[NDArray[Any]] = []
    count = 0
    for block in stream.blocks:
        held.append(to_float(block[:, 0], np.float32))
        count += len(block)
        require_memory(8 * count, "the decoded audio")
        if size and count >= size:
            joined, whole = np.concatenate(held), count - count % size
            yield from joined[:whole].reshape(-1, size)
            held, count = [joined[whole:]], count - whole
    if count:
        yield np.concatenate(held)


def _mono(source: Any, backend: Backend) -> Samples:
    array = float_samples(source, "an array of samples", backend)
    # `resident` waits for the stream on which the caller may still be writing.
    samples = np.asarray(backend.resident(array) if is_on_gpu(array) else array)
    if samples.ndim != 1:
        raise ArgumentError(
            f"an array must hold mono samples along one axis, and this has shape {samples.shape}"
        )
    if not samples.size:
        raise ArgumentError("has no samples")
    return samples
