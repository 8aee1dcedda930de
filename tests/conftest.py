import os
from pathlib import Path

# Set before numba is imported. Its cache does not tell checked code from unchecked, so tests keep their own.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-kernels"))

import io
import json
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from preshape_cli.main import execute

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=HealthCheck,
)
settings.load_profile("quick")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs `preshape` in this process, with an empty folder as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfd.readouterr()
        code = execute([str(argument) for argument in arguments])
        return Result(code, *capfd.readouterr())

    return run


def pytest_addoption(parser):
    parser.addoption("--device", help="Run the tests that take a device on this one alone.")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--device")
        metafunc.parametrize("device", [chosen] if chosen else ["numpy", "cpu"])
