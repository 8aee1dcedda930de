"""Whole commands on all cores, from the start of the process to its end."""

import filecmp
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.datasets import SAMPLES
from benchmarks.measure import OURS, Row, Table, check
from benchmarks.process import PRESHAPE, run, run_measured

_SCRIPT = (sys.executable, Path(__file__).with_name("scripts.py"))


def start_up() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as root:
        os.environ["NUMBA_CACHE_DIR"] = f"{root}/empty"
        commands = {
            "resize": ("astronaut.jpg", "png", "--size", "299x299"),
            "pad": ("array.npy", "npy", "--pad", "1:1,2:2"),
            "frame": ("speech.wav", "npy", "--length", "25ms", "--step", "10ms"),
            "nms": ("boxes.json", "json"),
        }
        rows = []
        for name, (sample, extension, *flags) in commands.items():
            ours = (*PRESHAPE, name, SAMPLES / sample, *flags, "-o")
            peers = {OURS: ours, "bare Typer": (*_SCRIPT, "bare_typer", sample)}
            rows.append(_race(name, peers, Path(root), f".{extension}", rounds=15))
        check(not os.path.exists(f"{root}/empty"), "a small run compiled a kernel")
        first_use = []
        for name in ("resize", "pad", "nms"):
            sample, extension, *flags = commands[name]
            command = (*PRESHAPE, name, SAMPLES / sample, *flags, "--device", "cpu", "-o")
            times = []
            for attempt in range(3):
                os.environ["NUMBA_CACHE_DIR"] = f"{root}/{name}-{attempt}"
                times.append(_race(name, {OURS: command}, Path(root), f".{extension}", 1).seconds[OURS])
            first_use.append(f"{name} {min(times):.1f} s")
    note = (
        "The peer only imports NumPy and Pillow, so the target is at most 1.3x its time. With `--device cpu` "
        f"and an empty cache, the whole command takes: {', '.join(first_use)} (target 5 s)."
    )
    yield Table("Start-up on a sample, empty numba cache", rows, None, round(1 / 1.3, 2), note)


def folders() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root, rows = Path(name), []
        for case, count, size in (
            ("100 of 4032x3024", 100, (4032, 3024)),
            ("3,000 of 640x480", 3000, (640, 480)),
        ):
            source = root / str(count)
            names = datasets.photographs(source, count, size)
            commands = {OURS: (*PRESHAPE, "resize", source, "--size", "224", "-o")}
            commands |= {"Pillow": (*_SCRIPT, "pillow", source), "OpenCV": (*_SCRIPT, "opencv", source)}
            rows.append(_race(case, commands, root))
            _check_pictures(root, names, "OpenCV", 0.5)
        yield Table("A folder of JPEGs to 224x224 JPEG", rows, None, 1.3, "The peers are threaded scripts.")

        source = root / "100"
        commands = {OURS: (*PRESHAPE, "resize", source, "--size", "224", "--fast-decode", "-o")}
        commands["Pillow draft"] = (*_SCRIPT, "pillow_draft", source)
        if shutil.which("vipsthumbnail"):
            commands["vipsthumbnail"] = (*_SCRIPT, "vips", source)
        row = _race("100 of 4032x3024", commands, root)
        _check_pictures(root, os.listdir(source), "Pillow draft", 3)
        yield Table("The same with --fast-decode", [row], None, 0.9)


def audio() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        datasets.speech(source := root / "speech.wav", 1)
        commands = {
            OURS: (*PRESHAPE, "frame", source, "--length", "400", "--step", "160", "-o"),
            "librosa": (*_SCRIPT, "librosa_frames", source),
        }
        row = _race("one hour at 16 kHz", commands, root, ".npy")
        check(filecmp.cmp(root / f"{OURS}.npy", root / "librosa.npy", shallow=False), row.case)
        ours, theirs = (run_measured([*command, root / "peak.npy"]) for command in commands.values())
        datasets.speech(source, 10)
        longer = run_measured([*commands[OURS], root / "peak.npy"])
    note = (
        f"Peak memory: {ours:.0f} MB beside {theirs:.0f} MB (target a quarter). "
        f"Ten hours take {longer:.0f} MB."
    )
    yield Table("Audio to .npy frames at 400/160", [row], None, 1, note)


def detections() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        datasets.coco_results(source := root / "results.json")
        commands = {OURS: (*PRESHAPE, "nms", source, "-o"), "batched_nms": (*_SCRIPT, "batched_nms", source)}
        row = _race("5,000 images x 100 boxes", commands, root, ".json", rounds=3)
        first, second = (json.loads((root / f"{name}.json").read_text()) for name in commands)
        check(first == second, row.case)
        ours, theirs = (run_measured([*command, root / "peak.json"]) for command in commands.values())
    note = f"The peer is json and torchvision, per image. Peak memory: {ours:.0f} MB beside {theirs:.0f} MB."
    yield Table("A COCO results file, from file to file", [row], None, 3, note)


def _race(
    case: str, commands: Mapping[str, Sequence[object]], root: Path, suffix: str = "", rounds: int = 5
) -> Row:
    """Each command lacks only its output, which is named after it. The best round has warm caches."""
    best = dict.fromkeys(commands, float("inf"))
    for _ in range(rounds):
        for name, command in commands.items():
            output = root / f"{name}{suffix}"
            shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            os.sync()
            started = time.perf_counter()
            run([*command, output])
            best[name] = min(best[name], time.perf_counter() - started)
    return Row(case, best)


def _check_pictures(root: Path, names: list[str], peer: str, mean_error: float) -> None:
    """The peers filter by other rules and the outputs are JPEG, so they are near and not equal."""
    check(sorted(os.listdir(root / OURS)) == sorted(names), peer)
    for name in names[:100]:
        ours, theirs = (np.asarray(Image.open(root / folder / name), np.int16) for folder in (OURS, peer))
        check(np.abs(ours - theirs).mean() < mean_error, f"{name} beside {peer}")
