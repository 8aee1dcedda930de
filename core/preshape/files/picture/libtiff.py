"""Hears the errors of the libtiff inside Pillow, which would print them and, for YCbCr, decode on."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator

from PIL import _imaging

from preshape.errors import Warn

_thread = threading.local()
_on_error = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(lambda *_: setattr(_thread, "failed", True))

with contextlib.suppress(AttributeError, OSError):  # a Pillow that has libtiff linked in hides the function
    ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(_on_error)


@contextlib.contextmanager
def damage_told(warn: Warn) -> Iterator[None]:
    _thread.failed = False
    yield
    if _thread.failed:
        warn("the TIFF data is damaged, so part of the picture may be wrong")
