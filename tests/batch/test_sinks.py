"""Manifests, stacks, parts and secondary formats, through the runner, with tasks that do next to nothing."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import typer

from preshape.atomic import write_file
from preshape.errors import ArgumentError, FileError, UnsuitableFileError
from preshape.io.manifest import Entry, read_manifest
from preshape_cli import runner
from preshape_cli.options import RunOptions

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")
PLAIN = runner.Formats(reads={"a"}, writes={"a", "npy"})
PARTS = runner.Formats(reads={"a", "b"}, writes={"a", "b"}, parts=r"_\d+", manifest="manifest.jsonl")


@pytest.fixture(autouse=True, params=[None, "fork"], ids=["threads", "processes"])
def method(request, cli, monkeypatch):
    monkeypatch.setattr("preshape.batch.run.start_method", lambda jobs, device: request.param)
    return request.param


def make(texts):
    for name, text in texts.items():
        write_file(name, text.encode())
        os.utime(name, (1, 1))


def run(task, formats=PLAIN, inputs=("in",), output="out", stack=False, **options):
    statuses = {}
    report = runner.Reporter.report
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            runner.Reporter,
            "report",
            lambda self, each: (statuses.update({each.job.input: each.status}), report(self, each)),
        )
        try:
            runner.run(
                RunOptions(list(inputs), output, jobs=3, **options), formats, lambda _: task, stack=stack
            )
        except typer.Exit:
            assert "failed" in statuses.values()
    return statuses


def lines(path, *keys):
    return [tuple(json.loads(line)[key] for key in keys) for line in Path(path).read_text().splitlines()]


def read(job):
    text = Path(job.input).read_text()
    if text == "slow":
        time.sleep(0.05)
    elif text == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    elif text in ("bad", "silent"):
        raise FileError("is bad") if text == "bad" else UnsuitableFileError("has no sound")
    return text


class Copy:
    def __call__(self, job, outcome):
        write_file(job.output, read(job).encode())
        self.resume(job, outcome)

    def resume(self, job, outcome):
        if Path(job.output).read_text() != read(job):
            raise FileError("disagrees")
        if outcome.entries is not None:
            outcome.entries.append(Entry(output=job.output, index=None))


class Letters:
    """A part for each letter."""

    def __call__(self, job, outcome):
        self.resume(job, outcome)
        for entry, letter in zip(outcome.entries, read(job), strict=True):
            write_file(entry.output, letter.encode())

    def resume(self, job, outcome):
        stem, extension = os.path.splitext(job.output)
        outcome.entries += [Entry(output=f"{stem}_{n}{extension}", index=n) for n in range(len(read(job)))]


def words(job, outcome):
    """A row for each word."""
    for word in read(job).split():
        outcome.rows.append(np.frombuffer(word.encode(), np.uint8))
        outcome.entries.append(Entry(output=job.output, index=None))


def test_a_manifest_is_in_input_order_and_relative_to_its_real_folder():
    odd = os.fsdecode(b"caf\xe9.a")
    make({"in/0.a": "slow", "in/1.a": "bad", f"in/{odd}": "x", "in/deep/2.a": "x", "lone/3.a": "x"})
    os.makedirs("far/away")
    os.symlink("far/away", "lists")
    run(Copy(), inputs=["in", "lone/3.a"], manifest="lists/m.jsonl")
    assert lines("lists/m.jsonl", "version", "input", "output", "input_name", "output_name", "index") == [
        (1, "../../in/0.a", "../../out/0.a", "0.a", "0.a", None),
        (1, f"../../in/{odd}", f"../../out/{odd}", odd, odd, None),
        (1, "../../in/deep/2.a", "../../out/deep/2.a", "deep/2.a", "deep/2.a", None),
        (1, "../../lone/3.a", "../../out/3.a", "3.a", "3.a", None),
    ]
    assert [line.input_name for line in read_manifest("lists/m.jsonl")] == ["0.a", odd, "deep/2.a", "3.a"]
    assert os.listdir("lists") == ["m.jsonl"]


def test_a_resumed_run_has_the_whole_manifest_and_fails_an_output_that_disagrees():
    make({f"in/{n}.a": "x" for n in range(3)})
    run(Copy(), manifest="first.jsonl")
    os.remove("out/1.a")
    statuses = run(Copy(), manifest="m.jsonl", skip_existing=True)
    assert statuses == {"in/0.a": "skipped", "in/1.a": "ok", "in/2.a": "skipped"}
    assert Path("m.jsonl").read_text() == Path("first.jsonl").read_text()
    Path("out/0.a").write_text("other")
    assert run(Copy(), manifest="m.jsonl", skip_existing=True)["in/0.a"] == "failed"
    assert lines("m.jsonl", "input") == [("in/1.a",), ("in/2.a",)]


@pytest.mark.parametrize(("stack", "task", "output"), [(False, Copy(), "out"), (True, words, "all.npy")])
def test_an_interrupted_run_keeps_the_old_manifest_and_stack(stack, task, output):
    def interrupt(outcome):
        raise KeyboardInterrupt

    make({"in/0.a": "x", "in/1.a": "x", "m.jsonl": "old", "all.npy": "old"})
    with pytest.raises(KeyboardInterrupt):
        options = RunOptions(["in"], output, manifest="m.jsonl")
        runner.run(options, PLAIN, lambda _: task, observe=interrupt, stack=stack)
    assert Path("m.jsonl").read_text() == Path("all.npy").read_text() == "old"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("in/0.a", "would replace the input in/0.a"),
        ("link", "would replace the input in/0.a"),
        ("out/../out/0.a", "would replace the output out/0.a"),
        ("out", "would replace the output"),
        ("out/0.a/m", "would replace the output"),
        ("list", "would replace the input list"),
        ("in", "is a folder"),
        ("list/m", "needs a folder at list"),
        ("-", "must name a file"),
    ],
)
def test_a_manifest_replaces_nothing_of_the_run(manifest, message):
    make({"in/0.a": "x", "list": ""})
    os.link("in/0.a", "link")
    with pytest.raises(ArgumentError, match=message):
        run(Copy(), manifest=manifest, files_from="list")
    assert not os.path.exists("out")


def test_a_stack_has_rows_in_sorted_path_order_and_none_for_a_failure(method):
    fails = "fatal" if method else "bad"
    make({"in/z.a": "zzzz", "in/a.a": "slow", "in/b/c.a": "cccc CCCC", "in/b/d.a": fails, "in/e.a": "bad"})
    run(words, output="all.npy", stack=True, manifest="m.jsonl")
    assert [row.tobytes() for row in np.load("all.npy")] == [b"slow", b"cccc", b"CCCC", b"zzzz"]
    assert lines("m.jsonl", "input_name", "output", "output_name", "index") == [
        (name, "all.npy", "all.npy", index) for index, name in enumerate(["a.a", "b/c.a", "b/c.a", "z.a"])
    ]
    make({"list": "in/z.a\nin/a.a\n"})
    run(words, inputs=[], output="all.npy", stack=True, manifest="m.jsonl", files_from="list")
    assert [row.tobytes() for row in np.load("all.npy")] == [b"zzzz", b"slow"]


def test_a_stack_grows_past_the_digits_of_its_first_header():
    make({"in/0.a": "x " * 12345})
    run(words, output="all.npy", stack=True, manifest="m.jsonl")
    assert np.array_equal(np.load("all.npy"), np.full((12345, 1), ord("x")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"in/0.a gives \(2,\) uint8 and in/1.a gives \(3,\)"),
        ({"output": "out"}, "a .npy file"),
        ({"output": "in/0.npy"}, "would replace the input"),
        ({"skip_existing": True}, "no effect"),
    ],
)
def test_a_stack_that_cannot_be_is_refused_whole(options, message):
    make({"in/0.a": "xx", "in/1.a": "xxx"})
    os.link("in/0.a", "in/0.npy")
    with pytest.raises(ArgumentError, match=message):
        run(words, stack=True, manifest="m.jsonl", **{"output": "all.npy", **options})
    assert os.listdir() == ["in"]


def test_parts_are_resumed_only_if_all_are_there():
    make({"in/p.a": "xy", "in/p_0.a": "z"})
    run(Letters(), PARTS)
    whole = lines("out/manifest.jsonl", "output", "index")
    assert whole == [("p_0.a", 0), ("p_1.a", 1), ("p_0_0.a", 0)]
    os.remove("out/p_1.a")
    assert run(Letters(), PARTS, skip_existing=True) == {"in/p.a": "ok", "in/p_0.a": "skipped"}
    assert (lines("out/manifest.jsonl", "output", "index"), Path("out/p_1.a").read_text()) == (whole, "y")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ("in/p.b", {}, "outputs of one name"),
        ("in/p_7.a", {"output": "in"}, "in/p_7.a would replace the input"),
        ("in/q.a", {"manifest": "out/q_0.a"}, "would replace the output"),
    ],
)
def test_parts_replace_no_input_and_share_no_stem(other, options, message):
    make({"in/p.a": "xy", other: "z"})
    with pytest.raises(ArgumentError, match=message):
        run(Letters(), PARTS, **options)


def test_secondary_formats_give_way_in_a_walk_but_not_when_named(capfd):
    formats = runner.Formats({"a", "m", "n"}, {"a"}, secondary={"m", "n"}, substitutes={"m": "a", "n": "a"})
    make({"in/0.m": "m", "in/0.a": "a", "in/1.m": "m", "in/1.n": "n", "in/2.m": "silent", "in/3.m": "bad"})
    assert run(Copy(), formats)["in/3.m"] == "failed"
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"0.a": "a", "1.a": "m"}
    told = capfd.readouterr().err
    assert "note: in/1.m: became .a" in told
    assert told.endswith("; passed over 2 .m, 1 .n\n")
    assert run(Copy(), formats, ["in/2.m"]) == {"in/2.m": "failed"}
    with pytest.raises(ArgumentError, match="would both be written"):
        run(Copy(), formats, ["in/0.m", "in/0.a"])
