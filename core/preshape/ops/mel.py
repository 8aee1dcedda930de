"""`mel`, and the parts of it that the command and recipes share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from preshape.backends import Array, Backend, load_backend
from preshape.errors import ArgumentError, LimitError, Warn, option, warn_caller
from preshape.frameworks.audio import MEL_RULES
from preshape.machine import require_memory
from preshape.ops.arguments import choice, numeric_array, real_number, switch, whole_number
from preshape.plans.mel import LOGS, MelPlan, MelRule, plan_mel
from preshape.plans.mirror import extended

MAX_FFT = 1 << 18
MAX_MELS = 1 << 14
_MOST_CHANNELS = 8
_MAX_COUNT = 1 << 40
_FLOAT32 = np.dtype(np.float32)


def mel(
    signal: Any,
    sample_rate: int,
    *,
    like: str = "librosa",
    frame_length: int | None = None,
    frame_step: int | None = None,
    n_fft: int | None = None,
    mels: int | None = None,
    fmin: float | None = None,
    fmax: float | None = None,
    center: bool | None = None,
    log: str | None = None,
    device: str = "cpu",
) -> Any:
    """Compute a mel spectrogram. A keyword that is left out has the framework's default.

    signal: (..., samples), of floats whose full scale is 1.
    sample_rate: in hertz.
    like: "librosa", "torch", "tf" or "kaldi", whose arithmetic, defaults and axis order apply.
    frame_length, frame_step: the window's length and the hop, in samples. "tf" has no default for either.
    n_fft: the size of the FFT.
    mels, fmin, fmax: how many bands, and where in hertz the lowest starts and the highest ends.
    center: centre the frames on their steps, padding both ends.
    log: "db", as `librosa.power_to_db`, or "ln", which is `ln(x + 1e-6)`. "kaldi" always takes its own.
    device: "cpu", "numpy" or "cuda".

    Returns float32: (..., mels, frames) for "librosa" and "torch", and else (..., frames, mels). Warns of
    bands that cover no FFT bin, and of a signal too short for one frame. Raises `ValueError` for a bad
    argument, and for NaN or infinite samples.

    >>> mel(np.zeros(16000), 16000, like="kaldi", mels=80, device="numpy").shape
    (98, 80)
    """
    backend = load_backend(device)
    rule = MEL_RULES[choice(like, "like", MEL_RULES)]
    plan = MelSettings(frame_length, frame_step, n_fft, mels, fmin, fmax, center, log).plan(rule, sample_rate)
    source = float_samples(signal, "signal", backend)
    *leading, samples = source.shape
    if leading and samples <= _MOST_CHANNELS < leading[-1]:
        message = f"a signal of shape {source.shape} seems to have its channels last; time must be last"
        warn_caller(message)
    result = apply_mel(backend, source.reshape((math.prod(leading), samples)), plan)
    warn_of_gaps(plan, samples, lambda message: warn_caller(f"the signal {message}"))
    return backend.deliver(result.reshape((*leading, *result.shape[1:])), signal)


@dataclass(frozen=True)
class MelSettings:
    """What a caller may change in a framework's rule. None keeps its default."""

    frame_length: int | None = None
    frame_step: int | None = None
    n_fft: int | None = None
    mels: int | None = None
    fmin: float | None = None
    fmax: float | None = None
    center: bool | None = None
    log: str | None = None

    def applied_to(self, rule: MelRule) -> MelRule:
        """The rule with the settings that hold at any sample rate. All that can be checked so far is."""
        _count(self.frame_length, "frame_length", MAX_FFT)
        _count(self.frame_step, "frame_step", _MAX_COUNT)
        _count(self.n_fft, "n_fft", MAX_FFT)
        if not rule.step and None in (self.frame_length, self.frame_step):
            raise ArgumentError(
                f"this framework has no default for {option('frame_length')} or {option('frame_step')}; "
                "give both"
            )
        if self.frame_length and self.n_fft:
            _require_fit(self.frame_length, self.n_fft)
        if self.log is not None and rule.log:
            raise ArgumentError(f"this framework always takes a log of its own, so leave out {option('log')}")
        rule = rule._replace(
            mels=_count(self.mels, "mels", MAX_MELS) or rule.mels,
            fmin=rule.fmin if self.fmin is None else real_number(self.fmin, "fmin"),
            fmax=rule.fmax if self.fmax is None else real_number(self.fmax, "fmax"),
            center=rule.center if self.center is None else switch(self.center, "center"),
            log=rule.log if self.log is None else LOGS[choice(self.log, "log", LOGS)],
        )
        if rule.fmin < 0:
            raise ArgumentError(f"{option('fmin')} must be at least 0 Hz, not {rule.fmin:g}")
        if rule.fmax is not None and not (rule.fmax_counts_back and rule.fmax <= 0):
            _require_range(rule.fmin, rule.fmax)
        return rule

    def plan(self, rule: MelRule, sample_rate: int) -> MelPlan:
        rule, rate = self.applied_to(rule), _whole_rate(sample_rate)
        length = self.frame_length or (rule.length(rate) if rule.length else self.n_fft or rule.n_fft) or 0
        step = self.frame_step or (rule.step(rate, length) if rule.step else 0)
        if not length or not step:
            raise ArgumentError(
                f"the default {option('frame_length')} or {option('frame_step')} is less than one sample; "
                "give it"
            )
        length = _count(length, "frame_length", MAX_FFT)
        n_fft = self.n_fft or (max(rule.n_fft, length) if rule.n_fft else 1 << (length - 1).bit_length())
        _require_fit(length, n_fft)

        nyquist = rate / 2
        fmax = (rule.top_bin(rate) if rule.top_bin else nyquist) if rule.fmax is None else rule.fmax
        if fmax <= 0:
            fmax += nyquist
        for name, hertz in (("fmin", rule.fmin), ("fmax", fmax)):
            if hertz > nyquist:
                raise ArgumentError(
                    f"{option(name)} is {hertz:g} Hz, and {rate} Hz audio ends at {nyquist:g} Hz, "
                    "its Nyquist frequency"
                )
        _require_range(rule.fmin, fmax)
        return plan_mel(rule, rate, length, int(step), int(n_fft), fmax)


