"""An operation for real worker processes, which import it from here. A file's text tells it how to behave."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from benchmarks.loopback import wait_until
from preshape.atomic import atomic_file
from preshape.errors import FileError
from preshape.run import Operation


@dataclass(frozen=True)
class CopyUpper(Operation):
    command = "copy"

    def __call__(self, task):
        source = Path(task.input)
        text = source.read_text()
        if text == "bad":
            raise FileError("is bad")
        with atomic_file(task.output) as file:
            file.write(text.upper().encode())
            if text == "poison":
                os.kill(os.getpid(), signal.SIGKILL)
            if text == "hold":  # stays in the middle of its write until the test lets go
                (source.parent / f".held-by-{os.getpid()}").touch()
                wait_until((source.parent / ".release").exists)
        task.result.worker = os.getpid()
