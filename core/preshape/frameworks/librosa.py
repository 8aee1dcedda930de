"""librosa: `librosa.stft` and `librosa.feature.melspectrogram`."""

from preshape.plans.filterbank import FilterRule
from preshape.plans.framing import FramingRule
from preshape.plans.mel import MelRule

FRAMING = FramingRule("librosa")
MEL = MelRule(
    FRAMING,
    FilterRule("slaney", equal_areas=True),
    mels=128,
    n_fft=2048,
    step=lambda rate, length: 512,
    center=True,
)
