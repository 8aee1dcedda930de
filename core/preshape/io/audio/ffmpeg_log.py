"""The errors that FFmpeg only logs, while it carries on with wrong or missing samples.

PyAV mutes that log for the whole process. It is turned on while any thread is in FFmpeg for us, and put back.
"""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from typing import TypeVar

import av

from preshape.errors import Warn
from preshape.io.damage import Damage

_Block = TypeVar("_Block")
_ALREADY_HANDLED = ("Header missing", "CRC mismatch", "File ended prematurely")
"""`mpeg_frames` and `check_matroska` tell these from tags and other harmless cases."""
_ABOUT_SAMPLES = re.compile(r"(?i)sample|STSC|STTS|broken header")

_lock = threading.Lock()
_listeners = 0
_settings_before: tuple[int | None, bool] = (None, True)


class ErrorLog:
    """What FFmpeg says while it opens and decodes one file."""

    def __init__(self) -> None:
        self._errors: list[tuple[set[str], str]] = []
        self._loggers: set[str] = set()

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        with _logging_errors(), av.logging.Capture() as messages:
            yield
        self._errors += [(set(logger.split(",")), message.strip()) for _, logger, message in messages]

    def listen_to(self, demuxer: str, decoders: set[str]) -> None:
        """Once the file is open, name those that read its sound. Any others speak of the video."""
        self._loggers = {demuxer, *decoders}
        # These two meet damage as they read ahead. The others mostly complain of covers, chapters and tags.
        if demuxer not in ("matroska", "asf"):
            self._errors = [
                each for each in self._errors if each[0] & decoders or _ABOUT_SAMPLES.search(each[1])
            ]

    def watch(self, blocks: Iterator[_Block], warn: Warn) -> Iterator[_Block]:
        """The same blocks, with a warning of the first error."""
        while True:
            with self.capturing():
                block = next(blocks, None)
            for loggers, message in self._errors:
                if loggers & self._loggers and not message.startswith(_ALREADY_HANDLED):
                    warn(Damage(f"is damaged, so some samples are wrong or missing: {message[:100]!r}"))
                    self._loggers.clear()
            self._errors.clear()
            if block is None:
                return
            yield block


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    global _listeners, _settings_before
    with _lock:
        if not _listeners:
            _settings_before = av.logging.get_level(), av.logging.get_skip_repeated()
            _apply(av.logging.ERROR, False)
        _listeners += 1
    try:
        yield
    finally:
        with _lock:
            _listeners -= 1
            if not _listeners:
                _apply(*_settings_before)


def _apply(level: int | None, skip_repeated: bool) -> None:
    av.logging.set_level(level)
    av.logging.set_skip_repeated(skip_repeated)


def _forget_other_threads() -> None:
    global _lock, _listeners
    if _listeners:
        _apply(*_settings_before)
    _lock, _listeners = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
