"""Manifests, stacks, parts and secondary formats, with operations that do next to nothing."""

import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from preshape.atomic import write_file
from preshape.errors import ArgumentError, FileError, UnsuitableFileError
from preshape.io.manifest import read_manifest
from preshape.run import Formats, Operation, Run
from preshape.run.stack import Stacking
from tests.cli.listing import contents

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")
PLAIN = Formats(reads={"a"}, writes={"a", "npy", "npz"})
PARTS = Formats(reads={"a", "b"}, writes={"a", "b"}, parts=r"_\d+", manifest="manifest.jsonl")


@pytest.fixture(autouse=True, params=[None, "fork"], ids=["threads", "processes"])
def method(request, cli, monkeypatch):
    monkeypatch.setattr("preshape.run.pools.start_method", lambda *_: request.param)
    return request.param


def make(texts):
    for name, text in texts.items():
        write_file(name, text.encode())


def report_of(operation, formats=PLAIN, inputs=("in",), output="out", stack=None, **options):
    started = Run(inputs, output, formats, {"jobs": 3, "check": False, **options}, bool(stack))
    started.find_jobs()
    return started.execute(operation, stacking=stack)


def run(*arguments, **options):
    return {each.input: each.status for each in report_of(*arguments, **options).results}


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


@dataclass(frozen=True)
class Copy(Operation):
    command = "copy"

    def __call__(self, task):
        write_file(task.output, read(task).encode())
        task.describe()


@dataclass(frozen=True)
class Letters(Operation):
    """A part for each letter."""

    command = "letters"

    def __call__(self, task):
        stem, extension = os.path.splitext(task.output)
        for number, letter in enumerate(read(task)):
            write_file(path := f"{stem}_{number}{extension}", letter.encode())
            task.describe(output=path, index=number)


@dataclass(frozen=True)
class Words(Operation):
    """A row for each word."""

    command = "words"

    def __call__(self, task):
        for word in read(task).split():
            task.rows.add(np.frombuffer(word.encode(), np.uint8)[None], "letters")
            task.describe()


words, ONE_ROW, ANY_ROWS = Words(), Stacking(one_row_each=True), Stacking(one_row_each=False)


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


def test_a_resumed_run_has_the_whole_manifest_and_fails_an_output_that_was_edited():
    make({f"in/{n}.a": "x" for n in range(3)})
    run(Copy(), manifest="first.jsonl")
    os.remove("out/1.a")
    statuses = run(Copy(), manifest="m.jsonl", skip_existing=True)
    assert statuses == {"in/0.a": "skipped", "in/1.a": "ok", "in/2.a": "skipped"}
    assert Path("m.jsonl").read_text() == Path("first.jsonl").read_text()
    Path("out/0.a").write_text("other")
    assert run(Copy(), manifest="m.jsonl", skip_existing=True)["in/0.a"] == "failed"
    assert lines("m.jsonl", "input") == [("in/0.a",), ("in/1.a",), ("in/2.a",)]


@pytest.mark.parametrize(("stack", "task", "output"), [(None, Copy(), "out"), (ONE_ROW, words, "all.npy")])
def test_an_interrupted_run_keeps_the_old_stack_and_lists_what_it_finished(stack, task, output):
    def interrupt(outcome):
        raise KeyboardInterrupt

    make({"in/0.a": "x", "in/1.a": "x", "m.jsonl": "old", "all.npy": "old"})
    with pytest.raises(KeyboardInterrupt):
        run(task, output=output, manifest="m.jsonl", on_result=interrupt, stack=stack)
    assert Path("all.npy").read_text() == "old"
    assert Path("m.jsonl").read_text() == "old" if stack else len(lines("m.jsonl", "output")) == 1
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
    run(words, output="all.npy", stack=ANY_ROWS, manifest="m.jsonl")
    assert [row.tobytes() for row in np.load("all.npy")] == [b"slow", b"cccc", b"CCCC", b"zzzz"]
    assert lines("m.jsonl", "input_name", "output", "output_name", "index") == [
        (name, "all.npy", "all.npy", index) for index, name in enumerate(["a.a", "b/c.a", "b/c.a", "z.a"])
    ]
    make({"list": "in/z.a\nin/a.a\n"})
    run(words, inputs=[], output="all.npy", stack=ANY_ROWS, manifest="m.jsonl", files_from="list")
    assert [row.tobytes() for row in np.load("all.npy")] == [b"zzzz", b"slow"]


@pytest.mark.parametrize("output", ["all.npy", "all.npz"])
@pytest.mark.parametrize("failing", [(), (0,), (3, 4), (19,)])
def test_rows_that_workers_put_in_place_close_up_after_a_failure(output, failing):
    make({f"in/{n:02}.a": "bad" if n in failing else f"row{n:02}" for n in range(20)})
    report = report_of(words, output=output, stack=ONE_ROW)
    stack = np.load(output)["letters"] if output == "all.npz" else np.load(output)
    assert [row.tobytes().decode() for row in stack] == [f"row{n:02}" for n in range(20) if n not in failing]
    assert (report.stack, sorted(os.listdir())) == ((stack.shape, "uint8"), [output, "in"])


