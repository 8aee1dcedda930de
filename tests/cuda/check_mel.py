"""Mel features against the numpy device. Both compute in float64, so only the last bit or the log differs."""

import importlib

import numpy as np
import pytest

from preshape import CollateAudio, FitLength, Mel, ReadAudio, Recipe, Standardize, mel
from tests.cuda.devices import Foreign, noise

SIGNALS = noise((2, 50), np.float32) / 300


def assert_close(signal, rate=8000, resident=False, **options):
    expected = mel(signal, rate, **options, device="numpy")
    found = mel(Foreign(signal) if resident else signal, rate, **options, device="cuda")
    assert hasattr(found, "__cuda_array_interface__") == resident
    logged = "log" in options or options.get("like") == "kaldi"
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-6, atol=2e-5 * logged, strict=True)


@pytest.mark.parametrize("n_fft", [16, 20, 21])
def test_even_and_odd_sizes(n_fft):
    assert_close(SIGNALS[0], like="torch", n_fft=n_fft, frame_length=15, frame_step=25, mels=3)


def test_tables_that_the_cache_does_not_keep_last_until_the_launch(monkeypatch):
    """As for the slower of two threads that miss the cache together."""
    module = importlib.import_module("preshape.backends.cuda.mel")
    monkeypatch.setattr(module, "_tables", module._tables.__wrapped__)
    assert_close(SIGNALS[0], like="torch", n_fft=16, frame_step=25, mels=3)


def test_kaldi():
    assert_close(SIGNALS[0] + 0.5, like="kaldi", frame_length=19, frame_step=20, mels=4)


def test_magnitudes_of_a_strided_signal_on_the_gpu():
    assert_close(SIGNALS[:, ::-2], resident=True, like="tf", frame_length=16, frame_step=9, mels=2, log="ln")


def test_decibels_are_clamped_below_the_peak_of_all_channels():
    signal = SIGNALS[:, :20] * np.float32([[100], [1e-3]])
    assert_close(signal, resident=True, n_fft=12, frame_step=20, mels=2, log="db")


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (1e30, "too large")])
def test_unusable_samples(value, cause):
    with pytest.raises(ValueError, match=cause):
        mel(np.float32([0, 0, 0, value, 0, 0, 0, 0]), 8000, n_fft=8, center=False, mels=1, device="cuda")


@pytest.mark.parametrize(
    "steps",
    [
        [FitLength(200), Mel("whisper", n_fft=8, frame_step=20, mels=1), CollateAudio(mask="mask")],
        [Mel("kaldi", frame_length=16, frame_step=15, mels=2), CollateAudio(fill=1), Standardize(0, 2)],
    ],
    ids=["silent frames", "padded frames"],
)
def test_a_batch_stays_on_the_gpu(steps):
    recipe, clips = Recipe([ReadAudio(16000), *steps]), [SIGNALS[0], SIGNALS[1, :20]]
    expected = recipe.batch(clips, device="numpy")
    for sources in (clips, map(Foreign, clips)):
        found = recipe.batch(sources, device="cuda", jobs=2)
        assert found.keys() == expected.keys()
        for key, array in found.items():
            assert hasattr(array, "__cuda_array_interface__")
            np.testing.assert_allclose(np.asarray(array), expected[key], atol=2e-5, strict=True)
    assert type(recipe(clips[0], device="cuda")) is np.ndarray
