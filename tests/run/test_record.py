"""The record of outputs, through the public functions."""

import json
import os
import resource
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape import PreshapeError, files
from preshape.atomic import write_file
from preshape.run import record
from tests.cli.listing import RECORD, contents, listed

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")
SAMPLE = Path(__file__).with_name("record_v1.txt")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in/a.npy", 1)
    save("in/deep/b.npy", 2)


def save(path, value):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    np.save(path, np.arange(16, dtype=np.uint8).reshape(4, 4) * value)


def pad(source="in", output="out", mode="reflect", **options):
    """Its outputs have one size, whatever the mode. Gives the statuses in the order of the names."""
    report = files.pad(source, output, 1, mode=mode, device="numpy", check=False, **options)
    return [each.status for each in sorted(report.results, key=lambda each: each.input)]


def lines(path="out/manifest.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_it_is_one_hidden_file_without_absolute_paths(tmp_path):
    pad(tmp_path / "in", tmp_path / "out", manifest=tmp_path / "m.jsonl")
    assert (sorted(os.listdir("out")), os.listdir("out/deep")) == ([RECORD, "a.npy", "deep"], ["b.npy"])
    assert tmp_path.name not in Path("out", RECORD).read_text()


def test_swapped_folders_keep_the_originals():
    pad()
    originals = contents("in")
    with pytest.raises(
        PreshapeError, match=r"in/.*npy exists and was not made from this input.*`overwrite=True`"
    ):
        files.pad("out", "in", 1)
    assert contents("in") == originals


def test_an_output_of_another_input_stays_unless_overwritten():
    save("day2/a.npy", 3)
    pad()
    first = contents("out")
    assert (pad("day2"), contents("out")) == (["failed"], first)
    assert pad("day2", overwrite=True) == ["ok"]
    assert pad(skip_existing=True) == ["failed", "skipped"]


@pytest.mark.parametrize(("content", "status"), [(b"", "ok"), (b"edited", "failed")])
def test_an_output_may_be_empty_but_not_edited(content, status):
    pad()
    Path("out/a.npy").write_bytes(content)
    assert pad(skip_existing=True) == [status, "skipped"]


def test_an_unrecorded_file_with_the_same_values_is_taken_over():
    Image.fromarray(pixels := np.load("in/a.npy")).save("a.png")
    os.mkdir("out")
    Image.fromarray(np.pad(pixels, 1, "reflect")).save("out/a.png", compress_level=0)
    assert [pad("a.png", mode="symmetric"), pad("a.png"), pad("a.png", mode="symmetric")] == [
        ["failed"],
        ["ok"],
        ["ok"],
    ]


def test_only_what_is_current_is_skipped_and_a_dry_run_agrees():
    def statuses(**options):
        planned = pad(skip_existing=True, dry_run=True, **options)
        assert pad(skip_existing=True, **options) == planned
        return planned

    assert [statuses(), statuses(), statuses(max_pixels=None, jobs=1)] == [["ok"] * 2, *[["skipped"] * 2] * 2]
    assert statuses(mode="symmetric") == statuses() == ["ok"] * 2
    save("other/a.npy", 5)
    shutil.copystat("in/a.npy", "other/a.npy")
    shutil.copy2("other/a.npy", "in/a.npy")
    assert statuses() == ["ok", "skipped"]
    os.remove("out/deep/b.npy")
    os.utime("out/a.npy", (1, 1))
    assert statuses() == ["skipped", "ok"]


def test_a_limit_is_no_option():
    Image.new("L", (4, 4)).save("a.png")
    statuses = [
        files.resize("a.png", "out", 2, skip_existing=True, max_pixels=n).results[0].status
        for n in (None, 99)
    ]
    assert statuses == ["ok", "skipped"]


def test_inputs_that_have_moved_are_the_same_but_copies_are_not():
    pad(manifest="m.jsonl")
    shutil.copytree("in", "mounted")
    assert pad("mounted", mode="symmetric") == ["failed"] * 2
    shutil.rmtree("in")
    assert pad("mounted", skip_existing=True, manifest="m.jsonl") == ["skipped"] * 2
    assert [line["input"] for line in lines("m.jsonl")] == ["mounted/a.npy", "mounted/deep/b.npy"]
    save("mounted/a.npy", 7)
    assert pad("mounted", skip_existing=True) == ["ok", "skipped"]


def test_pipes_are_one_input_that_is_never_current():
    for value in (1, 2):
        save("piped/a.npy", value)
        os.mkfifo(pipe := f"piped/{value}")
        with subprocess.Popen(["cp", "piped/a.npy", pipe]):
            assert pad(pipe, "out.npy", skip_existing=True) == ["ok"]


def test_a_named_file_is_replaced_freely_and_recorded_only_for_resuming():
    Path("x.npy").write_text("mine")
    assert pad("in/a.npy", "x.npy", skip_existing=True) == ["failed"]
    assert (pad("in/a.npy", "x.npy"), os.path.exists(RECORD)) == (["ok"], False)
    resume = {"source": "in/a.npy", "output": "x.npy", "skip_existing": True}
    assert [pad(**resume), pad(**resume)] == [["ok"], ["skipped"]]
    assert [pad("in/a.npy", "x.npy", mode="symmetric"), pad(**resume)] == [["ok"], ["ok"]]


def test_no_record_leaves_none_and_never_falsifies_one():
    assert (pad(no_record=True), sorted(os.listdir("out"))) == (["ok"] * 2, ["a.npy", "deep"])
    assert (
        pad()
        == pad(mode="symmetric", no_record=True, overwrite=True)
        == pad(skip_existing=True)
        == ["ok"] * 2
    )


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("../in/a.npy", path)])
def test_a_record_that_cannot_be_written_gets_a_note(make):
    os.mkdir("out")
    make(f"out/{RECORD}")
    before, report = contents("in"), files.pad("in", "out", 1, strict=True)
    assert ["cannot be written" in message for _, message in report.warnings] == [True]
    assert (sorted(contents("out")), contents("in")) == (["a.npy", "deep/b.npy"], before)


