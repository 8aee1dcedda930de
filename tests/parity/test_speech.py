"""Mel features and speech models' inputs against the live frameworks, on speech and random settings."""

import functools
import json
import os
import random

import numpy as np
import pytest

import preshape
from preshape.recipes.models.extractors import EXTRACTORS
from tests.oracle.speech import (
    LIKES,
    assert_same_batch,
    clips_of,
    extractor_cases,
    mel_cases,
    mel_error,
    signal_of,
    speech,
)
from tests.parity.speech_frameworks import framework_batch, framework_mel

SEED = os.environ.get("PARITY_SEED") or str(random.getrandbits(32))
pytestmark = pytest.mark.filterwarnings("ignore::preshape.PreshapeWarning")


@pytest.mark.parametrize("like", LIKES)
def test_mel(like, device):
    for case in mel_cases(like, random.Random(SEED + like), int(os.environ.get("PARITY_CASES", 200)) // 8):
        signal, rate, options = signal_of(case), case["rate"], case["options"]
        ours = functools.partial(preshape.mel, signal, rate, like=like, **options, device=device)
        if (theirs := framework_mel(like, signal, rate, options)) is None:
            with pytest.warns(preshape.PreshapeWarning, match="cover no FFT bin"):
                ours()
        else:
            assert mel_error(ours(), theirs, case) <= 1, f"seed {SEED}: {case}"


@pytest.mark.parametrize("mels", [23, 80, 128])
def test_torchaudios_port_of_kaldi(mels, device):
    import torch
    import torchaudio

    ours = preshape.mel(speech(), 16000, like="kaldi", mels=mels, device=device)
    theirs = torchaudio.compliance.kaldi.fbank(torch.from_numpy(speech())[None] * 32768, num_mel_bins=mels)
    assert mel_error(ours, theirs.numpy(), {"like": "kaldi"}) <= 1


@pytest.mark.parametrize("like", ["librosa", "torch"])
def test_channels_in_decibels(like, device):
    signal, options = np.stack([speech(), speech()[::-1] * 0.01]), {"log": "db"}
    ours = preshape.mel(signal, 16000, like=like, **options, device=device)
    theirs = framework_mel(like, signal, 16000, options)
    assert mel_error(ours, theirs, {"like": like, "options": options}) <= 1
    assert abs(ours.min() - theirs.min()) < 1e-3


def test_extractors(tmp_path, device):
    for case in extractor_cases(random.Random(SEED), most_samples=60_000):
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(case["config"]))
        recipe, clips = preshape.Recipe.from_model(tmp_path, truncate=True), clips_of(case)
        case["seed"] = SEED
        assert_same_batch(recipe.batch(clips, device=device), framework_batch(case["config"], clips), case)
        key, alone = next(
            each for each in framework_batch(case["config"], clips[:1]).items() if "mask" not in each[0]
        )
        assert_same_batch({key: recipe(clips[0], device=device)}, {key: alone[0]}, case)


@pytest.mark.parametrize("seconds", [0.01, 29.97, 29.995, 30, 31])
def test_whisper_near_its_limit(seconds, device):
    case, clip = (
        {"config": {"feature_extractor_type": "WhisperFeatureExtractor"}},
        speech(round(seconds * 16000), 9000),
    )
    ours = preshape.Recipe.from_model("whisper", truncate=True).batch([clip], device=device)
    assert_same_batch(ours, framework_batch(case["config"], [clip]), case)


@pytest.mark.parametrize("extractor", EXTRACTORS, ids=lambda each: each.stem)
def test_the_table_of_extractors(extractor, tmp_path):
    """The model types are transformers' own, and a config that it saves has no key that we refuse."""
    import transformers
    from transformers.models.auto.feature_extraction_auto import FEATURE_EXTRACTOR_MAPPING_NAMES

    name = f"{extractor.stem}FeatureExtractor"
    assert set(extractor.model_types.split()) == {
        model_type for model_type, each in FEATURE_EXTRACTOR_MAPPING_NAMES.items() if each == name
    }
    getattr(transformers, name)().save_pretrained(tmp_path / "saved")
    (tmp_path / "bare.json").write_text(json.dumps({"feature_extractor_type": name}))
    assert preshape.Recipe.from_model(tmp_path / "saved") == preshape.Recipe.from_model(
        tmp_path / "bare.json"
    )


def test_a_file_is_loaded_as_librosa_loads_it(tmp_path):
    import librosa
    import soundfile

    soundfile.write(tmp_path / "a.flac", np.stack([speech(), speech()[::-1]], axis=1), 44100)
    ours = preshape.Recipe([preshape.ReadAudio(16000)])(tmp_path / "a.flac")
    np.testing.assert_allclose(ours, librosa.load(tmp_path / "a.flac", sr=16000)[0], 0, 1e-6, strict=True)
