"""The library's `mel` in flat memory: the values of one call on the whole signal, a part at a time."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from preshape.audio.framing import Framer
from preshape.backends import load_backend
from preshape.backends.numpy.mel import take_log
from preshape.io.audio.samples import to_float
from preshape.io.audio.stream import AudioStream
from preshape.ops.mel import apply_mel
from preshape.plans.mel import Log, MelPlan

# Each band of a part is a write of its own, so parts are joined until those are long.
_PART_VALUES = 1 << 20


def stream_bands(stream: AudioStream, plan: MelPlan, device: str) -> Iterator[NDArray[np.float32]]:
    """The bands before any log, as `(channels, *plan.shape(frames))` parts. The length must be exact."""
    backend, length, axis = load_backend(device), len(plan.window), plan.time_axis
    framer = Framer(length, plan.step, False, 0, plan.center, None, plan.framing.like, "numpy")
    framer.require_memory(stream.length, 4 * stream.channels)
    blocks = itertools.chain([np.empty((0, stream.channels), stream.dtype)], stream.blocks)
    planes = (np.ascontiguousarray(to_float(block, np.float32).T) for block in blocks)
    end_to_end = dataclasses.replace(plan, step=length, center=False, log=None)
    waiting: list[NDArray[np.float32]] = []
    for frames in framer.frame_stream(planes, stream.length, axis=1):
        signals = frames.reshape(stream.channels, -1)
        waiting.append(backend.deliver(apply_mel(backend, signals, end_to_end), signals))
        if len(waiting) * waiting[0].size >= _PART_VALUES:
            yield np.concatenate(waiting, axis)
            waiting.clear()
    if waiting:
        yield np.concatenate(waiting, axis)


def stream_log(parts: Iterable[NDArray[np.float32]], log: Log, spool: IO[bytes]) -> Iterator[NDArray[Any]]:
    """A log that depends on the peak keeps the parts in the empty file `spool` until it has seen them all."""
    peak = 0.0
    if log.depth:
        shapes = []
        for part in parts:
            peak = max(peak, float(part.max()))
            spool.write(part.data)
            shapes.append(part.shape)
        spool.seek(0)
        parts = (_read_part(spool, shape) for shape in shapes)
    for part in parts:
        take_log(part, log, peak)
        yield part


def _read_part(spool: IO[bytes], shape: tuple[int, ...]) -> NDArray[np.float32]:
    return np.frombuffer(bytearray(spool.read(4 * math.prod(shape))), np.float32).reshape(shape)
