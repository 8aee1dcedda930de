"""`prepare` for the models that take crops, patches, chunks, or both sound and pictures."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from preshape import PreshapeError, Recipe, files
from tests.oracle.model_cases import image, write_model
from tests.oracle.speech import speech

WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 8, "sampling_rate": 16000}
CONFIGS = {
    "Qwen2VL": {"max_pixels": 5000},
    "LlavaNext": {"size": 8, "crop_size": 8, "image_grid_pinpoints": [[8, 16], [24, 8]]},
    "SmolVLM": {"size": {"longest_edge": 24}, "max_image_size": {"longest_edge": 8}},
    "Mllama": {"size": 20},
    "GotOcr2": {"size": 8, "max_patches": 4, "processor_class": "InternVLProcessor"},
    "Gemma4": {"patch_size": 2, "pooling_kernel_size": 1, "max_soft_tokens": 70},
    "LayoutLMv2": {"size": 8, "apply_ocr": False, "processor_class": "LayoutLMv2Processor"},
}


def model_of(stem, **more):
    config = {"image_processor_type": f"{stem}ImageProcessor", **CONFIGS[stem], **more}
    return write_model(Path("model"), preprocessor_config=config)


@pytest.fixture
def photos(cli):
    os.mkdir("photos")
    for name, size in (("a", (30, 62)), ("b", (70, 20))):
        image(*size).save(f"photos/{name}.png")
    return ["photos/a.png", "photos/b.png"]


def assert_holds(path, batch):
    with np.load(path) as found:
        assert list(found) == list(batch)
        for key, array in batch.items():
            np.testing.assert_array_equal(found[key], array, strict=True)


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("stem", CONFIGS)
def test_outputs_and_stacks_hold_what_the_model_takes(stem, cli, photos):
    recipe = Recipe.from_model(model_of(stem))
    command = ["prepare", "photos", "--model", "model", "--device", "numpy", "-q"]
    assert cli(*command, "-o", "out") == (0, "", "")
    if stem in ("GotOcr2", "LayoutLMv2"):  # these take one array
        np.testing.assert_array_equal(np.load("out/a.npy"), recipe(photos[0], device="numpy"), strict=True)
    else:
        assert_holds("out/a.npz", recipe.batch(photos[:1], device="numpy"))
    assert cli(*command, "-o", "all.npz", "--stack") == (0, "", "")
    assert_holds("all.npz", recipe.batch(photos, device="numpy"))


def test_the_manifest_says_whose_each_crop_is(cli, photos):
    files.prepare(photos, "all.npz", model_of("GotOcr2"), stack=True, manifest="m.jsonl", device="numpy")
    lines = lines_of("m.jsonl")
    assert [(line["index"], line["input"]) for line in lines] == list(
        enumerate([photos[0]] * 3 + [photos[1]] * 5)
    )
    assert len(np.load("all.npz")["pixel_values"]) == 8
    assert not any("scale" in line for line in lines)


def test_settings(cli, photos):
    command = ["prepare", photos[0], "-o", "a.npy", "--device", "numpy", "--model"]
    assert (
        cli(*command, "clip", "--set", 'size={"shortest_edge": 9}', "--set", "do_center_crop=False").code == 0
    )
    assert np.load("a.npy").shape == (3, 9, 18)
    assert cli(*command, "imagenet", "--set", "input_size=[3,7,5]", "--set", "crop_mode=squash").code == 0
    assert np.load("a.npy").shape == (3, 7, 5)
    for setting, words in (
        ("size", "KEY=JSON"),
        ("size={a:1}", "is not JSON"),
        ("max_pixels=9", "no setting"),
    ):
        result = cli(*command, "clip", "--set", setting)
        assert result.code == 2 and words in result.err
    with pytest.raises(PreshapeError, match="no effect on a Recipe"):
        files.prepare(photos, "out", Recipe([]), set={"size": 3})


def test_the_inputs_choose_between_sound_and_pictures(cli, photos):
    model_of("Qwen2VL", **WHISPER, chunk_length=1, processor_class="Qwen2_5OmniProcessor")
    soundfile.write("a.wav", speech(8000), 16000)
    command = ["prepare", "-o", "out", "--model", "model", "--device", "numpy", "-q"]
    assert cli(*command, photos[1]).code == cli(*command, "a.wav").code == 0
    assert list(np.load("out/b.npz")) == ["pixel_values", "image_grid_thw"]
    assert list(np.load("out/a.npz")) == ["input_features", "feature_attention_mask"]
    os.rename("a.wav", "photos/c.wav")
    result = cli(*command, "photos")
    assert result.code == 2 and "--modality picture or --modality audio" in result.err
    assert cli(*command, "photos", "--modality", "audio").code == 0 and os.path.exists("out/c.npz")


def test_voxtrals_chunks_come_from_one_spectrogram(cli):
    write_model(Path("model"), preprocessor_config=WHISPER | {"processor_class": "VoxtralProcessor"})
    samples = np.concatenate([speech(480_000), speech(30_000) / 1000])
    np.save("a.npy", samples)
    whole = Recipe.from_model("model", processor_class=None, max_length=960_000)(samples, device="numpy")
    expected = np.stack(np.split(whole, 2, axis=1))
    command = [
        "prepare",
        "a.npy",
        "--model",
        "model",
        "--device",
        "numpy",
        "-q",
        "--manifest",
        "m.jsonl",
        "-o",
    ]
    assert cli(*command, "out.npy", "--chunk").code == cli(*command, "out.npz").code == 0
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    assert_holds("out.npz", {"input_features": expected})
    assert [line["end"] for line in lines_of("m.jsonl") if line["output"] == "out.npz"] == [30, 31.875]
    assert "--chunk keeps all of it" in cli(*command, "one.npy").err
