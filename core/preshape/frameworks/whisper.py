"""Whisper's log-mel spectrogram, as OpenAI's code and transformers' `WhisperFeatureExtractor` compute it."""

import math

from preshape.frameworks import librosa, torch
from preshape.plans.mel import Log

# The log is `(log10(x) + 4) / 4`, clamped 80 dB below the peak.
MEL = torch.MEL._replace(
    filters=librosa.MEL.filters,
    mels=80,
    step=lambda rate, length: 160,
    fmax=8000,
    drops_last_frame=True,
    log=Log(factor=1 / math.log(10) / 4, shift=1, floor=1e-10, depth=1e-8),
)
