"""The pages that Pillow's libtiff decodes. It would print its errors and decode on, so they are caught."""

import contextlib
import ctypes
import io
import os
import struct
import threading
from collections.abc import Iterator
from dataclasses import replace

import tifffile
from PIL import Image, _imaging

from preshape.errors import Warn
from preshape.io.damage import damaged_pixels
from preshape.io.picture.exif import ORIENTATION
from preshape.io.picture.model import Frame, Metadata
from preshape.io.picture.orientation import turn_back
from preshape.io.picture.pillow import frame_of, open_header

_Handler = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
_locks: dict[int, threading.Lock] = {}
"""By process, so that a forked child does not wait for its parent's thread."""


class _Listener:
    """libtiff has one handler for the process. This one hands other threads' errors to the previous one."""

    thread = previous = 0
    failed = False


def read_with_pillow(page: tifffile.TiffPage, metadata: Metadata, file: io.BytesIO, warn: Warn) -> Frame:
    """The header of `file` is changed to point at the page, so that Pillow need not walk to it."""
    layout = page.parent.tiff
    file.seek(layout.offsetsize)
    file.write(struct.pack(layout.offsetformat, page.offset))
    file.seek(0)
    image = open_header(file, "TIFF")
    turned = image.getexif().get(ORIENTATION, 1)  # as Pillow loads it
    # With its memory in place, Pillow does not apply the pixel limit of the process.
    image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im
    with _warn_of_errors(warn):
        image.load()
    if image.mode not in ("1", "L", "P", "RGB", "YCbCr"):
        warn(f"the {image.mode} colours were converted to RGB")
        if metadata.icc and metadata.icc[16:20] != b"RGB ":  # it would mislead
            metadata = replace(metadata, icc=None)
    frame = frame_of(image, metadata)
    return replace(frame, pixels=turn_back(frame.pixels, turned))


def _on_error(*arguments: int) -> None:
    if threading.get_ident() == _Listener.thread:
        _Listener.failed = True
    elif _Listener.previous:
        _Handler(_Listener.previous)(*arguments)


_HANDLER = _Handler(_on_error)


@contextlib.contextmanager
def _warn_of_errors(warn: Warn) -> Iterator[None]:
    try:
        set_handler = ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler
    except (AttributeError, OSError):  # a Pillow that has libtiff linked in hides the function
        set_handler = None
    if set_handler is None:
        yield
        return
    set_handler.restype = ctypes.c_void_p
    with _locks.setdefault(os.getpid(), threading.Lock()):
        _Listener.thread, _Listener.failed = threading.get_ident(), False
        _Listener.previous = set_handler(_HANDLER)
        try:
            yield
        finally:
            set_handler(ctypes.c_void_p(_Listener.previous))
        if _Listener.failed:
            warn(damaged_pixels("TIFF"))
