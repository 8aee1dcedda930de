"""A real Dask scheduler and worker processes on 127.0.0.1, for the benchmark and the tests."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

_LOOPBACK_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LoopbackCluster:
    """Use as a context manager. `folder` takes the logs, and is the processes' working directory."""

    def __init__(self, folder: Path, environment: dict[str, str] | None = None) -> None:
        self.folder = folder
        self._environment = os.environ | (environment or {})
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> "LoopbackCluster":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            self.kill(process)

    def start_scheduler(self, environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        description = self.folder / "scheduler.json"
        description.unlink(missing_ok=True)
        process = self._start("scheduler", ["--port", "0", "--scheduler-file", str(description)], environment)
        wait_until(lambda: description.exists() and description.read_text().endswith("}"))
        self.address = json.loads(description.read_text())["address"]
        return process

    def start_worker(self, *flags: str, environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        arguments = [self.address, "--nthreads", "1", "--local-directory", str(self.folder), *flags]
        return self._start("worker", arguments, environment)

    def wait_for_workers(self, count: int) -> None:
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == count)

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """With its children: a worker runs below a nanny that would restart it."""
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(
        self, role: str, arguments: list[str], environment: dict[str, str] | None
    ) -> subprocess.Popen[bytes]:
        with open(self.folder / f"{role}.log", "ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{role}", *_LOOPBACK_ONLY, *arguments],
                cwd=self.folder,
                env=self._environment | (environment or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process


def wait_until(condition, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {seconds} s")
        time.sleep(0.01)
