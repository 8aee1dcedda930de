"""An audio recipe's steps, checked for their order, and what follows from them alone."""

import bisect
import functools
import itertools
from collections.abc import Sequence

from preshape.errors import ArgumentError, option
from preshape.recipes.audio.steps import (
    AUDIO_STEPS,
    CollateAudio,
    FitLength,
    Mel,
    ReadAudio,
    StackFrames,
    Standardize,
)
from preshape.recipes.step import Step

# Steps of one rank come in any order. Standardize may also come last.
_RANKS = {ReadAudio: 0, FitLength: 1, Mel: 1, Standardize: 1, StackFrames: 2, CollateAudio: 3}


class AudioPipeline:
    def __init__(self, steps: Sequence[Step]) -> None:
        kinds = [type(step) for step in steps]
        _check_order(kinds)
        read, end = steps[0], kinds.index(CollateAudio) if CollateAudio in kinds else len(steps)
        assert isinstance(read, ReadAudio)
        self.steps, self.read, self.rate = tuple(steps), read, read.rate
        self.middle = self.steps[1:end]
        self.collate = next((step for step in steps if isinstance(step, CollateAudio)), CollateAudio())
        self.last = next((step for step in steps[end:] if isinstance(step, Standardize)), None)
        self.plan = next((step.plan(self.rate) for step in steps if isinstance(step, Mel)), None)
        self.key = self.collate.key or ("input_features" if self.plan else "input_values")
        self.time_axis = self.plan.time_axis if self.plan else -1
        if StackFrames in kinds and not (self.plan and self.plan.frames_first):
            raise ArgumentError("StackFrames needs a Mel step that puts the frames first, as kaldi and tf do")
        for name in ("mask", "lengths"):
            if getattr(self.collate, name) == self.key:
                raise ArgumentError(f"{option('key')} and {option(name)} are both {self.key}")
        self.fit = next((step for step in steps if isinstance(step, FitLength)), FitLength())
        if (self.fit.chunks or self.fit.longest) and self.middle[0] is not self.fit:
            raise ArgumentError(
                f"with {option('chunks')} or {option('longest')}, FitLength must follow ReadAudio"
            )

        self.most_samples: int | None = None
        """How many samples fill the model's input, if it has a fixed length."""
        self.samples_needed: int | None = None
        """How many of a longer recording's decide the result, and show that it is longer; None is all."""
        for position, step in enumerate(self.middle):
            if isinstance(step, FitLength) and step.length:
                self._find_limits(step.length, kinds[1 : position + 1])
        if self.fit.chunks and self.fit.length:
            self.samples_needed = self.fit.most_chunks and self.fit.most_chunks * self.fit.length + 1

    @functools.cached_property
    def joined(self) -> "AudioPipeline":
        """The steps for a whole number of chunks as one recording."""
        whole = FitLength(multiple_of=self.fit.length or 1, fill=self.fit.fill)
        return AudioPipeline([whole if step is self.fit else step for step in self.steps])

    def __reduce__(self) -> tuple[object, ...]:
        return AudioPipeline, (self.steps,)

    def shape(self, samples: int) -> tuple[int, ...]:
        """Of the result for a recording of this length."""
        length, joined = samples, 1
        for step in self.middle:
            if isinstance(step, FitLength):
                length = step.fitted(length)
            elif isinstance(step, Mel) and self.plan:
                length = self.plan.frames(length).count
            elif isinstance(step, StackFrames):
                length, joined = length // step.count, step.count
        *first, last = self.plan.shape(length) if self.plan else (length,)
        return (*[1] * self.collate.channel_axis, *first, last * joined)

    def _find_limits(self, length: int, earlier: Sequence[type[Step]]) -> None:
        self.most_samples, needed = length, length + 1
        sees_all = Standardize in earlier
        if (plan := self.plan) and Mel in earlier:
            needed = (length + 1) * plan.step + 2 * len(plan.window)
            sizes = range(len(plan.window), needed)
            self.most_samples = sizes[bisect.bisect_left(sizes, length, key=lambda n: plan.frames(n).count)]
            sees_all |= bool(plan.log and plan.log.depth)
        self.samples_needed = None if sees_all else needed


def _check_order(kinds: Sequence[type[Step]]) -> None:
    for kind in kinds:
        if kind not in AUDIO_STEPS:
            names = ", ".join(each.__name__ for each in AUDIO_STEPS)
            raise ArgumentError(f"{kind.__name__} is no step of an audio recipe; those are {names}")
        if kinds.count(kind) > 1:
            raise ArgumentError(f"an audio recipe takes only one {kind.__name__} step")
    if kinds[0] is not ReadAudio:
        raise ArgumentError("an audio recipe starts with ReadAudio, which gives its sample rate")
    for first, second in itertools.pairwise(kinds):
        if _RANKS[first] > _RANKS[second] and not (
            first is CollateAudio and kinds[-1] is second is Standardize
        ):
            raise ArgumentError(f"{second.__name__} must come before {first.__name__}")
