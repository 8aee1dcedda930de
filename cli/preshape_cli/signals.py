"""Ctrl-C, `kill` and a closed terminal all stop a run in the same way. Imported before anything slow."""

import os
import signal
import time

EXIT_CODE = 130
MESSAGE = "interrupted; finished outputs are whole, and --skip-existing resumes a run"
_NUMBERS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SECONDS_TO_CLEAN_UP = 2

interrupted_at: float | None = None


def exit_on_signals() -> None:
    """For the first imports: there is nothing to clean up, and an exception would show a traceback."""
    _handle_with(_exit)


def raise_on_signals() -> None:
    _handle_with(_raise)


def ignore_signals() -> None:
    _handle_with(signal.SIG_IGN)


def _handle_with(handler: "signal._HANDLER") -> None:
    for number in _NUMBERS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def _exit(number: int, frame: object) -> None:
    try:
        os.write(2, f"error: {MESSAGE}\n".encode())
    finally:
        os._exit(EXIT_CODE)


def _raise(number: int, frame: object) -> None:
    """A second signal close behind the first does not cut the cleaning short."""
    global interrupted_at
    if interrupted_at is None or time.monotonic() > interrupted_at + _SECONDS_TO_CLEAN_UP:
        interrupted_at = time.monotonic()
        raise KeyboardInterrupt
