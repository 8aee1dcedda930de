import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from PIL import Image

import preshape
from preshape.audio import features, framing
from tests.oracle.speech import SPEECH, speech

STEREO = np.stack([speech(30_001), speech(30_001, 9000) * 1e-3], axis=1)


def write(path, samples, rate=16000):
    soundfile.write(path, samples, rate, "FLOAT" if path.endswith("wav") else None)


@pytest.mark.parametrize("host", ["numpy", "cpu"])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--log db", {"log": "db"}),
        ("--like torch --mels 40 --log ln", {"like": "torch", "mels": 40, "log": "ln"}),
        ("--like torch --mels 40 --no-center", {"like": "torch", "mels": 40, "center": False}),
        (
            "--like tf --length 25ms --step 50% --log db",
            {"like": "tf", "frame_length": 400, "frame_step": 200, "log": "db"},
        ),
        ("--like kaldi --center --fmax -400", {"like": "kaldi", "center": True, "fmax": -400}),
        ("--like kaldi --center --step 900", {"like": "kaldi", "center": True, "frame_step": 900}),
    ],
)
def test_the_values_do_not_depend_on_the_blocks(cli, monkeypatch, flags, options, host):
    write("in.wav", STEREO)
    expected = preshape.mel(STEREO.T, 16000, **options, device=host)
    for batch, part in [(1 << 18, 1 << 20), (9001, 700), (1, 1)]:
        monkeypatch.setattr(framing, "BATCH_VALUES", batch)
        monkeypatch.setattr(features, "_PART_VALUES", part)
        assert cli("mel", "in.wav", "-o", "out.npy", "-q", "--device", host, *flags.split()) == (0, "", "")
        np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


def test_channels_and_rate(cli):
    write("in.wav", STEREO, 48000)
    for flags, signal in (("--mono", STEREO.mean(axis=1)), ("--channel=1", STEREO[:, 1])):
        result = cli("mel", "in.wav", "-o", "out.npy", flags, "--rate", "16k", "--json")
        expected = preshape.mel(soxr.resample(signal, 48000, 16000), 16000, device="numpy")
        np.testing.assert_allclose(np.load("out.npy"), expected, atol=2e-5 * expected.max())
        assert result.records[0].items() >= {"shape": [128, 20], "sample_rate": 16000, "n_fft": 2048}.items()


def test_memory_is_flat(cli, monkeypatch):
    monkeypatch.setattr(features, "_PART_VALUES", 1 << 16)
    peaks, flags = [], ["--n-fft=256", "--step=50", "--log=db", "--device=numpy"]
    for seconds in (60, 120):  # both pass what a scratch file keeps in memory
        soundfile.write("in.wav", speech(seconds * 16000), 16000)
        tracemalloc.start()
        assert cli("mel", "in.wav", "-o", "out.npy", *flags).code == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 1e6 < os.path.getsize("out.npy") / 10


@pytest.mark.parametrize("extension", ["npy", "png"])
def test_the_manifest_has_the_true_end_after_a_resumed_run_too(cli, extension):
    os.mkdir("in")
    write("in/a.wav", STEREO[:, 0], 44100)
    write("in/b.mp3", STEREO[:22_051, 0], 22050)
    command = ["mel", "in", "-o", "out", "--rate", "16k", "--format", extension, "--manifest", "m.jsonl"]
    assert cli(*command).code == 0
    first = Path("m.jsonl").read_text()
    lines = [json.loads(line) for line in first.splitlines()]
    assert [(line["output"], line["start"], line["end"], line["sample_rate"]) for line in lines] == [
        (f"out/a.{extension}", 0, 30_001 / 44100, 16000),
        (f"out/b.{extension}", 0, 22_051 / 22050, 16000),
    ]
    assert {each["status"] for each in cli(*command, "--skip-existing", "--json").records} == {"skipped"}
    assert Path("m.jsonl").read_text() == first
    changed = cli(*command, "--skip-existing", "--mels", "100")
    assert (changed.code, "2 files written in" in changed.err) == (0, True)


@pytest.mark.parametrize("flags", [[], ["--like=kaldi", "--step=4"]], ids=["enlarged", "shrunk"])
def test_a_picture_has_time_to_the_right_and_frequency_upwards(cli, flags):
    time = np.arange(20_000) / 16000
    write("in.wav", np.sin(2 * np.pi * time * np.where(time < 0.6, 300, 5000)))
    assert cli("mel", "in.wav", "-o", "out.png", *flags).code == 0
    brightness = np.asarray(Image.open("out.png").convert("L"))
    height, width = brightness.shape
    assert height >= 256 and 512 <= width <= 4096
    early, late = brightness[:, [width // 4, 3 * width // 4]].argmax(axis=0) / height
    assert late < 0.3 < 0.7 < early


@pytest.mark.parametrize(
    ("samples", "flags", "cause"),
    [
        ([], [], "has no samples"),
        ([0] * 8000 + [np.nan], ["--rate", "8k"], "has a NaN sample at 0.500 s"),
        ([np.inf], [], "has an infinite sample at 0.000 s"),
        ([0] * 100, ["--like", "torch"], "longer than 200"),
        ([0] * 100, ["--fmax", "9000"], "--fmax is 9000 Hz, and 16000 Hz audio ends at 8000 Hz"),
        (None, [], "is empty"),
    ],
)
def test_bad_files_leave_no_output(cli, samples, flags, cause):
    Path("in.wav").touch() if samples is None else write("in.wav", np.float32(samples))
    result = cli("mel", "in.wav", "-o", "out.npy", *flags)
    assert (result.code, os.listdir()) == (1, ["in.wav"])
    assert cause in result.err


def test_short_files_and_silence(cli):
    write("in.wav", np.zeros(399))
    assert "too short for one frame" in cli("mel", "in.wav", "-o", "out.npy", "--like", "kaldi").err
    assert np.load("out.npy").shape == (0, 23)
    assert "nothing to draw" in cli("mel", "in.wav", "-o", "out.png", "--like", "kaldi").err
    assert "lower --mels or raise --n-fft" in cli("mel", "in.wav", "-o", "out.png", "--like", "torch").err
    assert np.asarray(Image.open("out.png")).max() < 30


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--like tf --length 400", "no default for --length or --step"),
        ("--like kaldi --log db", "leave out --log"),
        ("--length 400 --n-fft 256", "--n-fft must be at least"),
        ("--fmin 4000 --fmax 300", "--fmin must be below --fmax"),
        ("--rate 8k --fmax 8000", "Nyquist"),
        ("--step 0", "less than one sample"),
        ("--mono --channel 0", "only one"),
    ],
)
def test_bad_flags_are_usage_errors(cli, flags, cause):
    result = cli("mel", SPEECH, "-o", "out.npy", *flags.split())
    assert (result.code, os.listdir()) == (2, [])
    assert cause in result.err


def test_a_small_job_loads_no_compiler(tmp_path):
    script = (
        "from sys import *; import preshape_cli.main as m; exit(m.execute(argv[1:]) or 'numba' in modules)"
    )
    subprocess.run([sys.executable, "-c", script, "mel", SPEECH, "-o", tmp_path / "out.npy"], check=True)
