"""Folders of pictures on all cores, from the start of the process to its end, beside pools of processes."""

import contextlib
import filecmp
import io
import os
import random
import shutil
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.measure import OURS, Row, Table, check
from benchmarks.process import PRESHAPE, SCRIPT, race_commands, run

_POOLS = {"Pillow": "pillow_pool", "OpenCV": "opencv_pool"}


def pngs() -> Iterator[Table]:
    with _folders() as (source, root):
        names = datasets.photographs(source, _scaled(200), (800, 600), extension="png")
        row = _resizing("800x600 to 512x512", source, root, names, 512)
        sizes = [_size_beside_pillows(root / OURS / name) for name in names[:6]]
    yield Table(
        "PNG to PNG", [row], None, 1.1, f"the files are {np.mean(sizes):.2f} times the size of Pillow's."
    )


def thumbnails() -> Iterator[Table]:
    with _folders() as (source, root):
        names = datasets.photographs(source, _scaled(20_000), (64, 64))
        row = _resizing("to 32x32", source, root, names, 32, 7, _POOLS | {"a bare loop": "bare_loop"})
        same = filecmp.cmpfiles(root / OURS, root / "a bare loop", names, shallow=False)[0]
        check(same == names, "a bare loop")
    yield Table("JPEGs of 64x64", [row], None, 0.75, unranked=["a bare loop"])
    pools = {name: row.seconds[name] for name in _POOLS}
    yield Table("The same in a bare loop", [Row(row.case, {OURS: row.seconds["a bare loop"], **pools})])
    with _folders() as (source, root):
        names = datasets.photographs(source, _scaled(10_000), (64, 64), extension="png")
        yield Table("PNGs of 64x64", [_resizing("to 32x32", source, root, names, 32, 3)])


def folders() -> Iterator[Table]:
    yield Table("JPEGs of 640x480", [_jpegs(3000, [(640, 480)], 224)], None, 1.35)
    mixed = [(random.randint(300, 900), random.randint(300, 900)) for _ in range(150)]
    yield Table("JPEGs of 150 random sizes", [_jpegs(1500, mixed, random.randint(128, 280))])


def large_folders() -> Iterator[Table]:
    with _folders() as (source, root):
        names = datasets.photographs(source, _scaled(60), (4032, 3024))
        yield Table("JPEGs of 12 MP", [_resizing("to 224x224", source, root, names, 224)], None, 1.3)
        commands = {
            OURS: (*PRESHAPE, "resize", source, "--size", 224, "--fast-decode", "-o"),
            "Pillow's draft": (*SCRIPT, "pillow_draft_pool", source, 224),
        }
        row = race_commands("to 224x224", commands, root, rounds=4)
        _check_pictures(root, names, "Pillow's draft")
        yield Table("JPEGs of 12 MP, with `--fast-decode`", [row], None, 0.9)


def stacks() -> Iterator[Table]:
    with _folders() as (source, root):
        datasets.photographs(source, count := _scaled(1200), (640, 480))
        commands = {OURS: (*PRESHAPE, "prepare", source, "--model", "imagenet", "--stack", "-o")}
        commands |= {name: (*SCRIPT, f"{name.lower()}_stack", source) for name in _POOLS}
        row = race_commands(f"{count:,} of 640x480", commands, root, ".npy", rounds=6)
        ours, pillows, opencvs = (np.load(root / f"{name}.npy", "r")[::50] for name in commands)
        check(np.abs(ours - pillows).max() < 1e-5 and np.abs(ours - opencvs).mean() < 0.1, row.case)
    yield Table("An ImageNet stack", [row], None, 1.3)


def record(few: int = 20_000, many: int = 100_000) -> Iterator[Table]:
    with _folders() as (source, root):
        datasets.photographs(source, few, (64, 64))
        command = (*PRESHAPE, "resize", source, "--size", 32)
        commands = {OURS: (*command, "-o"), "without": (*command, "--no-record", "-o")}
        seconds = race_commands("the record", commands, root, rounds=7).seconds
        for copy in range(1, many // few):
            shutil.copytree(source, root / "more" / str(copy))
        resuming = [*PRESHAPE, "resize", source, root / "more", "--size", 32, "-o", root / OURS]
        run([*resuming, "--skip-existing"])
        check(run([*resuming, "--skip-existing", "--json"]).count('"skipped"') == many, "resuming")
        skipping = min(timeit.repeat(lambda: run([*resuming, "--skip-existing"]), number=1, repeat=2))
    note = (
        f"it adds {seconds[OURS] / seconds['without'] - 1:.0%} to a folder of 64x64 JPEGs, and "
        f"`--skip-existing` passes {many:,} finished files in {skipping:.1f} s."
    )
    yield Table("The record", [], note=note)


@contextlib.contextmanager
def _folders() -> Iterator[tuple[Path, Path]]:
    """For the inputs and the outputs. Those go to memory, unless that is too small for them."""
    has_room = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > _scaled(3 * 10**9)
    with (
        tempfile.TemporaryDirectory() as inputs,
        tempfile.TemporaryDirectory(dir="/dev/shm" if has_room else None) as outputs,
    ):
        yield Path(inputs, "photos"), Path(outputs)


def _scaled(count: int) -> int:
    """From a count for two cores, so that a run lasts as long on any number."""
    return count * len(os.sched_getaffinity(0)) // 2


def _jpegs(count: int, sizes: list[tuple[int, int]], side: int) -> Row:
    with _folders() as (source, root):
        names = datasets.photographs(source, _scaled(count), *sizes)
        return _resizing(f"to {side}x{side}", source, root, names, side)


def _resizing(
    case: str,
    source: Path,
    root: Path,
    names: list[str],
    side: int,
    rounds: int = 4,
    peers: dict[str, str] = _POOLS,
) -> Row:
    commands = {OURS: (*PRESHAPE, "resize", source, "--size", side, "-o")}
    commands |= {name: (*SCRIPT, script, source, side) for name, script in peers.items()}
    row = race_commands(f"{len(names):,} files, {case}", commands, root, rounds=rounds)
    for peer in _POOLS:
        _check_pictures(root, names, peer)
    return row


def _size_beside_pillows(path: Path) -> float:
    Image.open(path).save(coded := io.BytesIO(), "PNG")
    return path.stat().st_size / coded.tell()


def _check_pictures(root: Path, names: list[str], peer: str) -> None:
    """The peers filter by other rules, so their outputs are near and not equal."""
    for folder in (OURS, peer):
        check(sorted(path.name for path in (root / folder).glob("[!.]*")) == names, folder)
    for name in names[:50]:
        ours, theirs = (np.asarray(Image.open(root / folder / name), np.int16) for folder in (OURS, peer))
        check(np.abs(ours - theirs).mean() < (12 if peer == "Pillow" else 3), f"{name} beside {peer}")
