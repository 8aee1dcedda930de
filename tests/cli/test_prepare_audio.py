import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from preshape import CollateAudio, FitLength, Mel, ReadAudio, Recipe, Standardize
from tests.oracle.speech import SPEECH, speech

ONE_SECOND = Recipe([ReadAudio(16000), FitLength(16000), Mel("whisper", mels=10), CollateAudio(mask="mask")])
ANY_LENGTH = Recipe([ReadAudio(16000), CollateAudio(), Standardize()])


@pytest.fixture
def prepare(cli):
    def run(recipe, *arguments):
        recipe.save("model.json")
        return cli("prepare", *arguments, "--model", "model.json", "--device", "numpy")

    return run


def spans(*keys):
    lines = map(json.loads, Path("m.jsonl").read_text().splitlines())
    return [tuple(line[key] for key in (*keys, "index", "start", "end")) for line in lines]


def test_a_preset(cli):
    assert cli("prepare", SPEECH, "-o", "a.npy", "--model", "whisper:128", "-q") == (0, "", "")
    np.testing.assert_array_equal(np.load("a.npy"), Recipe.from_model("whisper:128")(speech()), strict=True)


def test_a_long_recording_is_cut_with_a_warning(prepare):
    result = prepare(ONE_SECOND, SPEECH, "-o", "a.npy", "--manifest", "m.jsonl")
    assert "longer than the 1 s that the model takes, and was cut; --chunk keeps" in result.err
    np.testing.assert_array_equal(np.load("a.npy"), ONE_SECOND(speech(16000), device="numpy"), strict=True)
    assert spans("sample_rate") == [(16000, None, 0, 1)]


@pytest.mark.parametrize(("name", "rate"), [("a.wav", 16000), ("a.mp3", 22050), ("a.flac", 48000)])
@pytest.mark.parametrize("extension", ["npy", "npz"])
def test_chunks_keep_everything(prepare, name, rate, extension):
    soundfile.write(name, np.stack([speech(2 * rate + 4001)] * 2, axis=1), rate)
    command = [name, "-o", f"out.{extension}", "--chunk", "--manifest", "m.jsonl"]
    assert prepare(ONE_SECOND, *command, "-q", "--skip-existing") == (0, "", "")
    whole = Recipe([ReadAudio(16000)])(name)
    expected = ONE_SECOND.batch(np.split(whole, [16000, 32000]), device="numpy")
    found = np.load("out.npz") if extension == "npz" else {"input_features": np.load("out.npy")}
    assert len(found) == 1 + (extension == "npz")
    for key in found:
        np.testing.assert_array_equal(found[key], expected[key], strict=True)
    for _ in ("written", "resumed"):
        assert spans() == [(0, 0, 1), (1, 1, 2), (2, 2, (2 * rate + 4001) / rate)]
        assert prepare(ONE_SECOND, *command, "--skip-existing", "--json").records[0]["status"] == "skipped"
    assert prepare(ONE_SECOND, *command[:3], "--truncate", *command[4:], "--skip-existing", "-q") == (
        0,
        "",
        "",
    )
    assert spans() == [(None, 0, 1)]


def test_a_recording_that_just_fits_is_one_chunk_at_any_rate(prepare):
    # In floats, 44,100 * (24000 / 44100) is a little over 24,000, and librosa rounds that up.
    recipe = Recipe([ReadAudio(24000), FitLength(24000)])
    soundfile.write("a.wav", speech(44_100), 44100)
    assert len(Recipe([ReadAudio(24000)])("a.wav")) == 24001
    assert prepare(recipe, "a.wav", "-o", "a.npy", "-q") == (0, "", "")
    assert prepare(recipe, "a.wav", "-o", "a.npy", "--chunk", "--json").records[0]["shape"] == [1, 24000]


def test_a_stack_has_a_row_for_each_chunk_and_none_for_a_failure(prepare):
    os.mkdir("in")
    soundfile.write("in/a.wav", speech(20_000), 16000)
    soundfile.write("in/b.wav", np.zeros(0), 16000)
    soundfile.write("in/c.flac", speech(8000, 9000), 16000)
    flags = ["--stack", "--chunk", "--dtype", "float16", "--manifest", "m.jsonl"]
    result = prepare(ONE_SECOND, "in", "-o", "all.npy", *flags)
    assert (result.code, "b.wav: has no samples" in result.err) == (1, True)
    rows = ONE_SECOND.batch([speech(16000), speech(4000, 16000), "in/c.flac"], device="numpy")[
        "input_features"
    ]
    np.testing.assert_array_equal(np.load("all.npy"), rows.astype(np.float16), strict=True)
    assert spans("input_name") == [("a.wav", 0, 0, 1), ("a.wav", 1, 1, 1.25), ("c.flac", 2, 0, 0.5)]


def test_rows_that_wait_on_disk_are_stacked_in_order_and_then_removed(prepare):
    soundfile.write("bad.wav", np.append(speech(300_000), np.nan), 16000, "FLOAT")
    assert prepare(ONE_SECOND, "bad.wav", SPEECH, "-o", "all.npy", "--stack", "--chunk").code == 1
    rows = ONE_SECOND.batch(np.split(speech(), range(16000, len(speech()), 16000)), device="numpy")
    np.testing.assert_array_equal(np.load("all.npy"), rows["input_features"], strict=True)
    assert sorted(os.listdir()) == ["all.npy", "bad.wav", "model.json"]


def test_a_model_of_any_length(prepare):
    flags = ["--dtype", "float16", "--save-recipe", "saved.json", "--manifest", "m.jsonl"]
    assert prepare(ANY_LENGTH, SPEECH, "-o", "a.npy", *flags).code == 0
    np.testing.assert_array_equal(np.load("a.npy"), ANY_LENGTH(SPEECH).astype(np.float16), strict=True)
    np.testing.assert_array_equal(np.load("a.npy"), Recipe.load("saved.json")(SPEECH), strict=True)
    assert spans() == [(None, 0, len(speech()) / 16000)]


@pytest.mark.parametrize(
    "flags", ["model.json --chunk", "imagenet --chunk", "whisper --max-pixels 9", "whisper --backend pil"]
)
def test_flags_that_cannot_apply(cli, flags):
    ANY_LENGTH.save("model.json")
    result = cli("prepare", SPEECH, "-o", "a.npy", "--model", *flags.split())
    assert (result.code, flags.split()[1] in result.err, os.listdir()) == (2, True, ["model.json"])
