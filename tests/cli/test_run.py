"""What resize, pad, frame and nms share: finding inputs, naming outputs, safety and reports."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape.errors import Message, option
from preshape.run.device import DeviceChoice
from preshape_cli.flags import as_flags
from preshape_cli.main import expand_patterns
from tests.cli.listing import RECORD

PAD = ("--pad", "1", "--device", "numpy")
PADDED = [2, 1, 2, 3, 2]


def save(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.save(file, [1, 2, 3])


def tree(root="."):
    return sorted(
        str(path.relative_to(root))
        for path in Path(root).rglob("*")
        if not path.is_dir() and path.name != RECORD
    )


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_the_tree_is_mirrored_without_hidden_files_or_the_output_folder(cli):
    save("in/a.npy", "in/x/y/B.NPY", "in/.c.npy", "in/.git/d.npy", "in/e.txt", "in/f.TXT", "in/g", "lone.npy")
    os.mkfifo("in/pipe.npy")
    for _ in range(2):
        result = cli("pad", "in", "lone.npy", "-o", "in/out", *PAD)
        assert (result.code, result.out) == (0, "")
        assert result.err.startswith("3 files written in ")
        assert result.err.endswith("; ignored 2 .txt, 1 without extension\n")
        assert tree("in/out") == ["a.npy", "lone.npy", "x/y/B.NPY"]
    assert np.load("in/out/x/y/B.NPY").tolist() == PADDED


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        ("-o b.npy", "b.npy"),
        ("-o new/b.npy", "new/b.npy"),
        ("-o new", "new/a.npy"),
        ("-o new.npy/", "new.npy/a.npy"),
        ("-o v1.0", "v1.0/a.npy"),
        ("-o new --format .JSON", "new/a.json"),
    ],
)
def test_what_o_names(cli, flags, written):
    save("a.npy")
    os.mkdir("v1.0")
    assert cli("pad", "a.npy", *flags.split(), *PAD).code == 0
    assert tree() == ["a.npy", written]


@pytest.mark.parametrize(
    ("command", "good", "bad"),
    [
        ("resize --size 4", "astronaut.jpg", "bad.jpg"),
        ("pad --pad 1", "array.npy", "bad.npy"),
        ("frame --length 400 --step 160", "speech.wav", "bad.flac"),
        ("nms", "boxes.json", "bad.json"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_go_on(cli, command, good, bad):
    sample = Path(__file__).parents[2] / "samples" / good
    for folder in ("in/a", "in/z"):
        os.makedirs(folder)
        shutil.copy(sample, folder)
    Path("in", bad).write_bytes(sample.read_bytes()[:30])
    result = cli(*command.split(), "in", "missing.x", "-o", "out", "--json", "--device", "numpy")
    assert result.code == 1
    assert {each["input"]: each["status"] for each in result.records} == {
        f"in/a/{good}": "ok",
        f"in/z/{good}": "ok",
        f"in/{bad}": "failed",
        "missing.x": "failed",
    }
    for each in result.records:
        assert {"input", "output", "status", "warnings", "device"} < each.keys()
        assert ("error" in each) == (each["status"] == "failed")
        assert "error" not in each or f"error: {each['input']}: {each['error']}\n" in result.err
    assert len(tree("out")) == 2
    assert "2 files written, 2 failed in " in result.err


def test_links_are_followed_but_not_in_circles_and_a_broken_one_fails(cli):
    save("in/a.npy", "elsewhere/b.npy")
    os.symlink("../elsewhere", "in/linked")
    os.symlink("../in", "elsewhere/back")
    os.symlink("nowhere.npy", "in/broken.npy")
    result = cli("pad", "in", "-o", "out", *PAD)
    assert result.code == 1
    assert "error: in/broken.npy: No such file or directory\n" in result.err
    assert tree("out") == ["a.npy", "linked/b.npy"]


def test_an_old_output_that_is_a_link_is_replaced_and_its_target_kept(cli):
    save("a.npy", "kept.npy")
    os.symlink("kept.npy", "out.npy")
    assert cli("pad", "a.npy", "-o", "out.npy", *PAD).code == 0
    assert (np.load("out.npy").tolist(), np.load("kept.npy").tolist()) == (PADDED, [1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a.npy -o in/a.npy", "would replace the input in/a.npy"),
        ("in/a.npy -o in/../in/a.npy", "would replace the input"),
        ("in/a.npy -o new/../in/a.npy", "would replace the input"),
        ("in -o in", "would replace the input"),
        ("in -o alias", "would replace the input"),
        ("in/a.npy -o soft.npy", "would replace the input"),
        ("soft.npy -o in/a.npy", "would replace the input"),
        ("in/a.npy -o hard.npy", "would replace the input"),
        ("in twin -o out", "in/a.npy and twin/a.npy would both be written to out/a.npy"),
        ("twin -o out --format json", "would both be written to out/a.json"),
        ("in clash -o out", "is also a folder of other outputs"),
        ("in -o hard.npy", "-o needs a folder at hard.npy, which is a file"),
        ("in -o hard.npy/below/", "-o needs a folder at hard.npy,"),
        ("in/a.npy -o hard.npy/b.npy", "-o needs a folder at hard.npy,"),
        ("in", "give -o"),
        ("empty -o out", "no inputs found in empty"),
        ("missing.npy -o out", "missing.npy: No such file"),
        ("in -o out --format exe", "cannot write .exe"),
        ("in/a.npy -o b.npy --format json", "contradicts"),
        ("in -o out --jobs 0", "--jobs"),
        ("in -o out --jobs 2 --scheduler tcp://127.0.0.1:1 --dry-run", "--jobs has no effect"),
        ("in 224 -o out", "224 is no file, and reads as part of a value"),
        ("in -o out --manifest /dev/null", "is a device or a pipe"),
        ("in -o out --no-such-flag", "No such option"),
    ],
)
def test_usage_errors_come_before_any_work(cli, arguments, message):
    save("in/a.npy", "twin/a.npy", "twin/a.NPY", "clash/a.npy/b.npy")
    os.mkdir("empty")
    os.symlink("in", "alias")
    os.symlink("in/a.npy", "soft.npy")
    os.link("in/a.npy", "hard.npy")
    before = snapshot()
    result = cli("pad", *arguments.split(), *PAD)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert snapshot() == before


def test_a_folder_in_an_outputs_place_is_a_failure_even_when_skipping(cli):
    save("in/a.npy")
    os.utime("in/a.npy", (1, 1))
    os.makedirs("out/a.npy")
    result = cli("pad", "in", "-o", "out", "--skip-existing", *PAD)
    assert (result.code, "is not a regular file" in result.err) == (1, True)


def test_a_dry_run_lists_and_writes_nothing(cli):
    save("in/a.npy", "in/x/b.npy")
    before = snapshot()
    result = cli("pad", "in", "-o", "out", "--dry-run", *PAD)
    assert result[:2] == (0, "in/a.npy -> out/a.npy\nin/x/b.npy -> out/x/b.npy\n")
    assert result.err.startswith("2 files to write")
    assert snapshot() == before


def test_a_repeated_warning_is_counted_and_quiet_keeps_only_warnings_and_errors(cli):
    os.mkdir("in")
    for name in "abc":
        Image.new("RGBA", (4, 4)).save(f"in/{name}.png")
    flags = ("resize", "in", "-o", "out", "--size", "2", "--quiet", "--jobs", "1", "--device", "numpy")
    assert cli(*flags) == (0, "", "")
    (line,) = cli(*flags, "--format", "jpg").err.splitlines()
    assert line.startswith("warning: in/a.png: ")
    assert line.endswith("(3 files)")


ODD_NAMES = [
    "[red]x[bold]",
    "a b",
    "-rf",
    "$(id)",
    "\u732b",
    "new\nline",
    "\x1b[2J",
    "`a` `axes` b",
    "n" * 251,
]


@pytest.mark.parametrize("stem", ODD_NAMES + [os.fsdecode(b"caf\xe9")] * (sys.platform == "linux"), ids=ascii)
def test_odd_names_stay_text(cli, stem):
    name = f"{stem}.npy"
    shown = name if name.isprintable() else ascii(name)[1:-1]
    save(f"in/{name}")
    assert cli("pad", "in", "-o", "out", "--json", *PAD).records[0]["output"] == f"out/{name}"
    assert np.load(f"out/{name}").tolist() == PADDED
    assert cli("pad", "in", "-o", "out", "--dry-run", *PAD).out == f"in/{shown} -> out/{shown}\n"
    assert f"the input in/{shown};" in cli("pad", "in", "-o", "in", *PAD).err
    Path("in", name).write_text("bad")
    error = cli("pad", "in", "-o", "out", *PAD).err
    assert error.startswith(f"error: in/{shown}: ")
    assert error.count("\n") == 1


def test_options_become_the_flags_of_the_running_command(cli):
    cli("resize", "a.png", "--size", "2")
    named = [("dtype", "a; b"), ("antialias", False), ("fast_decode", True), ("size", 50), ("output",)]
    text = " ".join(option(*each) for each in named)
    assert as_flags(Message(text)) == "--dtype a; b --no-antialias --fast-decode --size 50 -o"
    assert Message(text) == '`dtype="a; b"` `antialias=False` `fast_decode=True` `size=50` `output`'
    assert as_flags(Message("the file `size` stays")) == "the file `size` stays"


def test_advice_that_the_command_cannot_follow_is_left_out(cli):
    cli("resize", "a.png", "--size", "2")
    assert (
        as_flags(Message(f"it failed; try {option('pad_end')}; or {option('fit')}")) == "it failed; or --fit"
    )


def test_auto_stays_on_numpy_until_the_run_repays_the_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.delitem(sys.modules, "preshape.backends.cpu", raising=False)
    assert DeviceChoice("auto", files=10).pick(0.001) == "numpy"
    assert DeviceChoice("auto", files=10_000).pick(0.001) == "cpu"
    assert DeviceChoice("auto").pick(0.1) == "numpy"
    (tmp_path / "preshape").mkdir()
    (tmp_path / "preshape/any.kernel").touch()
    assert DeviceChoice("auto").pick(0.1) == "cpu"
    assert DeviceChoice("auto", files=10).pick(0.001) == "numpy"
    assert DeviceChoice("numpy").pick(1000) == "numpy"
    assert DeviceChoice("cuda").pick(0) == "cuda"


def test_a_dash_is_a_standard_stream_even_beside_a_folder_of_that_name(cli):
    os.mkdir("-")
    Path("a.json").write_text("[2, 1, 2, 1]")
    for output in ([], ["-o", "-"]):
        padded = cli("pad", "-", "--pad", "1", *output, stdin=b"[1, 2]")
        assert (padded.code, padded.records) == (0, [[2, 1, 2, 1]])
    assert cli("compare", "-", "a.json", stdin=padded.out.encode()).code == 0
    Image.new("L", (4, 4)).save("a.png")
    assert cli("identify", "a.png", "-", stdin=Path("a.png").read_bytes()).code == 0
    assert os.listdir("-") == []


@pytest.mark.parametrize(
    "line", ["resize a.png --size 2", "pad a.png --pad 1", "frame a.png --length 1 --step 1"]
)
def test_only_json_goes_to_standard_output(cli, line):
    save("a.png")
    result = cli(*line.split(), "-o", "-")
    assert (result.code, os.listdir()) == (2, ["a.png"]) and "standard output" in result.err


def test_a_wrong_choice_is_told_plainly(cli):
    assert "--metric must be one of iou, ios, not 'x'" in cli("nms", "a.json", "--metric", "x").err


def test_strict_makes_a_warning_exit_1_but_not_a_note(cli):
    Image.new("RGBA", (4, 4)).save("a.png")
    Image.new("P", (4, 4)).save("indices.png")
    codes = [cli("resize", "a.png", "-o", "a.jpg", "--size", 2, *flags).code for flags in ([], ["--strict"])]
    noted = cli("resize", "indices.png", "-o", "b.png", "--size", 2, "--strict")
    assert (codes, noted.code, "note: " in noted.err) == ([0, 1], 0, True)


def test_patterns_are_expanded_as_a_shell_would(cli):
    save("b.npy", "a.npy", "[a].npy", "deep/c.npy")
    found = expand_patterns(["pad", "?.npy", "[a].npy", "*.jpg", "**/c.npy"])
    assert found == ["pad", "a.npy", "b.npy", "[a].npy", "*.jpg", os.path.join("deep", "c.npy")]
