"""One recording of `prepare`: the model's input, or with `chunk` one for each part."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from preshape.audio.recording import Recording
from preshape.backends import load_backend
from preshape.batch.device import DeviceChoice
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome, Task
from preshape.batch.tasks.existing import require_shape
from preshape.batch.tasks.mel import numpy_seconds
from preshape.errors import ArgumentError, option
from preshape.io.array import write_array_blocks, write_arrays
from preshape.io.audio import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.spool import with_exact_length
from preshape.paths import extension_of
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.audio.reading import Samples, open_recording, pieces, read_needed
from preshape.recipes.audio.running import collate, finish, make_clip
from preshape.recipes.recipe import Recipe

FORMATS = Formats(
    reads={*AUDIO_EXTENSIONS, "npy"},
    writes=("npy", "npz"),
    default="npy",
    secondary={*SECONDARY_EXTENSIONS, "npy"},
)


def audio_job(
    recipe: Recipe, dtype: str | None, chunk: bool
) -> tuple[Recipe, Callable[[DeviceChoice], Task]]:
    """The recipe with the command's `dtype` in it, so that a saved one gives the same bits, and its task."""
    pipeline = AudioPipeline(recipe.steps)
    if chunk and not pipeline.most_samples:
        raise ArgumentError(f"{option('chunk')} has no effect on this model, which takes audio of any length")
    if dtype:
        collation = replace(pipeline.collate, dtype=dtype)
        pipeline = AudioPipeline([recipe[0], *pipeline.middle, collation, *filter(None, [pipeline.last])])
    return Recipe(pipeline.steps), lambda device: PrepareAudioTask(pipeline, device, chunk)


@dataclass(frozen=True)
class PrepareAudioTask:
    pipeline: AudioPipeline
    device: DeviceChoice
    chunk: bool

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        pipeline = self.pipeline
        with (
            open_recording(job.input, pipeline.read, outcome.warn) as recording,
            self._parts(recording, job.output) as (parts, count, samples),
        ):
            outcome.device = self.device.pick(numpy_seconds(pipeline.plan, samples) if pipeline.plan else 0)
            backend = load_backend(outcome.device)
            first = make_clip(pipeline, next(parts), backend, outcome.warn)
            clips = itertools.chain(
                [first], (make_clip(pipeline, part, backend, outcome.warn) for part in parts)
            )
            arrays = (np.asarray(finish(pipeline, clip.values, backend)) for clip in clips)
            shape, dtype = pipeline.shape(samples), np.dtype(pipeline.collate.dtype)
            if outcome.rows is not None:
                for array in arrays:
                    outcome.rows.append(array)
            elif extension_of(job.output) == "npz":
                batch = collate(pipeline, list(clips), backend)
                write_arrays(job.output, ((key, np.asarray(array)) for key, array in batch.items()))
            else:
                write_array_blocks(job.output, self._stored(shape, count, job.output), dtype, arrays)
        outcome.details.update(
            shape=list(self._stored(shape, count, job.output)), dtype=dtype.name, sample_rate=pipeline.rate
        )
        self._record(recording.duration, job.output, outcome)

    def resume(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        with open_recording(job.input, self.pipeline.read, outcome.warn) as recording:
            samples = recording.stream.true_length()
        shape = self.pipeline.shape(samples)
        require_shape(job.output, self._stored(shape, self._count(recording.duration), job.output))
        self._record(recording.duration, job.output, outcome)

    @contextlib.contextmanager
    def _parts(self, recording: Recording, output: str) -> Iterator[tuple[Iterator[Samples], int, int]]:
        """The samples of each result, how many results there are, and how many samples in all."""
        if not self.chunk:
            samples = read_needed(self.pipeline, recording)
            yield iter([samples]), 1, len(samples)
            return
        with with_exact_length(recording.stream, output) as stream:
            count = self._count(recording.duration)
            # The resampler's length is rounded up in floats, and one sample too many is no chunk.
            parts = (
                part
                for number, part in enumerate(pieces(stream, self.pipeline.most_samples))
                if number < count
            )
            yield parts, count, stream.length

    def _count(self, duration: Fraction) -> int:
        most = self.pipeline.most_samples
        return math.ceil(duration * self.pipeline.rate / most) if self.chunk and most else 1

    def _stored(self, shape: tuple[int, ...], count: int, output: str) -> tuple[int, ...]:
        return (count, *shape) if self.chunk or extension_of(output) == "npz" else shape

    def _record(self, duration: Fraction, output: str, outcome: Outcome) -> None:
        if outcome.entries is None:
            return
        from preshape.io.manifest import Entry

        rate, most = self.pipeline.rate, self.pipeline.most_samples
        span = Fraction(most, rate) if most else duration
        for number in range(self._count(duration)):
            start, end = float(number * span), float(min((number + 1) * span, duration))
            index = number if self.chunk else None
            outcome.entries.append(Entry(output=output, index=index, start=start, end=end, sample_rate=rate))
