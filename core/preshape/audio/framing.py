"""The library's `frame` in flat memory: the frames of one call on the whole signal, a batch at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.audio import FRAMING_RULES
from preshape.io.array import Readable
from preshape.machine import require_memory
from preshape.ops.arguments import element
from preshape.ops.frame import frame
from preshape.ops.pad import mirror_pad
from preshape.plans.framing import Framing, plan_frames
from preshape.plans.mirror import TABLE_BYTES_PER_POSITION

BATCH_VALUES = 1 << 18
_COPIES_OF_A_FRAME = 4


@dataclass(frozen=True)
class Framer:
    length: int
    step: int
    pad_end: bool
    pad_value: float
    center: bool
    window: str | None
    like: str
    device: str
    keeps_end: bool = False
    """Whether the samples after the framework's last frame make one more, which `length_of` cuts short."""

    def plan(self, samples: int) -> Framing:
        plan = self._framework_plan(samples)
        start = plan.count * self.step - plan.before
        covered = start - self.step + self.length if plan.count else 0
        return (
            plan._replace(count=plan.count + 1) if self.keeps_end and max(start, covered) < samples else plan
        )

    def length_of(self, samples: int, index: int) -> int:
        count, before, *_ = self._framework_plan(samples)
        return self.length if index < count else samples - (index * self.step - before)

    def _framework_plan(self, samples: int) -> Framing:
        return plan_frames(
            samples, self.length, self.step, self.pad_end, self.center, FRAMING_RULES[self.like]
        )

    def require_memory(self, samples: int, bytes_across: int) -> None:
        """A batch is never less than one frame, of `bytes_across` for each step in time."""
        if self.plan(samples).count:
            tables = TABLE_BYTES_PER_POSITION if self.window or self.center else 0
            size = self.length * (_COPIES_OF_A_FRAME * bytes_across + tables)
            require_memory(size, f"a frame of {self.length:,} samples")

    def span(self, samples: int, index: int) -> tuple[int, int]:
        """Where a frame starts and stops, which for a padded one is outside the signal."""
        start = index * self.step - self.plan(samples).before
        return start, start + self.length

    def frame_stream(self, blocks: Iterator[NDArray[Any]], samples: int, axis: int) -> Iterator[NDArray[Any]]:
        """Batches of the frames of a signal that arrives in blocks along `axis`, `samples` long in all."""
        count, before, after, edge = self.plan(samples)
        signal = _SlidingBuffer(blocks, axis)
        batch = max(1, BATCH_VALUES // (max(self.length, self.step) * signal.values_across))
        mirrored = edge != "constant"
        for first in range(0, count if self.length else 0, batch):
            start = first * self.step - before
            stop = start + (min(batch, count - first) - 1) * self.step + self.length
            # A mirror image can reach further into the signal than the frames that show it.
            low = max(min(start, samples - 1 - after) if mirrored else min(start, samples), 0)
            high = min(max(stop, 1 - start) if mirrored else max(stop, 0), samples)
            part = signal.take(low, high)
            widths = (max(-start, 0), max(stop - samples, 0))
            if any(widths):
                part = self._extend(part, widths, axis, edge)
            origin = low - widths[0]
            yield self._frame(_cut(part, start - origin, stop - origin, axis), axis)
        for _ in blocks:  # damage after the last frame is still damage
            pass

    def frame_array(
        self, array: Readable, axis: int, convert: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> Iterator[NDArray[Any]]:
        """The frames of an array, in pieces that follow each other in C order."""
        samples = array.shape[axis]
        across = math.prod(array.shape[1:axis] + array.shape[axis + 1 :])
        if axis == 0:
            size = max(1, BATCH_VALUES // across)
            blocks = (convert(array[start : start + size]) for start in range(0, max(samples, 1), size))
            yield from self.frame_stream(blocks, samples, 0)
        elif rows := BATCH_VALUES // (across * max(samples, self.plan(samples).count * self.length)):
            for start in range(0, len(array), rows):
                yield self._frame(convert(array[start : start + rows]), axis, self.pad_end, self.center)
        else:
            for row in range(len(array)):
                yield from self.frame_array(array[row], axis - 1, convert)

    def _frame(self, signal: NDArray[Any], axis: int, pad_end: bool = False, center: bool = False) -> Any:
        return frame(
            signal,
            self.length,
            self.step,
            pad_end=pad_end,
            pad_value=self.pad_value,
            axis=axis,
            center=center,
            window=self.window,
            like=self.like,
            device=self.device,
        )

    def _extend(self, part: NDArray[Any], widths: tuple[int, int], axis: int, edge: str) -> Any:
        paddings = [widths if each == axis else (0, 0) for each in range(part.ndim)]
        if edge == "constant":
            return np.pad(part, paddings, constant_values=element(self.pad_value, "pad_value", part.dtype))
        return mirror_pad(part, paddings, mode=edge, repeat=True, device=self.device)


class _SlidingBuffer:
    """Slices of a signal that arrives in blocks, at least one. No slice may start before the last did."""

    def __init__(self, blocks: Iterator[NDArray[Any]], axis: int) -> None:
        self._blocks, self._axis = blocks, axis
        self._held, self._start = next(blocks), 0
        self.values_across = math.prod(self._held.shape[:axis] + self._held.shape[axis + 1 :])

    def take(self, start: int, stop: int) -> NDArray[Any]:
        end = self._start + self._held.shape[self._axis]
        if end < stop:
            parts = [_cut(self._held, start - self._start, None, self._axis)]
            while end < stop:
                block = next(self._blocks)
                if end + block.shape[self._axis] > start:
                    parts.append(_cut(block, max(start - end, 0), None, self._axis))
                end += block.shape[self._axis]
            self._held, self._start = np.concatenate(parts, self._axis), start
        return _cut(self._held, start - self._start, stop - self._start, self._axis)


def _cut(array: NDArray[Any], start: int, stop: int | None, axis: int) -> NDArray[Any]:
    return array[(slice(None),) * axis + (slice(start, stop),)]
