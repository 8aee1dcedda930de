"""Whole processes: run one, race several, and learn one's peak memory."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.measure import OURS, Row

PRESHAPE = (sys.executable, "-m", "preshape_cli")
SCRIPT = (sys.executable, Path(__file__).with_name("scripts.py"))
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
    """The peak resident memory, in MB, of the command's largest process."""
    return int(run([sys.executable, "-S", "-c", _LAUNCHER, *command])) * 1024 / 1e6


def race_commands(
    case: str, commands: Mapping[str, Sequence[object]], root: Path, suffix: str = "", rounds: int = 5
) -> Row:
    """Each command lacks only its output, which is named after it. The best round has warm caches."""
    best = dict.fromkeys(commands, float("inf"))
    for turn in range(rounds):
        for name, command in commands.items():
            if turn and name != OURS and best[name] > 2 * min(t for peer, t in best.items() if peer != OURS):
                continue  # too far behind the fastest peer for another run to matter
            output = root / f"{name}{suffix}"
            shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            os.sync()
            started = time.perf_counter()
            run([*command, output])
            best[name] = min(best[name], time.perf_counter() - started)
    return Row(case, best)
