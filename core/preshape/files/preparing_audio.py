"""One recording of `prepare`: the model's input, or with `chunk` one for each part."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from preshape.audio.recording import Recording
from preshape.backends import Backend, costs, load_backend
from preshape.errors import option
from preshape.files.recipes import RecipeOperation
from preshape.io.array import Blocks, write_array, write_arrays
from preshape.io.audio.containers import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.spool import with_exact_length
from preshape.paths import extension_of
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.audio.reading import open_recording, pieces, read_needed
from preshape.recipes.audio.running import Clip, collate, finish, make_clip, make_rows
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

    @property
    def needs_every_key(self) -> bool:
        """Only this mask tells such a model where the recording ends in its padded features."""
        is_needed = self.pipeline.collate.mask in ("feature_attention_mask", "input_features_mask")
        return is_needed and bool(self.pipeline.most_samples)

    def stacking(self) -> Stacking:
        """A step after the padding would count it in, so such recordings cannot be padded afterwards."""
        pipeline = self.pipeline
        fills = {pipeline.key: pipeline.collate.fill, pipeline.collate.mask or "": 0}
        return Stacking(
            one_row_each=not self.chunk, fills={} if pipeline.last or pipeline.fit.longest else fills
        )

    def __call__(self, task: Task) -> None:
        pipeline, is_archive = self.pipeline, extension_of(task.output) == "npz"
        with (
            open_recording(task.input, pipeline.read, task.warn) as recording,
            self._clips(recording, task, is_archive) as (clips, count, samples, backend),
        ):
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
        self._describe(
            recording.duration, count, self.chunk or bool(is_archive and pipeline.fit.chunks), task
        )

    @contextlib.contextmanager
    def _clips(
        self, recording: Recording, task: Task, is_archive: bool
    ) -> Iterator[tuple[Iterable[Clip], int, int, Backend]]:
        """The results, how many there are, how many samples they hold in all, and their device."""
        pipeline, most = self.pipeline, self.pipeline.most_samples

        def backend_for(samples: int) -> Backend:
            plan = pipeline.plan
            return load_backend(task.select_device(costs.mel(samples / plan.step, plan.n_fft) if plan else 0))

        if not (self.chunk and most) or pipeline.fit.chunks == "joined":
            samples = read_needed(pipeline, recording)
            backend = backend_for(len(samples))
            arguments = pipeline, samples, backend, task.warn
            clips = make_rows(*arguments) if is_archive or self.chunk else [make_clip(*arguments)]
            yield clips, len(clips), len(samples), backend
            return
        with with_exact_length(recording.stream, task.output) as stream:
            count, backend = math.ceil(recording.duration * pipeline.rate / most), backend_for(stream.length)
            # The resampler's length is rounded up in floats, and one sample too many is no chunk.
            parts = (part for number, part in enumerate(pieces(stream, most)) if number < count)
            yield (
                (make_clip(pipeline, part, backend, task.warn) for part in parts),
                count,
                stream.length,
                backend,
            )

    def _describe(self, duration: Fraction, count: int, is_chunked: bool, task: Task) -> None:
        rate, most = self.pipeline.rate, self.pipeline.most_samples
        span = Fraction(most, rate) if most else duration
        for number in range(count):
            start, end = float(number * span), float(min((number + 1) * span, duration))
            kind, index = ("chunk", number) if is_chunked else (None, None)
            task.describe(kind, index=index, start=start, end=end, sample_rate=rate)
