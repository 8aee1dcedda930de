import warnings

import numpy as np
import pytest

from preshape import PreshapeError, mel
from tests.oracle.speech import LIKES, mel_error, recorded, signal_of, speech

SIGNAL = speech(3000, 2000)
TF = {"like": "tf", "frame_length": 400, "frame_step": 160}


@pytest.mark.filterwarnings("ignore:.*mel bands")
@pytest.mark.parametrize("like", LIKES)
def test_recorded_answers_of_the_frameworks(like, device):
    answers = [(case, arrays) for case, arrays in recorded() if case.get("like") == like]
    assert answers
    for case, arrays in answers:
        ours = mel(signal_of(case), case["rate"], like=like, **case["options"], device=device)
        assert mel_error(ours, arrays["mel"], case) <= 1, case


@pytest.mark.filterwarnings("ignore:.*mel bands")
def test_every_fft_size_agrees_with_numpys(device):
    for n_fft in [*range(1, 70), 97, 194, 202, 343, 551, 1000, 4096]:
        options = {"like": "torch", "n_fft": n_fft, "frame_step": 131, "mels": 9}
        found, expected = (mel(SIGNAL + 0.01, 16000, **options, device=each) for each in (device, "numpy"))
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12, err_msg=str(n_fft), strict=True)


@pytest.mark.parametrize("options", [{}, TF, {"like": "kaldi", "center": True}])
def test_leading_axes_are_signals_of_their_own(options, device):
    signals = speech(6 * 2900).reshape(2900, 2, 3).transpose(1, 2, 0).astype(np.float64)
    together = mel(signals, 16000, **options, device=device)
    apart = [[mel(each.tolist(), 16000.0, **options, device=device) for each in row] for row in signals]
    np.testing.assert_array_equal(together, np.float32(apart), strict=True)


def test_decibels_are_clamped_below_the_peak_of_all_channels(device):
    loud, quiet = mel([SIGNAL, SIGNAL * 1e-6], 16000, log="db", device=device)
    np.testing.assert_allclose(quiet, loud.max() - 80, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "value"),
    [({}, 0), ({"log": "db"}, -100), ({"log": "ln"}, np.log(1e-6)), ({"like": "kaldi"}, np.log(2.0**-23))],
)
def test_silence(options, value, device):
    np.testing.assert_allclose(mel(np.zeros(1000), 16000, **options, device=device), value, rtol=2e-7)


def test_short_signals(device):
    assert (
        mel(SIGNAL[:0], 16000, device=device).shape == mel(SIGNAL[:9], 16000, device=device).shape == (128, 1)
    )
    assert mel(np.zeros((0, 1000)), 16000, device=device).shape == (0, 128, 2)
    with pytest.warns(UserWarning, match="too short for one frame of 400") as caught:
        assert mel(SIGNAL[:399], 16000, like="kaldi", device=device).shape == (0, 23)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="longer than 200"):
        mel(SIGNAL[:200], 16000, like="torch", device=device)


def test_empty_bands_are_zero_with_a_warning(device):
    with pytest.warns(UserWarning, match="4 of 128 mel bands"):
        bands = mel(SIGNAL, 16000, like="torch", device=device)
    assert np.count_nonzero(bands.max(axis=1) == 0) == 4
    with warnings.catch_warnings(action="error"):
        mel(SIGNAL, 16000, like="torch", mels=80, device=device)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e38, "too large")])
@pytest.mark.parametrize("options", [{"log": "db"}, {"like": "kaldi"}])
def test_unusable_samples(value, cause, options, device):
    signal = SIGNAL.copy()
    signal[1234] = value
    with pytest.raises(PreshapeError, match=cause):
        mel(signal, 16000, **options, device=device)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fmax": 8001}, "Nyquist"),
        ({"fmin": 9000}, "Nyquist"),
        (TF | {"sample_rate": 7000}, "`fmax` is 3800 Hz, and 7000 Hz audio ends at 3500"),
        ({"fmin": 500, "fmax": 500}, "below `fmax`"),
        ({"fmax": -400}, "below `fmax`"),
        ({"fmin": -1}, "at least 0"),
        ({"fmin": float("nan")}, "must be a number"),
        ({"like": "tf"}, "no default"),
        ({"like": "whisper"}, "one of"),
        ({"like": "kaldi", "log": "db"}, "log of its own"),
        ({"like": "kaldi", "n_fft": 256}, "at least the window's 400"),
        ({"like": "kaldi", "sample_rate": 50}, "less than one sample"),
        ({"log": True}, "one of db, ln"),
        ({"mels": 0}, "at least 1"),
        ({"frame_step": 2.5}, "whole number"),
        ({"n_fft": 2**40}, "the limit"),
        ({"sample_rate": 0}, "sample_rate"),
        ({"center": "yes"}, "True or False"),
        ({"signal": np.int16([1, 2])}, "divide int16 samples by 32768"),
        ({"signal": 0.5}, "at least one axis"),
        ({"signal": np.broadcast_to(np.float32(0), 10**10), "frame_step": 1}, "of memory"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        mel(**{"signal": SIGNAL, "sample_rate": 16000, "device": "numpy"} | options)
