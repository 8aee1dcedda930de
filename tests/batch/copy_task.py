"""A task for real worker processes, which import it from here. A file's text tells it how to behave."""

import os
import signal
from pathlib import Path

from benchmarks.loopback import wait_until
from preshape.atomic import atomic_file
from preshape.errors import FileError


def copy_upper(job, outcome):
    source = Path(job.input)
    text = source.read_text()
    if text == "bad":
        raise FileError("is bad")
    with atomic_file(job.output) as file:
        file.write(text.upper().encode())
        if text == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        if text == "hold":  # stays in the middle of its write until the test lets go
            (source.parent / f".held-by-{os.getpid()}").touch()
            wait_until((source.parent / ".release").exists)
    outcome.details = {"worker": os.getpid()}
