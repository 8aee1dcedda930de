"""Kaldi: `compute-fbank-feats` with no dither. Its `snip_edges=false` is our `center`."""

import numpy as np

from preshape.plans.filterbank import FilterRule
from preshape.plans.framing import FramingRule
from preshape.plans.mel import Log, MelRule

FRAMING = FramingRule("kaldi", edge="symmetric", centers_on_steps=True, symmetric_windows="all")
MEL = MelRule(
    FRAMING,
    FilterRule("htk", linear_in_mel=True),
    mels=23,
    length=lambda rate: rate * 25 // 1000,
    step=lambda rate, length: rate // 100,
    fmin=20,
    fmax_counts_back=True,
    window="povey",
    gain=32768,
    remove_dc=True,
    preemphasis=0.97,
    frames_first=True,
    log=Log(floor=float(np.finfo(np.float32).eps)),
)
