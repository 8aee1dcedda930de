"""Listed inputs, pipes, folders of links, and output folders inside input folders."""

import io
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.cli.test_run import PAD, PADDED, save, tree

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.mark.parametrize(
    "listing",
    [
        "in\n./in/a.npy\nin/x\nin/x/b c.npy\n\nin/a.npy\n{root}/far/d.npy\n../{name}/far/e.npy",
        "in/a.npy\0in/x/b c.npy\0{root}/far/d.npy\0../{name}/far/e.npy\0",
        "\ufeffin/a.npy\r\nin/x/b c.npy\r\n{root}/far/d.npy\r\nin/../../{name}/far/e.npy\r\n",
        " in/a.npy \t\n\"in\\x\\b c.npy\"\n'{root}/far/d.npy' \n..\\{name}\\far\\e.npy",
    ],
    ids=["find", "find -print0", "windows", "typed"],
)
def test_listed_files_keep_their_folders_but_never_leave_the_output(cli, tmp_path, listing):
    save("in/a.npy", "in/x/b c.npy", "in/x/unlisted.npy", "far/d.npy", "far/e.npy")
    data = listing.format(root=tmp_path, name=tmp_path.name).encode()
    Path("list").write_bytes(data)
    for source, output in (("-", "out"), ("list", "v1.npy")):
        assert cli("pad", "--files-from", source, "-o", output, *PAD, stdin=data).code == 0
        assert tree(output) == ["d.npy", "e.npy", "in/a.npy", "in/x/b c.npy"]


def test_a_listed_path_may_be_relative_to_the_list_but_a_literal_name_comes_first(cli):
    save("set/x/a.npy", "set/b.npy", " b.npy")
    Path("set/list.txt").write_text("./x/a.npy\n b.npy\n")
    records = cli("pad", "--files-from", "set/list.txt", "-o", "out", "--dry-run", "--json", *PAD).records
    assert [(each["input"], each["output"]) for each in records] == [
        ("set/./x/a.npy", "out/x/a.npy"),
        (" b.npy", "out/ b.npy"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o out", "give an INPUT"),
        ("--files-from - -o out", "no inputs found in -"),
        ("--files-from nowhere -o out", "No such file or directory: nowhere"),
        ("- --files-from - -o out", "standard input must be the only input"),
        ("- -o out", "give -o a file, or --format"),
        ("a.npy -o - --format npy --json", "--json needs -o"),
        ("a.npy -o - --format npy --manifest m", "--manifest has no effect"),
        ("a.npy -o - --format npy --scheduler tcp://127.0.0.1:1", "--scheduler needs files"),
        ("- -o b.npy --scheduler tcp://127.0.0.1:1", "--scheduler needs files"),
    ],
)
def test_wrong_uses_of_lists_and_pipes(cli, arguments, message):
    save("a.npy")
    result = cli("pad", *arguments.split(), *PAD)
    assert (result.code, result.out, os.listdir()) == (2, "", ["a.npy"])
    assert message in result.err


@pytest.mark.parametrize(
    ("command", "sample", "extension"),
    [
        ("resize --size 8", "astronaut.jpg", "png"),
        ("pad --pad 1", "array.npy", "npy"),
        ("pad --pad 1", "speech.wav", "wav"),
        ("frame --length 400 --step 4000", "speech.wav", "npy"),
        ("nms", "boxes.json", "json"),
    ],
)
def test_a_pipe_gives_what_a_file_gives(cli, monkeypatch, command, sample, extension):
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    arguments = [*command.split(), "--device", "numpy"]
    data = (SAMPLES / sample).read_bytes()
    assert cli(*arguments, SAMPLES / sample, "-o", f"file.{extension}").code == 0
    expected = Path(f"file.{extension}").read_bytes()
    for source in ("-", "/dev/stdin"):
        (record,) = cli(*arguments, source, "-o", f"piped.{extension}", "--json", stdin=data).records
        assert (record["input"], Path(f"piped.{extension}").read_bytes()) == (source, expected)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", printed := io.TextIOWrapper(io.BytesIO()))
        assert cli(*arguments, "-", "-o", "-", "--format", extension, stdin=data).code == 0
    assert printed.buffer.getvalue() == expected
    failure = cli(*arguments, "-", "-o", "-", "--format", extension, stdin=data[:20])
    assert (failure.code, failure.out, failure.err[:10], "temporary" in failure.err) == (
        1,
        "",
        "error: -: ",
        False,
    )
    assert os.listdir("temporary") == []


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_process_substitution(cli):
    save("a.npy")
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(Path("a.npy").read_bytes())
    with open(reader, "rb"):
        assert cli("pad", f"/dev/fd/{reader}", "-o", "b.npy", *PAD).code == 0
    assert np.load("b.npy").tolist() == PADDED


def test_folders_that_link_to_each_other_cost_work_in_proportion_to_the_links(cli):
    save(*(f"in/{n}/file.npy" for n in range(11)))
    for here, there in np.argwhere(~np.eye(11, dtype=bool)):
        os.symlink(f"../{there}", f"in/{here}/to{there}")
    result = cli("pad", "in", "-o", "out", "--dry-run", *PAD)
    inputs = [line.split()[0] for line in result.out.splitlines()]
    assert set(inputs) >= {f"in/{n}/file.npy" for n in range(11)}
    assert len(inputs) <= 11 + 110
    assert "followed already" in result.err


def test_two_links_to_one_folder_are_both_followed(cli):
    save("pool/a.npy", "in/real/b.npy")
    for link, target in (("train", "../pool"), ("val", "../pool"), ("alias", "real")):
        os.symlink(target, f"in/{link}")
    assert cli("pad", "in", "-o", "out", "--quiet", *PAD) == (0, "", "")
    assert tree("out") == ["alias/b.npy", "real/b.npy", "train/a.npy", "val/a.npy"]


@pytest.mark.parametrize("output", ["in/2024", "./in/../in/2024/", "alias", "in/.hidden", "linked/2024"])
def test_an_original_in_an_output_folder_inside_the_input_is_kept(cli, output):
    save("in/a.npy")
    for folder in ("in/2024", "in/.hidden", "linked/2024"):
        os.makedirs(folder)
    os.symlink("in/2024", "alias")
    os.symlink("../linked", "in/more")
    np.save(f"{output}/a.npy", [7])
    result = cli("pad", "in", "-o", output, *PAD)
    assert (result.code, "--overwrite" in result.err) == (1, True)
    assert {name: np.load(f"{output}/{name}").tolist() for name in tree(output)} == {"a.npy": [7]}


@pytest.mark.parametrize("output", ["in/new/small", "in/empty", "new"])
def test_a_folder_of_outputs_is_written_again_without_a_word(cli, output):
    save("in/a.npy")
    os.mkdir("in/empty")
    for mode in ("reflect", "symmetric"):
        assert cli("pad", "in", "-o", output, "--quiet", "--mode", mode, *PAD) == (0, "", "")
    assert tree(output) == ["a.npy"]


def test_resuming_trusts_no_folder_of_another_format(cli):
    shutil.copy(SAMPLES / "speech.wav", "a.wav")
    arguments = ("frame", "a.wav", "-o", "out", "--length", "1s", "--step", "1s", "--skip-existing", "--json")
    statuses = [cli(*arguments, "--format", each).records[0]["status"] for each in ("wav", "flac", "flac")]
    assert statuses == ["ok", "ok", "skipped"]
    assert {Path(name).suffix for name in tree("out")} == {".wav", ".flac"}
