"""How many frames a signal has, and where they lie."""

from typing import NamedTuple

from preshape.errors import ArgumentError

FRAMEWORKS = ("tf", "torch", "librosa", "kaldi")
_CENTRED_EDGES = {"torch": "reflect", "kaldi": "symmetric"}


class Framing(NamedTuple):
    """Frame `k` starts at `k * step - before`."""

    count: int  # type: ignore[assignment]
    before: int
    """Negative where the first frame starts inside the signal, as Kaldi's can."""
    after: int
    """How far the last frame reaches past the end; never negative."""
    edge: str
    """What lies outside the signal: "constant", "reflect" or "symmetric"."""


def plan_frames(samples: int, length: int, step: int, pad_end: bool, center: bool, like: str) -> Framing:
    if not center:
        before, count = 0, -(-samples // step) if pad_end else 1 + (samples - length) // step
    elif like == "kaldi":
        before, count = length // 2 - step // 2, (samples + step // 2) // step
    else:
        before = length // 2
        count = 1 + (samples + 2 * before - length) // step
        if like == "torch" and before >= samples:
            raise ArgumentError(
                f"torch centres frames of {length} only on a signal longer than {before}, and this has "
                f'{samples} samples; `like="librosa"` pads with zeros instead'
            )
    after = max((count - 1) * step - before + length - samples, 0) if count > 0 else 0
    return Framing(
        max(count, 0), before, after, _CENTRED_EDGES.get(like, "constant") if center else "constant"
    )
