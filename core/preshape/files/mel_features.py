"""`mel`: audio in, and an array or a picture out, in flat memory."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np

from preshape.audio.drawing import draw_spectrogram
from preshape.audio.durations import Length, parse_rate, parse_step
from preshape.audio.features import stream_bands, stream_log
from preshape.audio.recording import Recording
from preshape.backends import costs
from preshape.files.arguments import checked_channel, watch_mixtures
from preshape.frameworks.audio import MEL_RULES
from preshape.io.array import Blocks, write_array
from preshape.io.audio.containers import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.reading import open_audio
from preshape.io.audio.spool import with_exact_length
from preshape.io.audio.stream import AudioStream
from preshape.io.content import write
from preshape.io.kinds import kind_of
from preshape.io.scratch import scratch_file
from preshape.ops.arguments import choice, switch
from preshape.ops.mel import MelSettings, warn_of_gaps
from preshape.paths import extension_of
from preshape.plans.mel import MelPlan
from preshape.run import Destination, Formats, Inputs, Operation, Report, Run, RunOptions, Task, command

FORMATS = Formats(
    reads=AUDIO_EXTENSIONS, writes=("npy", "png"), default="npy", secondary=SECONDARY_EXTENSIONS
)
_FLOAT32 = np.dtype(np.float32)


@command
def mel(
    inputs: Inputs,
    output: Destination,
    *,
    like: str = "librosa",
    frame_length: int | str | None = None,
    frame_step: int | str | None = None,
    n_fft: int | None = None,
    mels: int | None = None,
    fmin: float | None = None,
    fmax: float | None = None,
    center: bool | None = None,
    log: str | None = None,
    rate: int | str | None = None,
    mono: bool = False,
    channel: int | None = None,
    accept_damaged: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Write each recording's mel spectrogram as a `.npy`, or draw it as a `.png`.

    inputs, output, options: see `preshape.files`.
    like, n_fft, mels, fmin, fmax, center, log: as for `preshape.mel`.
    frame_length, frame_step: samples, or a duration such as "25ms". The step may be a share, such as "50%".
    rate: resample to so many hertz first.
    mono, channel: average the channels first, or take only this one. Else several add a first axis.
    accept_damaged: read a file of which the decoder has to invent a part.

    Returns a `Report`.
    """
    length = None if frame_length is None else Length.parse("frame_length", frame_length)
    operation = MelFeatures(
        choice(like, "like", MEL_RULES),
        MelSettings(n_fft=n_fft, mels=mels, fmin=fmin, fmax=fmax, center=center, log=log),
        length,
        None if frame_step is None else parse_step(frame_step, length),
        None if rate is None else parse_rate(rate),
        switch(mono, "mono"),
        checked_channel(channel, mono),
        switch(accept_damaged, "accept_damaged"),
    )
    operation.check()
    run = Run(inputs, output, FORMATS, options)
    run.find_jobs()
    return run.execute(operation, observe=watch_mixtures())


@dataclass(frozen=True)
class MelFeatures(Operation):
    command = "mel"
    like: str
    settings: MelSettings
    """All but the length and the step, which may depend on a file's sample rate."""
    length: Length | None = None
    step: Length | None = None
    rate: int | None = None
    mono: bool = False
    channel: int | None = None
    accept_damaged: bool = field(default=False, compare=False)

    def check(self) -> None:
        """Refuse what no file could make right."""
        if self.rate:
            self._plan(self.rate)
        else:  # one sample stands in for a duration, as it fits any FFT
            sized = self._settings(lambda each: 1 if each.is_duration else each.nonzero_samples(None))
            sized.applied_to(MEL_RULES[self.like])

    def __call__(self, task: Task) -> None:
        kind_of(task.input, ("audio",))
        with open_audio(task.input, task.warn, self.accept_damaged) as source:
            recording = Recording(source, self.rate, self.mono, self.channel)
            plan = self._plan(rate := recording.stream.format.rate)
            with with_exact_length(recording.stream, task.output) as stream:
                count, channels = plan.frames(stream.length).count, stream.channels
                shape = plan.shape(count) if channels == 1 else (channels, *plan.shape(count))
                device = task.select_device(costs.mel(channels * stream.length / plan.step, plan.n_fft))
                if extension_of(task.output) == "png":
                    write(
                        task.output,
                        draw_spectrogram(stream_bands(stream, plan, device), plan, channels, count),
                    )
                else:
                    _write(task.output, shape, stream, plan, device)
        warn_of_gaps(plan, stream.length, task.warn)
        task.wrote(shape, _FLOAT32)
        task.result.sample_rate, task.result.frame_length = rate, plan.length
        task.result.frame_step, task.result.n_fft = plan.step, plan.n_fft
        task.describe(start=0.0, end=float(recording.duration), sample_rate=rate)

    def _plan(self, rate: int) -> MelPlan:
        return self._settings(lambda each: each.nonzero_samples(rate)).plan(MEL_RULES[self.like], rate)

    def _settings(self, samples: Callable[[Length], int]) -> MelSettings:
        length, step = (samples(each) if each else None for each in (self.length, self.step))
        return dataclasses.replace(self.settings, frame_length=length, frame_step=step)


def _write(output: str, shape: tuple[int, ...], stream: AudioStream, plan: MelPlan, device: str) -> None:
    with scratch_file(output) as spool:
        parts = stream_bands(stream, plan, device)
        parts = stream_log(parts, plan.log, spool) if plan.log else parts
        lanes = stream.channels * (1 if plan.frames_first else plan.filters.bands)
        write_array(output, Blocks(shape, _FLOAT32, parts, lanes))