def test_any_damage_to_the_record_only_makes_outputs_unrecorded():
    pad(jobs=1)
    sound, outputs, random = Path("out", RECORD).read_bytes(), contents("out"), np.random.default_rng(0)
    for place in random.integers(0, len(sound), 20).tolist():
        for damaged in (sound[:place], sound[:place] + random.bytes(2) + sound[place + 2 :]):
            Path("out", RECORD).write_bytes(damaged)
            assert "failed" not in pad(skip_existing=True)
            assert (pad(skip_existing=True), contents("out")) == (["skipped"] * 2, outputs)


def test_a_record_from_elsewhere_removes_nothing_outside_its_folder():
    Path("mine").write_text("data")
    files.tile("in/a.npy", "out", 2)
    text = Path("out", RECORD).read_bytes().strip()[9:].replace(b'"a_2_2.npy":[132,', b'"../mine":[4,')
    assert b"../mine" in text
    Path("out", RECORD).write_bytes(b"%08x %b" % (zlib.crc32(text), text))
    files.tile("in/a.npy", "out", 4, overwrite=True)
    assert Path("mine").read_text() == "data"


def test_the_sample_of_version_1_still_holds(monkeypatch):
    """It was written by the two calls below, on inputs with this stamp."""
    monkeypatch.setattr("preshape.run.resuming.stamp_of", lambda paths: (144, 10**18, 10**18))
    for name, size in {"a.npy": 164, "a_0_0.npy": 140, "a_1_0.npy": 140}.items():
        write_file(f"out/{name}", bytes(size))
    shutil.copy(SAMPLE, f"out/{RECORD}")
    assert pad("in/a.npy", skip_existing=True) == ["skipped"]
    assert files.tile("in/a.npy", "out", (4, 3), skip_existing=True).counts == {"skipped": 1}
    assert [(line["output"], line["offset"]) for line in lines()] == [
        ("a_0_0.npy", [0, 0]),
        ("a_1_0.npy", [-1, 0]),
    ]
    assert pad("in/a.npy", mode="symmetric") == ["ok"]


