"""What a codec library logs while it works for us. Left alone, Python would print it."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

_captured: ContextVar[list[str] | None] = ContextVar("captured", default=None)


@contextlib.contextmanager
def capture_log(name: str) -> Iterator[list[str]]:
    """The warnings and errors that this thread sends to a logger. Other threads log as ever."""
    filters = logging.getLogger(name).filters
    messages: list[str] = []
    token = _captured.set(messages)
    filters.append(_divert)  # not `addFilter`: each thread adds and removes a copy, so no lock is needed
    try:
        yield messages
    finally:
        filters.remove(_divert)
        _captured.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (messages := _captured.get()) is None or record.levelno < logging.WARNING:
        return True
    messages.append(record.getMessage())
    return False
