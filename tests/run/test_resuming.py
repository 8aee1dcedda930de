"""Runs, changed options, changed inputs and interruptions in any order end as a clean run does."""

import itertools
import json
import os
import random
import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from preshape import files
from preshape.run.work import Work
from tests.cli.listing import contents

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="forks"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
]
NAMES = ("a", "b", "deep/c")
# The variants of `resize` and `frame` give files of one size, which only the record can tell apart.
COMMANDS = {
    "resize": [{"size": 4, "method": "nearest", "fit": fit} for fit in ("stretch", "pad")],
    "tile": [{"size": 4}, {"size": 4, "overlap": 2}, {"size": 6}],
    "frame": [{"frame_length": 8, "frame_step": step, "format": "wav"} for step in (8, 5, 12)],
}


def change_input(command, name, chance):
    values = np.frombuffer(chance.randbytes(48), np.uint8).reshape(chance.choice([(6, 8), (8, 6)]))
    path = Path("in", f"{name}.{'wav' if command == 'frame' else 'npy'}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if command == "frame":
        soundfile.write(path, values[: chance.randint(2, 6)].ravel().astype(np.int16), 8000)
    else:
        np.save(path, values)
    os.utime(path, (time := chance.randrange(10**9), time))  # the clock may not tick between two changes


def call(command, output, options, **more):
    return getattr(files, command)(
        "in", output, **options, manifest=f"{output}/m.jsonl", device="numpy", **more
    )


def killed_at(count, run):
    """As by `kill -9`, just before so many files have been opened, renamed or removed."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    events = iter(range(count, -1, -1))

    def count_down(event, arguments):
        if event in ("open", "os.rename", "os.remove") and "out/" in str(arguments[0]) and not next(events):
            os._exit(0)

    code = 1
    try:
        sys.addaudithook(count_down)
        run()
        code = 0
    finally:
        os._exit(code)


def interrupted_at(count, run):
    results = iter(range(count, -1, -1))

    def count_down(result):
        if not next(results):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(on_result=count_down)


def described(folder):
    """Each line of the manifest, with the bytes of its output."""
    text = Path(folder, "m.jsonl").read_text() if os.path.exists(f"{folder}/m.jsonl") else ""
    return {(line, Path(folder, json.loads(line)["output"]).read_bytes()) for line in text.splitlines()}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("command", COMMANDS)
def test_any_history_ends_as_a_clean_run(tmp_path, monkeypatch, command, seed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "preshape.run.pools.start_method", lambda *_: None
    )  # so that a kill takes the workers
    chance, true_lines = random.Random(f"{command} {seed}"), set()
    for name in NAMES:
        change_input(command, name, chance)
    for _ in range(12):
        if chance.random() < 0.4:
            change_input(command, chance.choice(NAMES), chance)
        options, skips = chance.choice(COMMANDS[command]), chance.random() < 0.5
        shutil.rmtree("new", ignore_errors=True)
        call(command, "new", options)
        true_lines |= described("new")

        def run(options=options, skips=skips, **more):
            call(command, "out", options, skip_existing=skips, jobs=1, **more)

        match chance.choice(["whole", "killed", "killed", "interrupted"]):
            case "whole":
                run()
            case "killed":
                killed_at(chance.randrange(40 if command != "resize" else 16), run)
            case "interrupted":
                interrupted_at(chance.randrange(len(NAMES)), run)
        assert described("out") <= true_lines
    call(command, "out", options, skip_existing=True)
    assert contents("out") == contents("new")
    assert call(command, "out", options, skip_existing=True).counts == {"skipped": len(NAMES)}


def test_no_thread_removes_a_clip_once_an_interrupted_run_has_settled_its_manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("preshape.run.pools.start_method", lambda *_: None)
    for name in NAMES:
        change_input("frame", name, random.Random(name))
    call("frame", "out", {"frame_length": 20, "format": "wav"})
    append, entries, has_begun, threads = Work.append, itertools.count(), threading.Event(), []

    def append_the_second_slowly(*arguments):
        if next(entries) == 1:
            threads.append(threading.current_thread())
            has_begun.set()
            time.sleep(0.2)
        append(*arguments)

    def interrupt(result):
        assert has_begun.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(Work, "append", append_the_second_slowly)
    with pytest.raises(KeyboardInterrupt):
        call("frame", "out", {"frame_length": 10_000, "format": "wav"}, jobs=1, on_result=interrupt)
    threads[0].join()
    lines = Path("out/m.jsonl").read_text().splitlines()
    assert lines and all(Path("out", json.loads(line)["output"]).exists() for line in lines)
