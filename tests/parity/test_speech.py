"""Mel features and speech models' inputs against the live frameworks, on speech and random settings."""

import os
import random

import numpy as np
import pytest

import preshape
from tests.oracle.speech import LIKES, mel_cases, mel_error, signal_of, speech
from tests.parity.speech_frameworks import framework_mel, kaldi_by_torchaudio

SEED = os.environ.get("PARITY_SEED") or str(random.getrandbits(32))
pytestmark = pytest.mark.filterwarnings("ignore::preshape.PreshapeWarning")


@pytest.mark.parametrize("like", LIKES)
def test_mel(like, device):
    for case in mel_cases(like, random.Random(SEED + like), int(os.environ.get("PARITY_CASES", 200)) // 8):
        signal, rate, options = signal_of(case), case["rate"], case["options"]
        ours = preshape.mel(signal, rate, like=like, **options, device=device)
        assert mel_error(ours, framework_mel(like, signal, rate, options), case) <= 1, f"seed {SEED}: {case}"


@pytest.mark.parametrize("mels", [23, 80, 128])
def test_torchaudios_port_of_kaldi(mels, device):
    ours = preshape.mel(speech(), 16000, like="kaldi", mels=mels, device=device)
    assert mel_error(ours, kaldi_by_torchaudio(speech(), 16000, {"mels": mels}), {"like": "kaldi"}) <= 1


@pytest.mark.parametrize("like", ["librosa", "torch"])
def test_channels_in_decibels(like, device):
    signal, options = np.stack([speech(), speech()[::-1] * 0.01]), {"log": "db"}
    ours = preshape.mel(signal, 16000, like=like, **options, device=device)
    theirs = framework_mel(like, signal, 16000, options)
    assert mel_error(ours, theirs, {"like": like, "options": options}) <= 1
    assert abs(ours.min() - theirs.min()) < 1e-3
