"""Whole commands on all cores, from the start of the process to its end."""

import filecmp
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import SAMPLES
from benchmarks.measure import OURS, Table, check
from benchmarks.process import PRESHAPE, SCRIPT, race_commands, run_measured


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
            peers = {OURS: ours, "bare Typer": (*SCRIPT, "bare_typer", sample)}
            rows.append(race_commands(name, peers, Path(root), f".{extension}", rounds=15))
        check(not os.path.exists(f"{root}/empty"), "a small run compiled a kernel")
        first_use = []
        for name in ("resize", "pad", "nms"):
            sample, extension, *flags = commands[name]
            command = (*PRESHAPE, name, SAMPLES / sample, *flags, "--device", "cpu", "-o")
            times = []
            for attempt in range(3):
                os.environ["NUMBA_CACHE_DIR"] = f"{root}/{name}-{attempt}"
                times.append(
                    race_commands(name, {OURS: command}, Path(root), f".{extension}", 1).seconds[OURS]
                )
            first_use.append(f"{name} {min(times):.1f} s")
    note = (
        "The peer only imports NumPy and Pillow, so the target is at most 1.3x its time. With `--device cpu` "
        f"and an empty cache, the whole command takes: {', '.join(first_use)} (target 5 s)."
    )
    yield Table("Start-up on a sample, empty numba cache", rows, None, round(1 / 1.3, 2), note)


def audio() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        datasets.speech(source := root / "speech.wav", 1)
        commands = {
            OURS: (*PRESHAPE, "frame", source, "--length", "400", "--step", "160", "-o"),
            "librosa": (*SCRIPT, "librosa_frames", source),
        }
        row = race_commands("one hour at 16 kHz", commands, root, ".npy")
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
        commands = {OURS: (*PRESHAPE, "nms", source, "-o"), "batched_nms": (*SCRIPT, "batched_nms", source)}
        row = race_commands("5,000 images x 100 boxes", commands, root, ".json", rounds=3)
        first, second = (json.loads((root / f"{name}.json").read_text()) for name in commands)
        check(first == second, row.case)
        ours, theirs = (run_measured([*command, root / "peak.json"]) for command in commands.values())
    note = f"The peer is json and torchvision, per image. Peak memory: {ours:.0f} MB beside {theirs:.0f} MB."
    yield Table("A COCO results file, from file to file", [row], None, 3, note)
