"""What `resize` decided for one plain picture, taken over for the others of its kind.

A dataset's pictures mostly differ in their values alone, and deciding how to convert, plan and store a small
one takes longer than its codecs do. Every file is still decoded, and checked for damage and labels, as usual.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from preshape.backends import load_backend
from preshape.io.picture import Frame, Metadata, Picture, codec_for
from preshape.machine import ALWAYS_FITS
from preshape.paths import extension_of
from preshape.recipes.applying import apply
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Form, plan
from preshape.recipes.running import size_of
from preshape.run import Task

_BYTE = np.dtype(np.uint8)
_MOST_KINDS = 256


class Shortcuts:
    """Those of one run's operation, which several threads may share."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Metadata, Callable[[Task, Frame], None]]] = {}

    def take(self, task: Task, picture: Picture, extension: str) -> bool:
        """Do the task, if the way is known."""
        frame, known = picture.frames[0], self._known.get(_kind(picture, extension))
        if known is None or (frame.metadata is not known[0] and frame.metadata != known[0]):
            return False
        known[1](task, frame)
        return True

    def learn(
        self,
        task: Task,
        pipeline: Pipeline,
        source: Picture,
        made: Picture,
        written: Picture,
        quality: int | None,
    ) -> None:
        """From a picture that went the long way, if nothing but its plan touched the values."""
        first, stored, done = source.frames[0], written.frames[0], task.result
        if (
            (kind := _kind(source, extension_of(task.output))) is None
            or pipeline.read.color not in (None, first.mode)
            or stored.pixels is not made.frames[0].pixels
            or stored.pixels.dtype != _BYTE
            or stored.pixels.size > ALWAYS_FITS // 2  # its file may need a look at the free space
            or done.device in (None, "numpy")  # which may yet change
            or done.warnings
            or done.notes
        ):
            return
        size, channels = first.size, 3 if first.mode == "rgb" else 1
        operations = plan(pipeline, Form(size_of(source), size, channels, _BYTE))
        backend, line = load_backend(str(done.device)), dict(task.lines[0])
        facts: Any = done.scale, done.offset, done.device, done.shape, done.dtype
        batch_shape, shape, metadata = (1, *size, channels), stored.pixels.shape, stored.metadata
        codec, quality = codec_for(task.output, made, quality)

        def shortcut(task: Task, frame: Frame) -> None:
            pixels = np.asarray(apply(frame.pixels.reshape(batch_shape), operations, backend)).reshape(shape)
            picture = Picture((Frame(pixels, frame.mode, metadata=metadata),))
            task.write(task.output, codec.encode(picture, quality, task.warn))
            task.lines.append(line.copy())
            result = task.result
            result.scale, result.offset, result.device, result.shape, result.dtype = facts

        if len(self._known) >= _MOST_KINDS:
            self._known.clear()
        self._known[kind] = first.metadata, shortcut


def _kind(picture: Picture, extension: str) -> Hashable:
    """All that decides a picture's way, but for its values and its metadata. None unless it is plain."""
    frame = picture.frames[0]
    if (
        len(picture.frames) > 1
        or frame.mode not in ("rgb", "gray")
        or frame.pixels.dtype != _BYTE
        or frame.key is not None
        or frame.duration is not None
        or frame.metadata.placement  # a raster, which may have a mask, a no-data value or a world file
    ):
        return None
    return extension, picture.format, frame.pixels.shape, picture.full_size, picture.turned