def float_samples(signal: Any, name: str, backend: Backend) -> Array:
    source = numeric_array(signal, name, backend, "biuf")
    if source.dtype.kind != "f":
        raise ArgumentError(
            f"{name} must hold floats from -1 to 1, not {source.dtype}; divide int16 samples by 32768"
        )
    if not source.shape:
        raise ArgumentError(f"{name} must have at least one axis, and this is a single number")
    return backend.convert(source, _FLOAT32)


def apply_mel(backend: Backend, signals: Array, plan: MelPlan, frames: int | None = None) -> Array:
    """The features of float32 (signals, samples). With `frames`, they are cut or go on as silence."""
    rows, samples = signals.shape
    count, before, after, edge = plan.frames(samples)
    frames = count if frames is None else frames
    count, shape = min(count, frames), (rows, *plan.shape(frames))
    if not rows or not frames:
        return backend.adopt(np.empty(shape, _FLOAT32))
    if isinstance(signals, np.ndarray):
        padded = rows * (samples + max(before, 0) + after) if before or after else 0
        require_memory(4 * (math.prod(shape) + padded), f"a result of shape {shape[rows == 1 :]}")
        if padded:
            mode: Any = edge
            signals = np.pad(signals, ((0, 0), (max(before, 0), after)), mode)[:, max(-before, 0) :]
    elif before or after:
        selection = extended(samples, -before, samples + after, edge)
        signals = backend.gather(signals, [None, selection], np.float32(0) if edge == "constant" else None)
    return backend.mel(signals, plan, count, frames - count)


def warn_of_gaps(plan: MelPlan, samples: int, warn: Warn) -> None:
    if not plan.frames(samples).count:
        warn(f"is too short for one frame of {len(plan.window):,} samples, so the result has none")
    elif empty := plan.empty_bands:
        warn(
            f"gets nothing in {empty} of {plan.filters.bands} mel bands, as they cover no FFT bin; "
            f"lower {option('mels')} or raise {option('n_fft')}"
        )


def _count(value: Any, name: str, most: int) -> int:
    """0 stands for None."""
    if (number := 0 if value is None else whole_number(value, name, 1)) > most:
        raise LimitError(f"{option(name)} is {number:,}, and the limit is {most:,}")
    return number


def _whole_rate(value: Any) -> int:
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    return _count(
        whole_number(int(value) if is_whole_float else value, "sample_rate", 1), "sample_rate", _MAX_COUNT
    )


def _require_fit(length: int, n_fft: int) -> None:
    if length > n_fft:
        raise ArgumentError(f"{option('n_fft')} must be at least the window's {length} samples, not {n_fft}")


def _require_range(fmin: float, fmax: float) -> None:
    if fmin >= fmax:
        raise ArgumentError(
            f"{option('fmin')} must be below {option('fmax')}, and they are {fmin:g} and {fmax:g} Hz"
        )
