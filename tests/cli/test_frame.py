import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import preshape
from tests.cli.listing import contents, listed
from tests.io.audio_files import libsndfile_bytes, noise, tone, with_flac_length, with_wav_length

pytestmark = pytest.mark.usefixtures("cli")


@pytest.fixture
def frame(cli):
    return lambda line: cli("frame", *line.split())


def by_loop(signal, length, step):
    return np.array([signal[start : start + length] for start in range(0, len(signal) - length + 1, step)])


def test_durations_are_exact_and_rounded_down(frame):
    samples = noise(30_000)[:, 0]
    soundfile.write("a.wav", samples, 22_050)
    (record,) = frame(
        "a.wav -o a.npy --length 0.7s --step 10ms --json"
    ).records  # 0.7 * 22050 < 15435 in floats
    assert (record["sample_rate"], record["frame_length"], record["frame_step"]) == (22_050, 15_435, 220)
    assert (record["shape"], record["dtype"]) == ([67, 15_435], "float32")
    np.testing.assert_array_equal(
        np.load("a.npy"), by_loop(samples / np.float32(32768), 15_435, 220), strict=True
    )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--pad-end --pad-value -0.5", {"pad_end": True, "pad_value": -0.5}),
        ("--center --like torch --window hann", {"center": True, "like": "torch", "window": "hann"}),
        ("--center --like kaldi --window povey", {"center": True, "like": "kaldi", "window": "povey"}),
    ],
)
@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_channels_of_unknown_length_equal_the_library(frame, device, container, flags, options):
    samples = noise(100_003, 3)
    unknown = with_wav_length if container == "WAV" else with_flac_length
    Path("a").write_bytes(unknown(libsndfile_bytes(samples, container), 0))
    assert frame(f"a -o a.npy --length 400 --step 160 --device {device} {flags}").code == 0
    expected = preshape.frame(samples.T / np.float32(32768), 400, 160, device="numpy", **options)
    np.testing.assert_array_equal(np.load("a.npy"), expected, strict=True)