def test_a_record_of_a_later_version_is_left_alone():
    write_file(f"out/{RECORD}", later := b"%08x [2,]\n" % zlib.crc32(b"[2,]"))
    assert "later preshape" in files.pad("in", "out", 1).warnings[0][1]
    assert Path("out", RECORD).read_bytes() == later


def test_compacting_keeps_what_holds(monkeypatch):
    monkeypatch.setattr(record, "_LEAST_LINES_TO_DROP", 4)
    sizes = []
    for _ in range(8):
        pad()
        sizes.append(len(Path("out", RECORD).read_text().split()) // 2)
    assert (max(sizes), sizes[-1] < 16, pad(skip_existing=True)) == (10, True, ["skipped"] * 2)


def test_an_input_that_changes_while_it_is_read_fails_and_leaves_the_old_output(monkeypatch):
    pad()
    before, load = contents("out"), np.lib.format.read_array_header_2_0

    def change_and_load(*arguments):
        with open("in/a.npy", "r+b") as file:
            file.seek(-1, os.SEEK_END)
            file.write(b"x")
        os.utime("in/a.npy", (5, 5))
        return load(*arguments)

    monkeypatch.setattr(np.lib.format, "read_array_header_2_0", change_and_load)
    with pytest.raises(PreshapeError, match="changed while it was read"):
        files.pad("in/a.npy", "out", 2)
    assert contents("out") == before


@pytest.mark.parametrize("at_once", [False, True])
def test_runs_on_different_inputs_share_the_record_and_the_manifest(at_once):
    names = [f"many/{number}.npy" for number in range(12)]
    for name in names:
        save(name, 1)
    with ThreadPoolExecutor(6 if at_once else 1) as threads:
        for size in (2, 3):
            list(threads.map(lambda name, size=size: files.tile(name, "out", size), names))
    assert sorted(line["output"] for line in lines()) == [name for name in listed("out") if name[0] != "m"]
    assert {tuple(line["size"]) for line in lines()} == {(3, 3)}
    assert files.tile("many", "out", 3, skip_existing=True).counts == {"skipped": 12}


def test_a_manifest_drops_what_is_gone_and_follows_runs_that_did_not_keep_it():
    for name in "cd":
        save(f"in/{name}.npy", 3)
    files.resize("in", "out", 2, method="nearest", manifest="m.jsonl")
    os.remove("out/c.npy")
    files.resize("in/d.npy", "out", 3, method="nearest")
    files.resize("in/a.npy", "out", 4, method="nearest", manifest="m.jsonl")
    found = [(line["output_name"], line["size"][0]) for line in lines("m.jsonl")]
    assert found == [("a.npy", 4), ("d.npy", 3), ("deep/b.npy", 2)]
    files.resize("in/a.npy", "elsewhere", 4, method="nearest", manifest="m.jsonl")
    assert [line["output"] for line in lines("m.jsonl")] == ["elsewhere/a.npy"]


@pytest.mark.parametrize("room", [50, 200])
def test_a_full_disk_keeps_the_manifest_and_needs_no_flag_afterwards(room, monkeypatch):
    """With the larger room, tiles fit but their line of the record does not."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    files.tile("in", "out", 2)
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        report = files.tile("in", "out", 3, check=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (report.counts, contents("out")) == ({"failed": 2}, before)
    assert files.tile("in", "out", 2, skip_existing=True).counts == {"skipped": 2}


def test_a_refused_run_saves_no_recipe():
    Image.new("RGB", (40, 20)).save("in/wide.png")
    Image.new("RGB", (20, 40)).save("in/tall.png")
    with pytest.raises(PreshapeError, match="one shape") as caught:
        files.prepare(
            ["in/wide.png", "in/tall.png"], "new/x.npy", "yolo-rect:64", stack=True, save_recipe="r.json"
        )
    assert (caught.value.report, os.listdir()) == (None, ["in"])
