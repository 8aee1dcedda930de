"""What a Dask cluster costs: two local workers beside `--jobs 2`, and the scheduler's time per chunk."""

import filecmp
import io
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
from PIL import Image

from benchmarks.loopback import LoopbackCluster
from preshape.batch.cluster import LARGEST_CHUNK, run_on_cluster
from preshape.batch.jobs import Job, Outcome

_ROOT = Path(__file__).parents[1]
_DISTINCT_PICTURES = 100


def measure_cluster(pictures: int = 3000, rounds: int = 3, chunks: int = 400) -> dict[str, float]:
    """Whole commands, 640x480 JPEG to 224x224, the best of `rounds`. The workers are already running."""
    with (
        tempfile.TemporaryDirectory() as root,
        LoopbackCluster(Path(root), {"PYTHONPATH": str(_ROOT)}) as cluster,
    ):
        scheduler = psutil.Process(cluster.start_scheduler().pid)
        cluster.start_worker()
        cluster.start_worker()
        names = _make_pictures(Path(root, "photos"), pictures)
        cluster.wait_for_workers(2)
        times = [
            (_resize(root, "local", "--jobs", "2"), _resize(root, "remote", "--scheduler", cluster.address))
            for _ in range(rounds)
        ]
        same, *_ = filecmp.cmpfiles(Path(root, "local"), Path(root, "remote"), names, shallow=False)
        if same != names:
            raise RuntimeError("the cluster's outputs are not those of the local run")
        scheduler_seconds, client_seconds = _seconds_per_chunk(cluster.address, scheduler, chunks)
    local, remote = map(min, zip(*times, strict=True))
    return {
        "pictures": pictures,
        "local_seconds": local,
        "cluster_seconds": remote,
        "ratio": remote / local,
        "files_per_chunk": LARGEST_CHUNK,
        "scheduler_seconds_per_chunk": scheduler_seconds,
        "client_seconds_per_chunk": client_seconds,
        "estimated_files_per_second": LARGEST_CHUNK / max(scheduler_seconds, client_seconds),
    }


def report_only(job: Job, outcome: Outcome) -> None:
    """No work, and an outcome of the usual size."""
    outcome.device = "cpu"
    outcome.details = {"scale": [0.35, 0.47], "offset": [0, 0], "shape": [224, 224, 3], "dtype": "uint8"}


def _make_pictures(folder: Path, count: int) -> list[str]:
    photo, encoded = Image.open(_ROOT / "samples/astronaut.jpg").resize((800, 800), Image.BICUBIC), []
    for shift in range(_DISTINCT_PICTURES):
        encoded.append(io.BytesIO())
        photo.crop((shift, 3 * shift, shift + 640, 3 * shift + 480)).save(encoded[-1], "JPEG", quality=90)
    folder.mkdir()
    names = [f"{number:06}.jpg" for number in range(count)]
    for number, name in enumerate(names):
        (folder / name).write_bytes(encoded[number % len(encoded)].getvalue())
    return names


def _resize(root: str, output: str, *flags: str) -> float:
    shutil.rmtree(Path(root, output), ignore_errors=True)
    command = [sys.executable, "-m", "preshape_cli", "resize", "photos", "-o", output, "--size", "224", "-q"]
    started = time.perf_counter()
    subprocess.run([*command, *flags], cwd=root, check=True)
    return time.perf_counter() - started


def _seconds_per_chunk(address: str, scheduler: psutil.Process, chunks: int) -> tuple[float, float]:
    """Processor time of the scheduler and of this process, for full chunks."""
    from benchmarks.cluster import report_only  # by the name that workers know, even when this is __main__

    jobs = [Job(f"photos/{number:08}.jpg", None) for number in range(chunks * LARGEST_CHUNK)]
    with (
        mock.patch("preshape.batch.cluster.chunk_size", lambda *_: LARGEST_CHUNK),
        run_on_cluster(report_only, jobs, address) as outcomes,
    ):
        before = sum(scheduler.cpu_times()[:2]), time.process_time()
        if sum(outcome.device == "cpu" for outcome in outcomes) != len(jobs):
            raise RuntimeError("not every job was done")
        after = sum(scheduler.cpu_times()[:2]), time.process_time()
    return (after[0] - before[0]) / chunks, (after[1] - before[1]) / chunks


if __name__ == "__main__":
    print(measure_cluster())
