"""Catches the errors of the libtiff inside Pillow, which would print them and, for YCbCr, decode on."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator

from PIL import _imaging

from preshape.errors import Warn

_Handler = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
_locks: dict[int, threading.Lock] = {}
"""By process, so that a forked child does not wait for its parent's thread."""


class _Listener:
    """libtiff has one handler for the process. This one hands other threads' errors to the previous one."""

    thread = previous = 0
    failed = False


@_Handler
def _on_error(*arguments: int) -> None:
    if threading.get_ident() == _Listener.thread:
        _Listener.failed = True
    elif _Listener.previous:
        _Handler(_Listener.previous)(*arguments)


@contextlib.contextmanager
def warn_of_errors(warn: Warn) -> Iterator[None]:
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
        _Listener.previous = set_handler(_on_error)
        try:
            yield
        finally:
            set_handler(ctypes.c_void_p(_Listener.previous))
        if _Listener.failed:
            warn("the TIFF data is damaged, so part of the picture may be wrong")
