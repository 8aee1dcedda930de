"""The steps of an audio recipe."""

import dataclasses
from dataclasses import KW_ONLY, dataclass

import numpy as np

from preshape.audio.durations import MAX_RATE
from preshape.errors import ArgumentError, LimitError, option
from preshape.frameworks.audio import MODEL_MEL_RULES
from preshape.ops.arguments import choice, dtype_name, switch, whole_number
from preshape.ops.mel import MelSettings
from preshape.plans.mel import MelPlan, MelRule
from preshape.plans.windows import WINDOWS
from preshape.recipes.step import AudioStep, argument_name, finite_number

_SHARED_SETTINGS = [field.name for field in dataclasses.fields(MelSettings)]


@dataclass(frozen=True, repr=False)
class ReadAudio(AudioStep):
    """Mix a file to mono and resample it, as `librosa.load` does. An array, (samples,), is taken as it is.

    rate: in hertz.
    channel: take this one of a file's channels, counted from 0, in place of the mix.
    accept_damaged: read a file of which the decoder has to invent or skip a part.
    """

    rate: int
    _: KW_ONLY
    channel: int | None = None
    accept_damaged: bool = False

    def __post_init__(self) -> None:
        self._check(whole_number, "rate", least=1)
        self._check(switch, "accept_damaged")
        self._check(whole_number, "channel", least=0)
        if self.rate > MAX_RATE:
            raise LimitError(f"{option('rate')} is {self.rate:,}, and the limit is {MAX_RATE:,}")


@dataclass(frozen=True, repr=False)
class FitLength(AudioStep):
    """Cut or pad a recording's end. The unit is samples, or frames after `Mel`.

    length, multiple_of: the length to reach, or a number up to whose next multiple it is padded.
    fill: what it is padded with.
    truncate: with True a longer recording is cut, and with False refused. By default the cut has a warning.
    chunks: a longer one takes several rows of a batch instead. They are prepared "apart", or "joined" as one
        recording whose features are then split.
    most_chunks: the limit on those rows.
    longest: pad to a batch's longest.
    """

    length: int | None = None
    _: KW_ONLY
    multiple_of: int = 1
    fill: float = 0.0
    truncate: bool | None = None
    chunks: str | None = None
    most_chunks: int | None = None
    longest: bool = False

    def __post_init__(self) -> None:
        self._check(whole_number, "length", "multiple_of", "most_chunks", least=1)
        self._check(switch, "truncate", "longest")
        self._check(finite_number, "fill")
        if self.length and (self.multiple_of > 1 or self.longest):
            other = option("longest" if self.longest else "multiple_of")
            raise ArgumentError(f"give {option('length')} or {other}, not both")
        if self.chunks is not None and choice(self.chunks, "chunks", ("apart", "joined")) and not self.length:
            raise ArgumentError(f"{option('chunks')} needs {option('length')}")
        if self.most_chunks and not self.chunks:
            raise ArgumentError(f"{option('most_chunks')} needs {option('chunks')}")

    def fitted(self, length: int) -> int:
        return self.length or length + -length % self.multiple_of


@dataclass(frozen=True, repr=False)
class Mel(AudioStep):
    """Turn samples into the features of `preshape.mel`.

    like: as for `preshape.mel`, or "whisper", which has a log of its own.
    frame_length, frame_step, n_fft, mels, fmin, fmax, center, log: as for `preshape.mel`.
    window: "hann", "hamming" or "povey", in place of the framework's.
    gain: a factor on the samples, in place of the framework's.
    """

    like: str = "librosa"
    _: KW_ONLY
    frame_length: int | None = None
    frame_step: int | None = None
    n_fft: int | None = None
    mels: int | None = None
    fmin: float | None = None
    fmax: float | None = None
    center: bool | None = None
    log: str | None = None
    window: str | None = None
    gain: float | None = None

    def __post_init__(self) -> None:
        self._settings().applied_to(self._rule())
        self._store(**{name: np.asarray(value).item() for name, value in self.settings().items()})

    def plan(self, rate: int) -> MelPlan:
        return self._settings().plan(self._rule(), rate)

    def _settings(self) -> MelSettings:
        return MelSettings(*(getattr(self, name) for name in _SHARED_SETTINGS))

    def _rule(self) -> MelRule:
        rule = MODEL_MEL_RULES[choice(self.like, "like", MODEL_MEL_RULES)]
        return rule._replace(
            window=rule.window if self.window is None else choice(self.window, "window", WINDOWS),
            gain=rule.gain if self.gain is None else finite_number(self.gain, "gain"),
        )


@dataclass(frozen=True, repr=False)
class Standardize(AudioStep):
    """Compute `(x - mean) / std`.

    mean, std: by default the recording's own, along time, and for each mel band apart.
    epsilon: its own `std` is `sqrt(variance + epsilon)`.
    unbiased: divide the variance's sum by `n - 1`.
    """

    mean: float | None = None
    std: float | None = None
    _: KW_ONLY
    epsilon: float = 1e-7
    unbiased: bool = False

    def __post_init__(self) -> None:
        self._check(finite_number, "mean", "std", "epsilon")
        self._check(switch, "unbiased")
        if self.std is not None and np.float32(self.std) <= 0:
            raise ArgumentError(f"{option('std')} must be above 0, not {self.std:g}")
        if self.epsilon < 0:
            raise ArgumentError(f"{option('epsilon')} must be at least 0, not {self.epsilon:g}")


@dataclass(frozen=True, repr=False)
class StackFrames(AudioStep):
    """Turn (frames, mels) into (frames // count, count * mels), and drop what is left over.

    count: how many frames are joined into one.
    """

    count: int

    def __post_init__(self) -> None:
        self._check(whole_number, "count", least=1)


@dataclass(frozen=True, repr=False)
class CollateAudio(AudioStep):
    """How `Recipe.batch` joins recordings. A `Standardize` after this step counts the padding in.

    key: the result's name. The default is "input_features" after `Mel`, and else "input_values".
    mask: the name of an int32 array with 1 for each real sample or frame.
    lengths: the name of an int64 column of their counts.
    fill: what each recording is padded with, up to the longest.
    channel_axis: add a first axis of size 1 to every recording.
    dtype: "float32" or "float16".
    """

    key: str | None = None
    _: KW_ONLY
    mask: str | None = None
    lengths: str | None = None
    fill: float = 0.0
    channel_axis: bool = False
    dtype: str = "float32"

    def __post_init__(self) -> None:
        self._check(argument_name, "key", "mask", "lengths")
        self._check(dtype_name, "dtype", choices=("float32", "float16"))
        self._check(finite_number, "fill")
        self._check(switch, "channel_axis")


AUDIO_STEPS = (ReadAudio, FitLength, Mel, Standardize, StackFrames, CollateAudio)
