"""`resize` from a JPEG to a JPEG, as it was decided for an earlier one with the same size and metadata.

A dataset's pictures mostly differ in their values alone, and deciding how to convert, plan and store a small
one takes longer than its codecs do. A JPEG's header says all that those decisions depend on.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, load_backend
from preshape.io.picture import Metadata, Picture, codec_for
from preshape.io.picture.formats import load_codec
from preshape.recipes.applying import bound
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Form, plan
from preshape.run import Job, Task
from preshape.run.task import Precedent, Shortcut, give_up

_ENDINGS = (".jpg", ".JPG", ".jpeg", ".JPEG")
_MOST_KINDS = 256
_MOST_VALUES = 1 << 20
"""Of a source or a result."""


class _Way(NamedTuple):
    metadata: Metadata
    """The source's. Other files with the same size and mode may have other metadata."""
    batch_shape: tuple[int, ...]
    resize: Callable[[Array], Array]
    shape: tuple[int, ...]
    encode: Callable[[NDArray[Any]], bytes]
    precedent: Precedent


class JpegShortcuts:
    """Those of one run's operation, which several threads may share."""

    def __init__(self) -> None:
        self._ways: dict[Hashable, _Way] = {}

    def for_job(self, job: Job) -> Shortcut | None:
        suits = self._ways and job.input.endswith(_ENDINGS) and job.output.endswith(_ENDINGS)
        return self._take if suits and not job.sidecars else None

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
            source.format != "JPEG"
            or not task.output.endswith(_ENDINGS)
            or source.turned
            or pipeline.read.fast_decode
            or first.metadata.placement
            or first.mode == "cmyk"
            or first.pixels.dtype != np.uint8
            or pipeline.read.color not in (None, first.mode)
            or stored.pixels is not made.frames[0].pixels
            or max(first.pixels.size, stored.pixels.size) > _MOST_VALUES
            or done.device in (None, "numpy")  # which may yet change
            or done.warnings
            or done.notes
        ):
            return
        jpeg: Any
        jpeg, quality = codec_for(task.output, made, quality)
        channels = 3 if first.mode == "rgb" else 1
        operations = plan(pipeline, Form(first.size, first.size, channels, first.pixels.dtype))
        if len(self._ways) >= _MOST_KINDS:
            self._ways.clear()
        self._ways[first.size, first.mode] = _Way(
            first.metadata,
            (1, *first.size, channels),
            bound(operations, load_backend(str(done.device))),
            stored.pixels.shape,
            jpeg.encoder_like(stored, quality, task.warn),
            task.as_precedent(),
        )

    def _take(self, data: bytes) -> tuple[bytes, Precedent] | None:
        if not data.startswith(b"\xff\xd8\xff"):
            return None
        jpeg: Any = load_codec("JPEG")
        header = jpeg.read_header(data, give_up)
        if (way := self._ways.get((header.size, header.mode))) is None:
            return None
        metadata, batch_shape, resize, shape, encode, precedent = way
        if header.metadata is not metadata and header.metadata != metadata:
            return None
        if (pixels := jpeg.decode_if_sound(data, header)) is None:
            return None
        return encode(np.asarray(resize(pixels.reshape(batch_shape))).reshape(shape)), precedent
