"""Folders of JPEGs to JPEGs on all cores, from the start of the process to its end."""

import filecmp
import os
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.measure import OURS, Row, Table, check
from benchmarks.process import PRESHAPE, SCRIPT, race_commands

_POOL, _ONE_JOB = "Pillow Pool", "--jobs 1"
_MANY_CORES = 8


def folders() -> Iterator[Table]:
    """Needs no peer but Pillow."""
    cores, storage = len(os.sched_getaffinity(0)), _memory_backed()
    small, side = _size(40, 128), random.randint(16, 40)
    mixed, target = [_size(300, 900) for _ in range(150)], random.randint(128, 280)
    groups = {
        ("Small JPEGs in a folder", 1.1): [
            ("20,000 of 64x64 to 32x32", 20_000, [(64, 64)], 32),
            (f"Random: 8,000 of {small[0]}x{small[1]} to {side}x{side}", 8000, [small], side),
        ],
        ("Ordinary JPEGs in a folder", 1.6): [
            ("3,000 of 640x480 to 224x224", 3000, [(640, 480)], 224),
            (f"Random: 2,000 of 150 sizes to {target}x{target}", 2000, mixed, target),
            *[("12,000 of 640x480 to 224x224", 12_000, [(640, 480)], 224)] * (cores >= _MANY_CORES),
        ],
    }
    note = (
        f"The peer is Pillow's `resize` with `BOX` in a `multiprocessing.Pool` of {cores}. "
        f"Outputs go to {'memory-backed storage' if storage else 'the temporary folder'}."
    )
    scaling = []
    for (title, goal), cases in groups.items():
        rows = [_beside_a_pool(*case, storage) for case in cases]
        scaling += [Row(row.case, {name: row.seconds[name] for name in (OURS, _ONE_JOB)}) for row in rows]
        yield Table(title, rows, None, goal, note, unranked=[_ONE_JOB])
    goal = max(0.75 * cores, min(1.6, cores))
    yield Table(f"A folder on {cores} cores beside one job", scaling, None, goal, "Start-up counts in both.")


def large_folders() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root, case = Path(name), "100 of 4032x3024"
        names = datasets.photographs(source := root / "photos", 100, (4032, 3024))
        commands = {OURS: (*PRESHAPE, "resize", source, "--size", "224", "-o")}
        commands |= {
            _POOL: (*SCRIPT, "pillow_pool", source, "224x224"),
            "OpenCV": (*SCRIPT, "opencv", source),
        }
        row = race_commands(case, commands, root, rounds=3)
        _check_pictures(root, names, "OpenCV", 0.5)
        yield Table("Large JPEGs in a folder, to 224x224", [row], None, 1.3, "OpenCV runs on threads.")

        commands = {OURS: (*PRESHAPE, "resize", source, "--size", "224", "--fast-decode", "-o")}
        commands["Pillow draft"] = (*SCRIPT, "pillow_draft", source)
        if shutil.which("vipsthumbnail"):
            commands["vipsthumbnail"] = (*SCRIPT, "vips", source)
        row = race_commands(case, commands, root, rounds=3)
        _check_pictures(root, names, "Pillow draft", 3)
        yield Table("The same with --fast-decode", [row], None, 0.9)


def _beside_a_pool(
    case: str, count: int, sizes: list[tuple[int, int]], side: int, storage: str | None
) -> Row:
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory(dir=storage) as outputs:
        root, size = Path(outputs), f"{side}x{side}"
        names = datasets.photographs(source := Path(inputs, "photos"), count, *sizes)
        ours = (*PRESHAPE, "resize", source, "--size", size)
        commands = {OURS: (*ours, "-o"), _POOL: (*SCRIPT, "pillow_pool", source, size)}
        row = race_commands(case, commands, root, rounds=3 if count * side < 10**6 else 2)
        # Once, and last: it is the longest run, and by now every cache is warm.
        row.seconds |= race_commands(case, {_ONE_JOB: (*ours, "--jobs", "1", "-o")}, root, rounds=1).seconds
        _check_pictures(root, names, _POOL, 12)
        check(filecmp.cmpfiles(root / OURS, root / _ONE_JOB, names, shallow=False)[0] == names, case)
    return row


def _size(least: int, most: int) -> tuple[int, int]:
    return random.randint(least, most), random.randint(least, most)


def _memory_backed() -> str | None:
    """A container's is often too small for the outputs."""
    return "/dev/shm" if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2e9 else None


def _check_pictures(root: Path, names: list[str], peer: str, mean_error: float) -> None:
    """The peers filter by other rules and the outputs are JPEG, so they are near and not equal."""
    check(sorted(os.listdir(root / OURS)) == sorted(names) == sorted(os.listdir(root / peer)), peer)
    for name in names[:100]:
        ours, theirs = (np.asarray(Image.open(root / folder / name), np.int16) for folder in (OURS, peer))
        check(np.abs(ours - theirs).mean() < mean_error, f"{name} beside {peer}")
