import json
import pickle

import numpy as np
import pytest
import soundfile
import soxr

from preshape import (
    CollateAudio,
    FitLength,
    Mel,
    PreshapeError,
    PreshapeWarning,
    ReadAudio,
    Recipe,
    Resize,
    StackFrames,
    Standardize,
    mel,
)
from preshape.recipes.audio.pipeline import AudioPipeline
from preshape.recipes.models.extractors import EXTRACTORS
from tests.oracle.speech import SPEECH, assert_same_batch, clips_of, recorded, speech

READ = ReadAudio(16000)
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor"}


@pytest.fixture
def from_config(tmp_path):
    def load(config, /, **others):
        for name, content in {"preprocessor_config": config, **others}.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return Recipe.from_model(tmp_path)

    return load


@pytest.mark.filterwarnings("ignore:.*was cut")
@pytest.mark.parametrize("name", [f"{each.stem}FeatureExtractor" for each in EXTRACTORS])
def test_recorded_answers_of_transformers(name, from_config, tmp_path, device):
    answers = [each for each in recorded() if each[0].get("config", {}).get("feature_extractor_type") == name]
    assert answers
    for case, expected in answers:
        from_config(case["config"]).save(tmp_path / "recipe.json")
        recipe, clips = pickle.loads(pickle.dumps(Recipe.load(tmp_path / "recipe.json"))), clips_of(case)
        batch = recipe.batch(clips, device=device)
        assert_same_batch(batch, expected, case)
        row = int(np.argmax([len(clip) for clip in clips]))  # which the batch does not pad
        alone = recipe(clips[row], device=device)
        np.testing.assert_array_equal(alone, np.asarray(next(iter(batch.values())))[row], strict=True)
        assert AudioPipeline(recipe.steps).shape(len(clips[row])) == alone.shape


def test_presets(from_config):
    assert Recipe.from_model("whisper") == from_config(WHISPER)
    assert Recipe.from_model("whisper:128") == from_config(WHISPER | {"feature_size": 128})
    with pytest.raises(ValueError, match="80 or 128"):
        Recipe.from_model("whisper:64")
    with pytest.raises(ValueError, match='backend="pil"'):
        Recipe.from_model("whisper", backend="pil")


def test_where_the_class_may_be_named(from_config):
    bare = {"sampling_rate": 8000, "do_normalize": False}
    with pytest.raises(ValueError, match="names no"):
        from_config(bare)
    assert from_config(bare, config={"model_type": "hubert"}) == Recipe([ReadAudio(8000), CollateAudio()])
    assert from_config(bare, processor_config={"feature_extractor": WHISPER}) == Recipe.from_model("whisper")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"feature_extractor_type": "ClapFeatureExtractor", "sampling_rate": 48000}, "ClapFeatureExtractor"),
        ({"feature_extractor_type": "ParakeetFeatureExtractor"}, "ParakeetFeatureExtractor"),
        (WHISPER | {"dither": 1e-4}, '"dither"'),
        (WHISPER | {"padding_side": "left"}, '"padding_side"'),
        (WHISPER | {"preemphasis": 0.97}, '"preemphasis"'),
        (WHISPER | {"hop_length": "160"}, '"hop_length"'),
        (WHISPER | {"padding_value": None}, '"padding_value"'),
        (WHISPER | {"auto_map": {"AutoFeatureExtractor": "own.Extractor"}}, "code of its own"),
        ({"feature_extractor_type": "EncodecFeatureExtractor", "feature_size": 2}, '"feature_size"'),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(from_config, config, cause):
    with pytest.raises(ValueError, match=cause):
        from_config(config)


@pytest.mark.parametrize("like", ["librosa", "torch", "kaldi"])
@pytest.mark.parametrize("center", [False, True])
def test_padding_that_is_not_transformed_has_the_values_of_zeros(like, center, device):
    options = {"like": like, "frame_length": 250, "n_fft": 256, "frame_step": 90, "mels": 8, "center": center}
    options["log"] = None if like == "kaldi" else "db"
    recipe = Recipe([READ, FitLength(2000), Mel(**options)])
    for samples in (1, 127, 700, *range(1380, 2001, 31)):
        clip = speech(samples, 5000)
        expected = mel(np.pad(clip, (0, 2000 - samples)), 16000, **options, device=device)
        np.testing.assert_array_equal(recipe(clip, device=device), expected, strict=True)


def test_every_kind_of_source(tmp_path):
    recipe, samples = Recipe([READ, Standardize()]), speech()
    np.save(tmp_path / "a.npy", samples)
    sources = [
        SPEECH,
        str(SPEECH),
        SPEECH.read_bytes(),
        tmp_path / "a.npy",
        samples.astype(float),
        list(samples),
    ]
    expected = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    for row in recipe.batch(sources, device="numpy", jobs=2)["input_values"]:
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_a_model_refuses_a_longer_recording_unless_told_to_cut_it(tmp_path, recwarn):
    clip = np.resize(speech(), 30 * 16000 + 1)
    with pytest.raises(ValueError, match=r"longer than the 30 s .*from_model.truncate=True"):
        Recipe.from_model("whisper")(clip, device="numpy")
    whole = Recipe.from_model("whisper")(clip[:-1], device="numpy")
    np.testing.assert_array_equal(Recipe.from_model("whisper", truncate=True)(clip, device="numpy"), whole)
    assert not recwarn
    for recipe in (Recipe([READ, FitLength(9)]), Recipe.from_model("whisper", truncate=True)):
        recipe.save(tmp_path / "saved.json")
        assert Recipe.from_model(tmp_path / "saved.json") == recipe


