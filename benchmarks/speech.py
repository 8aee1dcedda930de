"""Mel features and Whisper's input, through the public functions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import preshape
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core
from tests.oracle.speech import mel_error, speech

_RATE = 16000
_SPEECH_SETTINGS = {"frame_length": 400, "frame_step": 160, "mels": 80}


def mel() -> Iterator[Table]:
    use_one_core()
    import librosa
    import torch
    import torchaudio
    from transformers import WhisperFeatureExtractor

    torch.set_num_threads(1)
    signal = speech(30 * _RATE)
    tensor = torch.from_numpy(signal)
    by_torchaudio = torchaudio.transforms.MelSpectrogram(_RATE, hop_length=160, n_mels=80)
    by_kaldi = partial(torchaudio.compliance.kaldi.fbank, tensor[None] * 32768, num_mel_bins=80)
    by_librosa = partial(librosa.feature.melspectrogram, y=signal, sr=_RATE)
    rows = [
        _race("MelSpectrogram, 400/160", signal, partial(by_torchaudio, tensor), "torch", **_SPEECH_SETTINGS),
        _race("Kaldi fbank, 400/160", signal, by_kaldi, "kaldi", **_SPEECH_SETTINGS),
        _race(
            "librosa, 400/160",
            signal,
            partial(by_librosa, n_fft=400, hop_length=160, n_mels=80),
            "librosa",
            n_fft=400,
            **_SPEECH_SETTINGS,
        ),
        _race("librosa, 2048/512", signal, by_librosa, "librosa"),
    ]

    recipe, extractor = preshape.Recipe.from_model("whisper"), WhisperFeatureExtractor()
    for seconds in (30, 5):
        case, clip = f"Whisper's extractor, {seconds} s", signal[: seconds * _RATE]
        theirs = partial(extractor, clip, sampling_rate=_RATE)
        check(np.abs(recipe(clip) - theirs().input_features[0]).max() <= 1e-4, case)
        rows.append(race(case, {OURS: partial(recipe, clip), "The framework": theirs}))
    *rows, short = rows
    lengths = race("", {OURS: partial(recipe, signal[: 5 * _RATE]), "30 s": partial(recipe, signal)})
    note = (
        "Thirty seconds of speech at 16 kHz; the figures are the window and the step. "
        f"Five seconds for Whisper take {1 / lengths.ratio([]):.2f} of the time of thirty "
        f"(target about a sixth), and are {short.ratio([]):.0f}x as fast as its extractor."
    )
    yield Table("Mel features", rows, 2.5, 1.5, note)


def _race(case: str, signal: Any, theirs: Any, like: str, **options: Any) -> Row:
    ours = partial(preshape.mel, signal, _RATE, like=like, **options)
    check(mel_error(ours(), np.asarray(theirs()), {"like": like, "options": options}) <= 1, case)
    return race(case, {OURS: ours, "The framework": theirs})
