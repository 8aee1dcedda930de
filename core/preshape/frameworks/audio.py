"""Every framework whose frames and mel features preshape reproduces."""

from preshape.frameworks import kaldi, librosa, tensorflow, torch, whisper

MEL_RULES = {rule.framing.like: rule for rule in (tensorflow.MEL, torch.MEL, librosa.MEL, kaldi.MEL)}
FRAMING_RULES = {like: rule.framing for like, rule in MEL_RULES.items()}
MODEL_MEL_RULES = {**MEL_RULES, "whisper": whisper.MEL}
"""For recipes, which can also fix the length as Whisper does."""