def test_channels_that_cancel_are_refused_and_one_can_be_taken(tmp_path):
    left = speech()
    for name, right in {"opposite": -0.95 * left, "unrelated": left[::-1], "dead": 0 * left}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.stack([left, right], axis=1), 16000, "FLOAT")
    with pytest.raises(ValueError, match="opposite phase"):
        Recipe([READ])(tmp_path / "opposite.wav", device="numpy")
    first = Recipe([ReadAudio(16000, channel=0)])(tmp_path / "opposite.wav", device="numpy")
    np.testing.assert_array_equal(first, left)
    np.testing.assert_array_equal(Recipe([READ])(tmp_path / "dead.wav", device="numpy"), left / 2)
    assert Recipe([READ])(tmp_path / "unrelated.wav", device="numpy").any()


def test_warnings_point_at_the_caller_from_any_thread():
    recipe = Recipe([READ, FitLength(9)])
    with pytest.warns(PreshapeWarning) as caught, SPEECH.open("rb") as file:
        recipe(file, device="numpy")
        recipe.batch([SPEECH, SPEECH], device="numpy", jobs=2)
    assert [each.filename for each in caught] == [__file__] * 3


def test_a_result_is_never_the_source():
    assert not np.shares_memory(Recipe([READ])(samples := speech(), device="numpy"), samples)


def test_a_file_is_mixed_and_resampled(tmp_path):
    stereo = np.stack([speech(4410), speech(4410, 9000)], axis=1)
    soundfile.write(tmp_path / "a.flac", stereo, 44100)
    expected = soxr.resample(stereo.mean(axis=1), 44100, 16000)
    np.testing.assert_allclose(Recipe([READ])(tmp_path / "a.flac", device="numpy"), expected, atol=1e-6)


@pytest.mark.parametrize(
    "steps",
    [
        [FitLength(4000), Mel("whisper")],
        [Mel("kaldi", center=True), FitLength(25)],
        [Mel("torch", mels=20, frame_step=160, log="db"), FitLength(25)],
        [Standardize(), FitLength(4000)],
    ],
)
def test_a_cut_warns_and_keeps_the_start_of_the_whole_result(steps):
    clip = speech() * np.linspace(0.001, 1, len(speech()), dtype=np.float32)
    with pytest.warns(PreshapeWarning, match=r"longer than the 0\.2\d* s that the model takes"):
        found = Recipe([READ, *steps])(clip, device="numpy")
    if isinstance(steps[0], FitLength):
        expected = Recipe([READ, steps[1]])(clip[:4000], device="numpy")
    else:
        expected = Recipe([READ, steps[0]])(clip, device="numpy")[tuple(map(slice, found.shape))]
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("steps", "source", "cause"),
    [
        ([], np.zeros((2, 100)), "mono samples"),
        ([], np.int16([1]), "floats"),
        ([], np.zeros(0), "no samples"),
        ([], [0.0, np.nan], "NaN"),
        ([Mel("whisper")], np.full(400, np.nan), "NaN"),
        ([Standardize()], [1e30, -1e30], "too large"),
        ([Mel("kaldi")], np.ones(399), "too short"),
        ([Mel("kaldi"), Standardize(unbiased=True)], speech(400), "too short"),
        ([Mel("kaldi"), Standardize(epsilon=0)], np.zeros(999), "silent"),
        ([Mel("torch", n_fft=2048), CollateAudio(dtype="float16")], np.sin(np.arange(4000.0)), "for float16"),
        ([FitLength(10**13)], [0.0], "of memory"),
        ([], SPEECH.with_name("astronaut.jpg"), "is a picture"),
        ([], b"", "is empty"),
    ],
)
def test_sources_that_cannot_be_served(steps, source, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Recipe([READ, *steps])(source, device="numpy")
    assert isinstance(caught.value, PreshapeError)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Recipe([Mel()]), "starts with ReadAudio"),
        (lambda: Recipe([READ, Resize(8)]), "Resize is no step of an audio recipe"),
        (lambda: Recipe([READ, Mel(), Mel()]), "only one Mel"),
        (lambda: Recipe([READ, CollateAudio(), Mel()]), "Mel must come before CollateAudio"),
        (lambda: Recipe([READ, Mel(), StackFrames(2)]), "frames first"),
        (lambda: Recipe([READ, Mel(fmax=9000)]), "Nyquist"),
        (lambda: Recipe([READ, CollateAudio(mask="input_values")]), "both input_values"),
        (lambda: Recipe([READ]).transform((4, 4)), "is for audio"),
        (lambda: Mel("whisper", log="db"), "log of its own"),
        (lambda: FitLength(4, multiple_of=2), "not both"),
        (lambda: Standardize(std=0), "above 0"),
        (lambda: CollateAudio("../x"), "name of a model's argument"),
    ],
)
def test_bad_recipes(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
