"""A real process under signals, a full disk, closed streams and a terminal."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from benchmarks.loopback import wait_until
from tests.cli.listing import listed

resource = pytest.importorskip("resource")

PRESHAPE = [sys.executable, "-m", "preshape_cli"]
PAD = ["pad", "in", "-o", "out", "--pad", "1", "--device", "numpy"]
NAMES = [f"{number}.npy" for number in range(5)]
# The real command, but 2.npy is never renamed into place: the process waits there with a partial file.
STALLS = """
import sys, threading
from preshape_cli.main import main

def stall(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("2.npy"):
        print("stalled", flush=True)
        threading.Event().wait()

sys.addaudithook(stall)
main()
"""
INTERRUPTED_IMPORT = """
import signal, sys
from preshape_cli.__main__ import start

module = sys.argv.pop(1)
sys.addaudithook(lambda event, given: event == "import" and given[0] == module and signal.raise_signal(2))
start()
"""


@pytest.fixture(autouse=True)
def inputs(cli):
    os.mkdir("in")
    for name in NAMES:
        np.save(f"in/{name}", [1, 2, 3])


def assert_outputs(names):
    assert listed("out") == names
    assert all(np.load(f"out/{name}").tolist() == [2, 1, 2, 3, 2] for name in names)


def heed_signals():
    """A background shell job ignores the first and nohup the second, and their children inherit that."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def stop_in_the_middle_of_a_write(number, to_group):
    with subprocess.Popen(
        [sys.executable, "-c", STALLS, *PAD, "--jobs", "1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=heed_signals,
    ) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            (os.killpg if to_group else os.kill)(process.pid, number)
            return process.wait(60), process.stderr.read()
        finally:
            process.kill()


def test_after_kill_9_skip_existing_finishes_the_run_and_cleans_up(cli):
    stop_in_the_middle_of_a_write(signal.SIGKILL, to_group=True)
    *partials, first, second = listed("out")
    assert ({name[0] for name in partials}, [first, second]) == ({"."}, NAMES[:2])
    assert cli(*PAD, "--skip-existing").err.startswith("3 files written, 2 skipped")
    assert_outputs(NAMES)


@pytest.mark.parametrize(
    ("number", "to_group"),
    [(signal.SIGINT, True), (signal.SIGTERM, False), (signal.SIGHUP, True)],
    ids=["ctrl-c", "kill", "hang-up"],
)
def test_an_interrupt_waits_for_no_file_and_leaves_no_partial_one(number, to_group):
    code, errors = stop_in_the_middle_of_a_write(number, to_group)
    assert (code, errors.count("\n"), "interrupted" in errors) == (130, 1, True)
    assert_outputs(NAMES[:2])


@pytest.mark.parametrize("module", ["typer", "numpy._core._multiarray_umath"])
def test_an_interrupt_during_the_imports_is_told_in_one_line(module):
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_IMPORT, module, *PAD],
        capture_output=True,
        text=True,
        preexec_fn=heed_signals,
    )
    assert (result.returncode, result.stderr.count("\n"), "interrupted" in result.stderr) == (130, 1, True)


def test_a_crash_in_a_worker_fails_one_file_and_leaves_no_partial_one():
    crashes = STALLS.replace("threading.Event().wait()", "import signal; signal.raise_signal(signal.SIGBUS)")
    result = subprocess.run(
        [sys.executable, "-c", crashes, *PAD, "--jobs", "1"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "error: in/2.npy: the process that worked on it died (SIGBUS)" in result.stderr
    assert_outputs(NAMES[:2] + NAMES[3:])


def test_the_copy_of_a_pipe_is_removed_on_a_signal_or_else_by_the_next_run(cli, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    for number in (signal.SIGTERM, signal.SIGKILL):
        with subprocess.Popen(
            [*PRESHAPE, "pad", "-", "--pad", "1"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": tempfile.tempdir},
        ) as process:
            wait_until(lambda: any(Path("temporary").glob("*/*")))
            assert cli("pad", "-", "--pad", "1", stdin=b"[1, 2]").code == 0
            assert len(os.listdir("temporary")) == 1
            process.send_signal(number)
            process.wait(60)
        assert len(os.listdir("temporary")) == (number == signal.SIGKILL)
    assert cli("pad", "-", "--pad", "1", stdin=b"[1, 2]").code == 0
    assert os.listdir("temporary") == []


@pytest.mark.parametrize(
    ("command", "sample", "output"),
    [
        ("resize --size 64", "astronaut.jpg", "old.png"),
        ("resize --size 64", "astronaut.jpg", "old.jpg"),
        ("resize --size 64", "astronaut.jpg", "old.tiff"),
        ("resize --size 16", "astronaut.jpg", "old.npy"),
        ("pad --pad 1", "speech.wav", "old.wav"),
        ("pad --pad 1", "speech.wav", "old.flac"),
        ("frame --length 400 --step 160", "speech.wav", "old.npy"),
        ("nms", "detections.json", "old.json"),
    ],
)
def test_a_full_disk_keeps_the_old_output(cli, monkeypatch, command, sample, output):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the limit would cut that short too
    arguments = [*command.split(), Path(__file__).parents[2] / "samples" / sample, "--device", "numpy", "-o"]
    assert cli(*arguments, output).code == 0
    old, limits = Path(output).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (len(old) // 2, len(old) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            result = cli(*arguments, output)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert result.code == 1
        assert f"{sample}: File too large: {output}\n" in result.err
        assert sorted(os.listdir()) == ["in", output]
        assert Path(output).read_bytes() == old


def test_a_reader_that_leaves_does_not_stop_the_run():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.run([*PRESHAPE, *PAD, "--json"], stdout=pipe, stderr=pipe).returncode == 0
    assert_outputs(NAMES)


def test_closed_streams_do_not_stop_the_run():
    assert subprocess.run([*PRESHAPE, *PAD, "--json"], preexec_fn=lambda: os.closerange(0, 3)).returncode == 0
    assert_outputs(NAMES)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_result_that_cannot_be_printed_is_a_failure():
    with open("/dev/full", "wb") as full:
        result = subprocess.run(
            [*PRESHAPE, "pad", "-", "--pad", "1"], input=b"[1, 2]", stdout=full, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (1, b"error: No space left on device: standard output\n")


def test_a_terminal_gets_a_progress_bar_and_names_are_not_markup():
    Path("in/[red]bad.npy").write_text("bad")
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen([*PRESHAPE, *PAD], stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while chunk := reader.read(4096):
                shown += chunk
    assert process.returncode == 1
    for text in (b"6/6", b"files/s", b"left", b"in/[red]bad.npy: ", b"5 files written, 1 failed"):
        assert text in shown


@pytest.mark.parametrize(("typed", "offered"), [("id", "identify"), ("resize --ski", "--skip-existing")])
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"preshape {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = os.environ | words | {"_PRESHAPE_COMPLETE": "complete_bash"}
    result = subprocess.run(PRESHAPE, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, [offered])
