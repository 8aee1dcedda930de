"""How many frames a signal has, and where they lie."""

from typing import Literal, NamedTuple

from preshape.errors import ArgumentError, option


class FramingRule(NamedTuple):
    """How a framework centres frames and samples its windows."""

    like: str
    edge: str = "constant"
    """What centred frames see outside the signal."""
    mirrors_once: bool = False
    """Whether a signal is refused if one mirror image of it does not fill the first frame."""
    centers_on_steps: bool = False
    """Whether a frame is centred on the middle of its step, or else on the start."""
    symmetric_windows: Literal["none", "odd", "all"] = "none"
    """The lengths at which a window ends as it starts. The others are periodic."""


class Framing(NamedTuple):
    """Frame `k` starts at `k * step - before`."""

    count: int  # type: ignore[assignment]
    before: int
    """Negative where the first frame starts inside the signal, as Kaldi's can."""
    after: int
    """How far the last frame reaches past the end; never negative."""
    edge: str
    """What lies outside the signal: "constant", "reflect" or "symmetric"."""


def plan_frames(
    samples: int, length: int, step: int, pad_end: bool, center: bool, rule: FramingRule
) -> Framing:
    if not center:
        before, count = 0, -(-samples // step) if pad_end else 1 + (samples - length) // step
    elif rule.centers_on_steps:
        before, count = length // 2 - step // 2, (samples + step // 2) // step
    else:
        before = length // 2
        count = 1 + (samples + 2 * before - length) // step
        if rule.mirrors_once and before >= samples:
            raise ArgumentError(
                f"{rule.like} centres frames of {length} only on a signal longer than {before}, and this "
                f"has {samples} samples; {option('like', 'librosa')} pads with zeros instead"
            )
    after = max((count - 1) * step - before + length - samples, 0) if count > 0 else 0
    return Framing(max(count, 0), before, after, rule.edge if center else "constant")
