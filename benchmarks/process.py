"""Whole processes: run one, and learn its peak memory."""

import subprocess
import sys
from collections.abc import Sequence

PRESHAPE = (sys.executable, "-m", "preshape_cli")
# A child's peak starts at its parent's size, so a small interpreter stands between this process and it.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(command: Sequence[object]) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command[:6]))} failed:\n{done.stderr}")
    return done.stdout


def run_measured(command: Sequence[object]) -> float:
    """The command's peak resident memory in MB."""
    return int(run([sys.executable, "-S", "-c", _LAUNCHER, *command])) * 1024 / 1e6