def test_an_archive_pads_the_arrays_that_have_a_fill():
    make({"in/0.a": "a", "in/1.a": "abc"})
    run(words, output="all.npz", stack=Stacking(True, {"letters": ord("-")}))
    assert [row.tobytes() for row in np.load("all.npz")["letters"]] == [b"a--", b"abc"]


def test_a_stack_is_skipped_whole_or_made_again_whole():
    def statuses():
        found = run(words, output="all.npy", stack=ONE_ROW, skip_existing=True, manifest="m.jsonl")
        assert [index for (index,) in lines("m.jsonl", "index")] == list(range(len(np.load("all.npy"))))
        return sorted(found.values())

    make({"in/0.a": "x", "in/1.a": "y"})
    assert [statuses(), statuses()] == [["ok"] * 2, ["skipped"] * 2]
    os.rename("in/0.a", "in/2.a")
    assert (statuses(), np.load("all.npy").tobytes()) == (["ok"] * 2, b"yx")
    make({"in/1.a": "bad"})
    assert statuses() == statuses() == ["failed", "ok"]


def test_a_stack_grows_past_the_digits_of_its_first_header():
    make({"in/0.a": "x " * 12345})
    run(words, output="all.npy", stack=ANY_ROWS, manifest="m.jsonl")
    assert np.array_equal(np.load("all.npy"), np.full((12345, 1), ord("x")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"in/0.a gives \(2,\) uint8 and in/1.a gives \(3,\)"),
        ({"output": "out"}, "a .npy or a .npz"),
        ({"output": "in/0.npy"}, "would replace the input"),
    ],
)
def test_a_stack_that_cannot_be_is_refused_whole(options, message):
    make({"in/0.a": "xx", "in/1.a": "xxx"})
    os.link("in/0.a", "in/0.npy")
    with pytest.raises(ArgumentError, match=message):
        run(words, stack=ANY_ROWS, manifest="m.jsonl", **{"output": "all.npy", **options})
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


def test_secondary_formats_give_way_in_a_walk_but_not_when_named():
    formats = Formats({"a", "m", "n"}, {"a"}, secondary={"m", "n"}, substitutes={"m": "a", "n": "a"})
    make({"in/0.m": "m", "in/0.a": "a", "in/1.m": "m", "in/1.n": "n", "in/2.m": "silent", "in/3.m": "bad"})
    report = report_of(Copy(), formats)
    assert ([each.input for each in report.failed], contents("out")) == (
        ["in/3.m"],
        {"0.a": b"a", "1.a": b"m"},
    )
    assert ["became .a" in note for each in report.results for note in each.notes] == [True]
    assert report.describe_ignored() == "2 .m, 1 .n"
    assert report.warnings == [
        ("in/0.m", "was left out, as in/0.a has an output of the same name"),
        ("in/1.n", "was left out, as in/1.m has an output of the same name"),
    ]
    assert run(Copy(), formats, ["in/2.m"]) == {"in/2.m": "failed"}
    with pytest.raises(ArgumentError, match="would both be written"):
        run(Copy(), formats, ["in/0.m", "in/0.a"])


@dataclass(frozen=True)
class Quick(Operation):
    """Its input says what else it does."""

    command = "quick"

    def __call__(self, task):
        action, _, path = (text := read(task)).partition(" ")
        task.write(task.output, text.encode())
        task.describe()
        if action == "also":
            task.write(path, task.input.encode())
        elif action == "change":
            Path(path).write_text("changed")


def test_a_job_that_fails_among_those_finished_with_it_fails_alone(monkeypatch):
    def replace(partial, output, real=os.replace):
        if output == "out/40.a":
            raise PermissionError(13, "Permission denied")
        real(partial, output)

    monkeypatch.setattr("preshape.workers.feeder.chunk_size", lambda *_: 70)
    monkeypatch.setattr(os, "replace", replace)
    texts = {f"{number:02}.a": str(number) for number in range(70)}
    texts |= {"03.a": "bad", "05.a": "change in/05.a", "10.a": "also out/both", "11.a": "also out/both"}
    make({f"in/{name}": text for name, text in texts.items()} | {"out/07.a": "mine"})
    failed = ["03.a", "05.a", "07.a", "11.a", "40.a"]
    statuses = run(Quick(), jobs=1, manifest="m.jsonl")
    assert statuses == {f"in/{name}": "failed" if name in failed else "ok" for name in texts}
    written = {name: text.encode() for name, text in texts.items() if name not in failed}
    assert contents("out") == written | {"07.a": b"mine", "both": b"in/10.a"}
    assert lines("m.jsonl", "output_name") == [(name,) for name in written]
    again = run(Quick(), skip_existing=True, dry_run=True)
    assert [name for name in texts if again[f"in/{name}"] != "skipped"] == failed
