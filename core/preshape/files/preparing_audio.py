"""One recording of `prepare`: the model's input, or with `chunk` one for each part."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from preshape.audio.recording import Recording
from preshape.backends import costs, load_backend
from preshape.errors import option
from preshape.files.recipes import RecipeOperation
from preshape.io.array import Blocks, write_array, write_arrays
from preshape.io.audio import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.spool import with_exact_length
from preshape.paths import extension_of
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.audio.reading import Samples, open_recording, pieces, read_needed
from preshape.recipes.audio.running import collate, finish, make_clip
from preshape.recipes.audio.steps import FitLength
from preshape.recipes.recipe import Recipe
from preshape.run import Formats, Task, refuse_unused
from preshape.run.stack import Stacking

FORMATS = Formats(
    reads={*AUDIO_EXTENSIONS, "npy"},
    writes=("npy", "npz"),
    default="npy",
    secondary={*SECONDARY_EXTENSIONS, "npy"},
)


@dataclass(frozen=True)
class PreparingAudio(RecipeOperation):
    command = "prepare"
    chunk: bool = False

    @classmethod
    def of(cls, recipe: Recipe, dtype: str | None, chunk: bool, truncate: bool, channel: int | None) -> Self:
        """Its recipe has the command's own choices in it, so that a saved one gives the same bits."""
        pipeline = AudioPipeline(recipe.steps)
        for name, given in (("chunk", chunk), ("truncate", truncate)):
            unused = given and not pipeline.most_samples
            refuse_unused(option(name), unused, "on this model, which takes audio of any length")
        read = pipeline.read if channel is None else replace(pipeline.read, channel=channel)
        middle = (
            replace(step, truncate=True) if truncate and isinstance(step, FitLength) and step.length else step
            for step in pipeline.middle
        )
        last = recipe[1 + len(pipeline.middle) :]
        if dtype:
            last = (replace(pipeline.collate, dtype=dtype), *filter(None, [pipeline.last]))
        return cls(Recipe([read, *middle, *last]), chunk)

    @functools.cached_property
    def pipeline(self) -> AudioPipeline:
        return AudioPipeline(self.recipe.steps)

    def stacking(self) -> Stacking:
        """A step after the padding would count it in, so such recordings cannot be padded afterwards."""
        pipeline = self.pipeline
        fills = {pipeline.key: pipeline.collate.fill, pipeline.collate.mask or "": 0}
        return Stacking(one_row_each=not self.chunk, fills={} if pipeline.last else fills)

    def __call__(self, task: Task) -> None:
        pipeline, is_archive = self.pipeline, extension_of(task.output) == "npz"
        with (
            open_recording(task.input, pipeline.read, task.warn) as recording,
            self._parts(recording, task.output) as (parts, count, samples),
        ):
            backend = load_backend(
                task.select_device(
                    costs.mel(samples / plan.step, plan.n_fft) if (plan := pipeline.plan) else 0
                )
            )
            clips = (make_clip(pipeline, part, backend, task.warn) for part in parts)
            arrays = (np.asarray(finish(pipeline, clip.values, backend)) for clip in clips)
            shape = (count, *pipeline.shape(samples)) if self.chunk or is_archive else pipeline.shape(samples)
            dtype = np.dtype(pipeline.collate.dtype)
            if task.rows and is_archive:
                for clip in clips:
                    for key, array in collate(pipeline, [clip], backend).items():
                        task.rows.add(np.asarray(array), key)
            elif task.rows:
                for array in arrays:
                    task.rows.add(array[None])
            elif is_archive:
                batch = collate(pipeline, list(clips), backend)
                write_arrays(task.output, ((key, np.asarray(array)) for key, array in batch.items()))
            else:
                write_array(task.output, Blocks(shape, dtype, arrays))
        task.wrote(shape, dtype)
        task.result.sample_rate = pipeline.rate
        self._describe(recording.duration, task)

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
            numbered = enumerate(pieces(stream, self.pipeline.most_samples))
            yield (part for number, part in numbered if number < count), count, stream.length

    def _count(self, duration: Fraction) -> int:
        most = self.pipeline.most_samples
        return math.ceil(duration * self.pipeline.rate / most) if self.chunk and most else 1

    def _describe(self, duration: Fraction, task: Task) -> None:
        rate, most = self.pipeline.rate, self.pipeline.most_samples
        span = Fraction(most, rate) if most else duration
        for number in range(self._count(duration)):
            start, end = float(number * span), float(min((number + 1) * span, duration))
            kind, index = ("chunk", number) if self.chunk else (None, None)
            task.describe(kind, index=index, start=start, end=end, sample_rate=rate)
