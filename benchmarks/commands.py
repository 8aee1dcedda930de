"""Whole commands on all cores, from the start of the process to its end."""

import filecmp
import json
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import SAMPLES
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core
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
            rows.append(race_commands(name, peers, Path(root), f".{extension}", rounds=10))
        check(not os.path.exists(f"{root}/empty"), "a small run compiled a kernel")
        yield Table("Start-up on a small file", rows, None, 0.77)

        os.environ["NUMBA_CACHE_DIR"] = f"{root}/filled"
        rows, first_use = [], []
        for name in ("resize", "pad", "nms"):
            sample, extension, *flags = commands[name]
            on = {
                key: (*PRESHAPE, name, SAMPLES / sample, *flags, "--device", device, "-o")
                for key, device in ((OURS, "cpu"), ("`numpy`", "numpy"))
            }
            first_use.append(race_commands(name, on, Path(root), f".{extension}", 1).seconds[OURS])
            on["importing LLVM"] = (*SCRIPT, "preshape_with_llvm", *on["`numpy`"][len(PRESHAPE) :])
            rows.append(race_commands(name, on, Path(root), f".{extension}", 20))
    note = f"with an empty cache it takes {min(first_use):.1f} to {max(first_use):.1f} s."
    yield Table("One small file on `cpu`", rows, 0.85, None, note, ["importing LLVM"])
    limits = [
        Row(row.case, {OURS: row.seconds["importing LLVM"], "`numpy`": row.seconds["`numpy`"]})
        for row in rows
    ]
    yield Table("The same on `numpy`, with only the import of llvmlite added", limits)


def mp3() -> Iterator[Table]:
    import soundfile

    from preshape.io.audio.reading import read_audio

    use_one_core()
    clip, rows = soundfile.read(SAMPLES / "speech.wav")[0], []
    with tempfile.TemporaryDirectory() as root:
        for seconds, rate, channels in ((10, 16_000, 1), (10, 44_100, 2), (180, 44_100, 2)):
            path, case = f"{root}/speech.mp3", f"{seconds} s at {rate} Hz, {channels} channels"
            soundfile.write(path, np.resize(clip, (channels, seconds * rate)).T, rate)
            runners = {
                OURS: partial(read_audio, path, print),
                "soundfile": partial(soundfile.read, path, dtype="float32", always_2d=True),
            }
            ours, theirs = (run()[0] for run in runners.values())
            check(len(ours) == seconds * rate and np.abs(ours - theirs).max() < 1e-5, case)
            rows.append(race(case, runners))
    yield Table("Reading an MP3, on one core", rows, 0.7)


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
    note = f"memory peaks at {ours:.0f} MB beside {theirs:.0f} MB, and at {longer:.0f} MB for ten hours."
    yield Table("An hour of audio to frames", [row], None, 1, note)


def detections() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        datasets.coco_results(source := root / "results.json")
        commands = {OURS: (*PRESHAPE, "nms", source, "-o"), "torchvision": (*SCRIPT, "batched_nms", source)}
        row = race_commands("5,000 images x 100 boxes", commands, root, ".json", rounds=3)
        first, second = (json.loads((root / f"{name}.json").read_text()) for name in commands)
        check(first == second, row.case)
        ours, theirs = (run_measured([*command, root / "peak.json"]) for command in commands.values())
    note = f"memory peaks at {ours:.0f} MB beside {theirs:.0f} MB."
    yield Table("NMS of a COCO results file", [row], None, 3, note)
