"""What a Dask cluster costs: two local workers beside `--jobs 2`, and the scheduler's time per chunk."""

import filecmp
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

from benchmarks.datasets import photographs
from benchmarks.loopback import LoopbackCluster
from benchmarks.measure import OURS, Row, Table
from benchmarks.process import PRESHAPE
from preshape.run import Job, Result
from preshape.run.work import Done
from preshape.workers.cluster import connect
from preshape.workers.feeder import LARGEST_CHUNK, feed

_ROOT = Path(__file__).parents[1]


def cluster(pictures: int = 3000, rounds: int = 3, chunks: int = 400) -> Iterator[Table]:
    """Whole commands, 640x480 JPEG to 224x224, the best of `rounds`. The workers are already running."""
    with (
        tempfile.TemporaryDirectory() as root,
        LoopbackCluster(Path(root), {"PYTHONPATH": str(_ROOT)}) as loopback,
    ):
        scheduler = psutil.Process(loopback.start_scheduler().pid)
        loopback.start_worker()
        loopback.start_worker()
        names = photographs(Path(root, "photos"), pictures, (640, 480))
        loopback.wait_for_workers(2)
        times = [
            (_resize(root, "local", "--jobs", "2"), _resize(root, "remote", "--scheduler", loopback.address))
            for _ in range(rounds)
        ]
        same, *_ = filecmp.cmpfiles(Path(root, "local"), Path(root, "remote"), names, shallow=False)
        if same != names:
            raise RuntimeError("the cluster's outputs are not those of the local run")
        scheduler_seconds, client_seconds = _seconds_per_chunk(loopback.address, scheduler, chunks)
    local, remote = map(min, zip(*times, strict=True))
    rate = round(LARGEST_CHUNK / max(scheduler_seconds, client_seconds), -3)
    note = (
        "Two local workers, already running; the target is at most 1.3x the time. A chunk of "
        f"{LARGEST_CHUNK} files costs the scheduler {scheduler_seconds * 1e3:.1f} ms of processor time "
        f"and the client {client_seconds * 1e3:.1f} ms. From that, one scheduler can feed an **estimated** "
        f"{rate:,.0f} files a second; no cluster of that size has been run."
    )
    row = Row(f"{pictures:,} of 640x480", {OURS: remote, "--jobs 2": local})
    yield Table("A Dask cluster", [row], None, round(1 / 1.3, 2), note)


def report_only(jobs: Iterator[Job]) -> Iterator[Done]:
    """No work, and results of the usual size."""
    for job in jobs:
        result = Result(job.input, job.output)
        result.device, result.scale, result.offset = "cpu", (0.35, 0.47), (0, 0)
        result.shape, result.dtype = (224, 224, 3), "uint8"
        yield result, None, None


def _resize(root: str, output: str, *flags: str) -> float:
    shutil.rmtree(Path(root, output), ignore_errors=True)
    command = [*PRESHAPE, "resize", "photos", "-o", output, "--size", "224", "-q"]
    started = time.perf_counter()
    subprocess.run([*command, *flags], cwd=root, check=True)
    return time.perf_counter() - started


def _seconds_per_chunk(address: str, scheduler: psutil.Process, chunks: int) -> tuple[float, float]:
    """Processor time of the scheduler and of this process, for full chunks."""
    jobs = [
        Job(f"photos/{number:08}.jpg", f"small/{number:08}.jpg") for number in range(chunks * LARGEST_CHUNK)
    ]
    with (
        mock.patch("preshape.workers.feeder.chunk_size", lambda *_: LARGEST_CHUNK),
        connect(report_only, address) as pool,
    ):
        before = sum(scheduler.cpu_times()[:2]), time.process_time()
        if sum(result.device == "cpu" for _, (result, _, _) in feed(pool, jobs)) != len(jobs):
            raise RuntimeError("not every job was done")
        after = sum(scheduler.cpu_times()[:2]), time.process_time()
    return (after[0] - before[0]) / chunks, (after[1] - before[1]) / chunks