@pytest.mark.parametrize(("name", "channels"), [("a.wav", 1), ("a.flac", 2)])
def test_memory_does_not_follow_the_length(frame, name, channels):
    soundfile.write(name, np.zeros((8_000_000 // channels, channels), np.int16), 16_000)
    frame(f"{name} -o a.npy --length 1 --step 9999999 --device numpy")  # imports
    tracemalloc.start()
    try:
        assert (
            frame(f"{name} -o a.npy --length 400 --step 320 --center --like torch --device numpy").code == 0
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12e6 < os.path.getsize("a.npy") / 3


def test_a_signal_shorter_than_a_frame(frame):
    soundfile.write("a.wav", noise(21), 16_000)
    result = frame("a.wav -o a.npy --length 40 --step 20")
    assert (result.code, np.load("a.npy").shape) == (0, (0, 40))
    assert "--pad-end" in result.err
    assert "warning" not in frame("a.wav -o a.npy --length 40 --step 20 --pad-end").err
    assert np.load("a.npy").shape == (2, 40)


def test_an_integer_dtype_has_its_own_full_scale(frame):
    soundfile.write("a.wav", [0.5, -0.25], 16_000, "FLOAT")
    assert frame("a.wav -o a.npy --length 2 --step 1 --dtype int16 --json").records[0]["warnings"] == []
    np.testing.assert_array_equal(np.load("a.npy"), np.array([[16384, -8192]], np.int16), strict=True)


def test_lost_depth_is_told(frame):
    soundfile.write("a.wav", np.array([2**30 + 1], np.int32), 16_000, "PCM_32")
    assert "rounded to float32" in frame("a.wav -o a.npy --length 1 --step 1").err
    assert "warning" not in frame("a.wav -o a.npy --length 1 --step 1 --dtype int32").err
    assert np.load("a.npy").item() == 2**30 + 1


def test_mono_and_rate_equal_one_call_of_soxr(frame):
    samples = tone(200_001, 2)
    soundfile.write("a.wav", samples, 44_100, "FLOAT")
    assert frame("a.wav -o a.npy --length 1 --step 1 --mono --rate 16000").code == 0
    expected = soxr.resample(samples.mean(axis=1), 44_100, 16_000)
    assert len(expected) == 72_563  # of 72,562.7, which librosa rounds up too
    assert np.array_equal(np.load("a.npy")[:, 0], expected)
    soundfile.write("a.wav", noise(100), 48_000)
    frame("a.wav -o a.npy --length 1 --step 1 --rate 16000")
    assert np.load("a.npy")[33:].tolist() == [[0]]


def test_a_folder_with_mixed_rates_and_a_cut_file(frame):
    os.makedirs("in/deep")
    soundfile.write("in/a.WAV", noise(4000), 16_000)
    soundfile.write("in/deep/b.flac", noise(4000), 8000)
    Path("in/cut.wav").write_bytes(libsndfile_bytes(noise(4000), "WAV")[:4000])
    result = frame("in -o out --length 25ms --step 10ms")
    assert result.code == 1
    assert "cut.wav: is cut short" in result.err
    assert "mixes sample rates" in result.err
    assert sorted(contents("out")) == ["a.npy", "deep/b.npy"]
    assert "mixes" not in frame("in -o out --length 25ms --step 10ms --rate 8000").err


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_clips_keep_the_sample_format_and_replace_old_ones(frame, extension):
    samples = noise(1000, 2).astype(np.int32) * 256 * 255
    soundfile.write("talk.aiff", samples, 8000, "PCM_24")
    frame(f"talk.aiff -o out --format {extension} --length 100 --step 100")
    assert frame(f"talk.aiff -o out --format {extension} --length 400 --step 300").code == 0
    clips = sorted(Path("out/talk").iterdir())
    assert [clip.name for clip in clips] == [f"00000{number}.{extension}" for number in range(3)]
    assert {(soundfile.info(clip).subtype, soundfile.info(clip).samplerate) for clip in clips} == {
        ("PCM_24", 8000)
    }
    assert np.array_equal(
        [soundfile.read(clip, dtype="int32")[0] for clip in clips], by_loop(samples, 400, 300)
    )


def test_computed_clips_are_not_rounded_unless_asked(frame):
    soundfile.write("a.wav", np.array([[1, 2], [3, 6]], np.int16), 8000)
    frame("a.wav -o out --format wav --length 2 --step 2 --mono")
    assert (soundfile.read("out/a/000000.wav")[0] * 32768).tolist() == [1.5, 4.5]
    frame("a.wav -o out --format wav --length 2 --step 2 --mono --dtype int16")
    assert (soundfile.read("out/a/000000.wav")[0] * 32768).tolist() == [2, 4]


@pytest.mark.parametrize(("name", "code"), [("notes.txt", 0), ("000009.wav", 0), ("000001.wav", 1)])
def test_clips_never_replace_or_remove_other_files(frame, name, code):
    soundfile.write("a.wav", noise(100), 8000)
    os.makedirs("out/a")
    Path("out/a", name).write_text("mine")
    assert frame("a.wav -o out --format wav --length 50").code == code
    assert listed("out/a") == sorted([name, *([] if code else ["000000.wav", "000001.wav"])])
    assert Path("out/a", name).read_text() == "mine"


def test_mixed_channel_counts_warn(frame):
    soundfile.write("a.wav", noise(10), 8000)
    soundfile.write("b.wav", noise(10, 2), 8000)
    line = "a.wav b.wav -o out --length 2 --step 2 --jobs 1"
    assert "2 channels beside mono; --mono" in frame(line).err
    assert "warning" not in frame(f"{line} --mono").err


def test_an_array_keeps_its_type_and_is_framed_on_any_axis(frame, device):
    array = np.asfortranarray(np.arange(30).reshape(5, 6) + 2**60, ">i8")
    np.save("a.npy", array)
    line = f"a.npy -o b.npy --length 3 --step 2 --axis 0 --pad-end --pad-value {2**60 + 1} --device {device}"
    assert frame(line).code == 0
    expected = by_loop(np.vstack([array, np.full((2, 6), 2**60 + 1)]), 3, 2).astype(">i8")
    np.testing.assert_array_equal(np.load("b.npy"), expected, strict=True)


def test_an_array_is_converted_without_rescaling(frame):
    np.save("a.npy", [2.5, -3.0, 1e9])
    assert "int16 cannot store" in frame("a.npy -o b.npy --length 3 --step 1 --dtype int16").err
    assert frame("a.npy -o b.npy --length 3 --step 1 --dtype int32").code == 0
    assert np.load("b.npy").tolist() == [[2, -3, 10**9]]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("a.wav --length 0.025 --step 1", 2, "such as 25ms"),
        ("a.wav --length -4 --step 1", 2, "whole number"),
        ("a.wav --length 4 --step 0", 2, "--step must be at least"),
        ("a.wav --length 4 --step 1 --center --pad-end", 2, "cannot be combined"),
        ("a.wav --length 4 --step 1 --pad-value 1", 2, "no effect"),
        ("a.wav --length 4 --step 1 --pad-value 1 --center --like kaldi", 2, "no effect"),
        ("a.wav --length 4 --step 1 --pad-end --pad-value 0.5 --dtype int16", 2, "--pad-value"),
        ("a.wav --length 4 --step 1 --window hann --dtype int16", 2, "--window"),
        ("a.wav --length 4 --step 1 --axis 0", 2, "no effect"),
        (f"a.wav --length {10**30} --step 1", 2, "limit"),
        ("a.npy --length 25ms --step 1", 2, "needs audio"),
        ("a.npy --length 4 --step 1 --rate 8000", 2, "needs audio"),
        ("a.npy --length 4 --step 1 --window hann", 1, "--dtype float32"),
        ("a.npy --length 4 --step 1 --axis 1", 1, "--axis"),
        ("a.npy --length 4 --step 1 --pad-end --pad-value 0.5", 1, "--pad-value"),
        ("a.wav --length 4 --step 0.01ms", 1, "less than one sample"),
        ("a.wav --length 400 --step 1 --center --like torch", 1, "--like librosa"),
        ("a.wav --length 4 --step 1 --rate 1", 1, "--rate"),
        (f"a.wav --length {10**13} --step 1 --pad-end", 1, "memory"),
    ],
)
def test_refusals_write_nothing(frame, line, code, message):
    soundfile.write("a.wav", noise(100), 16_000)
    np.save("a.npy", np.arange(9))
    result = frame(f"{line} -o out.npy")
    assert (result.code, result.err.count("\n")) == (code, 1)
    assert message in result.err
    assert sorted(os.listdir()) == ["a.npy", "a.wav"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--length 1min", [8000, 480_000, 480_000]),
        ("--length 25ms --step 50% --rate 22.05k", [22_050, 551, 275]),
        ("--length 401 --step 200% --rate 16kHz", [16_000, 401, 802]),
    ],
)
def test_lengths_and_rates_as_people_type_them(frame, flags, expected):
    soundfile.write("a.wav", noise(900), 8000)
    (record,) = frame(f"a.wav -o a.npy {flags} --json").records
    assert [record[key] for key in ("sample_rate", "frame_length", "frame_step")] == expected


def test_one_channel_is_picked_by_number(frame):
    soundfile.write("a.wav", samples := noise(100, 3), 8000)
    assert frame("a.wav -o out --format wav --length 100 --channel 2").code == 0
    assert soundfile.info("out/a/000000.wav").subtype == "PCM_16"
    assert np.array_equal(soundfile.read("out/a/000000.wav", dtype="int16")[0], samples[:, 2])
    assert "has channels 0 to 2" in frame("a.wav -o out --length 100 --channel 3").err
    assert frame("a.wav -o out --length 100 --channel 0 --mono").code == 2


@pytest.mark.parametrize("flags", ["", "--manifest m.jsonl"])
def test_clips_of_another_format_are_not_up_to_date(frame, flags):
    soundfile.write("a.wav", noise(100), 8000)
    frame("a.wav -o out --format wav --length 100")
    assert frame(f"a.wav -o out --format flac --length 100 --skip-existing {flags}").code == 0
    assert listed("out/a") == ["000000.flac", "000000.wav"]


@pytest.mark.parametrize(
    ("samples", "flags", "spans"),
    [
        (45, "", [(0, 30), (30, 45)]),
        (5, "", [(0, 5)]),
        (60, "", [(0, 30), (30, 60)]),
        (45, "--drop-end", [(0, 30)]),
        (55, "--step 20", [(0, 30), (20, 50), (40, 55)]),
        (50, "--step 20", [(0, 30), (20, 50)]),
        (38, "--step 40", [(0, 30)]),
        (45, "--step 40", [(0, 30), (40, 45)]),
    ],
)
def test_the_samples_after_the_last_whole_clip_make_a_shorter_one(frame, samples, flags, spans):
    soundfile.write("a.wav", signal := noise(samples, 2), 8000)
    assert frame(f"a.wav -o out --format wav --length 30 --manifest m {flags} -q") == (0, "", "")
    clips = [soundfile.read(f"out/a/{name}", dtype="int16")[0].tolist() for name in listed("out/a")]
    assert clips == [signal[start:stop].tolist() for start, stop in spans]
    lines = map(json.loads, Path("m").read_text().splitlines())
    assert [(line["kind"], line["start"], line["end"]) for line in lines] == [
        ("clip", start / 8000, stop / 8000) for start, stop in spans
    ]


@pytest.mark.parametrize("like", ["librosa", "torch", "kaldi"])
@pytest.mark.parametrize("samples", [58, 71, 89])
def test_centred_clips_reach_the_end(frame, like, samples):
    soundfile.write("a.wav", signal := noise(samples, 2), 8000)
    assert frame(f"a.wav -o out --format wav --length 30 --center --like {like}").code == 0
    joined = np.concatenate([soundfile.read(f"out/a/{name}", dtype="int16")[0] for name in listed("out/a")])
    start = 0 if like == "kaldi" else 15
    assert np.array_equal(joined[start : start + samples], signal)
