"""`preshape mel` on one file: audio in; an array or a picture out."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from preshape.audio.drawing import draw_spectrogram, spectrogram_size
from preshape.audio.durations import Length, parse_rate, parse_step
from preshape.audio.features import stream_bands, stream_log
from preshape.audio.recording import Recording
from preshape.batch.device import DeviceChoice
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.existing import record_output, require_shape
from preshape.frameworks.audio import MEL_RULES
from preshape.io.array import write_array_blocks
from preshape.io.audio import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS, AudioStream, open_audio
from preshape.io.audio.spool import with_exact_length
from preshape.io.kinds import kind_of
from preshape.io.scratch import scratch_file
from preshape.ops.mel import MelSettings, warn_of_gaps
from preshape.paths import extension_of
from preshape.plans.mel import MelPlan

FORMATS = Formats(
    reads=AUDIO_EXTENSIONS, writes=("npy", "png"), default="npy", secondary=SECONDARY_EXTENSIONS
)
_NUMPY_SECONDS_PER_POINT = 6e-9


@dataclass(frozen=True)
class MelTask:
    device: DeviceChoice
    like: str
    length: Length | None
    step: Length | None
    settings: MelSettings
    """All but the length and the step, which may depend on a file's sample rate."""
    rate: int | None
    mono: bool
    channel: int | None

    @classmethod
    def parse(
        cls,
        like: str,
        frame_length: str | None,
        frame_step: str | None,
        rate: str | None,
        mono: bool,
        channel: int | None,
        **settings: Any,
    ) -> "MelTask":
        """From the flags as they are typed. What no file could make right is refused here."""
        length = None if frame_length is None else Length.parse("frame_length", frame_length)
        step = None if frame_step is None else parse_step(frame_step, length)
        hertz = None if rate is None else parse_rate(rate)
        task = cls(DeviceChoice("auto"), like, length, step, MelSettings(**settings), hertz, mono, channel)
        if hertz:
            task._plan(hertz)
        else:  # one sample stands in for a duration, as it fits any FFT
            sized = task._settings(lambda each: 1 if each.is_duration else each.nonzero_samples(None))
            sized.applied_to(MEL_RULES[like])
        return task

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        with self._open(job, outcome) as (recording, plan):
            with with_exact_length(recording.stream, job.output) as stream:
                shape = _shape(plan, stream.channels, plan.frames(stream.length).count)
                outcome.device = self.device.pick(stream.channels * numpy_seconds(plan, stream.length))
                if extension_of(job.output) == "png":
                    _draw(job.output, stream, plan, outcome.device)
                else:
                    _write(job.output, shape, stream, plan, outcome.device)
            warn_of_gaps(plan, stream.length, outcome.warn)
            outcome.details = {
                "shape": list(shape),
                "dtype": "float32",
                "sample_rate": stream.format.rate,
                "frame_length": plan.length,
                "frame_step": plan.step,
                "n_fft": plan.n_fft,
            }
            _record(recording, job, outcome)

    def resume(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        with self._open(job, outcome) as (recording, plan):
            channels, count = recording.stream.channels, plan.frames(recording.stream.true_length()).count
        is_picture = extension_of(job.output) == "png"
        require_shape(job.output, (spectrogram_size if is_picture else _shape)(plan, channels, count))
        _record(recording, job, outcome)

    def _plan(self, rate: int) -> MelPlan:
        return self._settings(lambda each: each.nonzero_samples(rate)).plan(MEL_RULES[self.like], rate)

    def _settings(self, samples: Callable[[Length], int]) -> MelSettings:
        length, step = (samples(each) if each else None for each in (self.length, self.step))
        return dataclasses.replace(self.settings, frame_length=length, frame_step=step)

    @contextlib.contextmanager
    def _open(self, job: Job, outcome: Outcome) -> Iterator[tuple[Recording, MelPlan]]:
        kind_of(job.input, ("audio",))
        with open_audio(job.input, outcome.warn) as source:
            recording = Recording(source, self.rate, self.mono, self.channel)
            yield recording, self._plan(recording.stream.format.rate)


def numpy_seconds(plan: MelPlan, samples: int) -> float:
    """About how much longer the features take on the `numpy` device than on `cpu`."""
    return samples / plan.step * plan.n_fft * _NUMPY_SECONDS_PER_POINT


def _shape(plan: MelPlan, channels: int, count: int) -> tuple[int, ...]:
    return plan.shape(count) if channels == 1 else (channels, *plan.shape(count))


def _write(output: str, shape: tuple[int, ...], stream: AudioStream, plan: MelPlan, device: str) -> None:
    with scratch_file(output) as spool:
        parts = stream_bands(stream, plan, device)
        parts = stream_log(parts, plan.log, spool) if plan.log else parts
        lanes = stream.channels * (1 if plan.frames_first else plan.filters.bands)
        write_array_blocks(output, shape, np.dtype(np.float32), parts, lanes)


def _draw(output: str, stream: AudioStream, plan: MelPlan, device: str) -> None:
    from preshape.io.picture import array_to_picture, write_picture

    pixels = draw_spectrogram(
        stream_bands(stream, plan, device), plan, stream.channels, plan.frames(stream.length).count
    )
    write_picture(output, array_to_picture(pixels))


def _record(recording: Recording, job: Job, outcome: Outcome) -> None:
    rate = recording.stream.format.rate
    record_output(job, outcome, start=0.0, end=float(recording.duration), sample_rate=rate)
