"""`info`: what a run has to work with on this machine."""

import importlib.metadata
from typing import NamedTuple

from preshape.backends import DEVICES, load_backend, require_gpu
from preshape.errors import Message, describe_error
from preshape.machine import usable_cores

_LIBRARIES = (
    *("numpy", "numba", "numba-cuda", "distributed", "pillow", "pillow-heif", "simplejpeg", "imagecodecs"),
    *("tifffile", "soundfile", "av", "soxr", "msgspec", "huggingface-hub"),
)
_MATCHED = {
    "tf": "TensorFlow 2.22",
    "torch": "torch 2.14.1, torchvision 0.29.1, torchaudio 2.11",
    "opencv": "OpenCV 5.1",
    "pillow": "Pillow 13.0",
    "onnx": "ONNX Runtime 1.32",
    "librosa": "librosa 0.11",
    "kaldi": "Kaldi, as kaldi-native-fbank computes it",
    "models": "transformers 5.27, timm 1.0, Ultralytics 8.4",
    "tiles": "SAHI 0.12",
}


class Environment(NamedTuple):
    cores: int
    devices: dict[str, str]
    """Whether each can be used, or why not."""
    libraries: dict[str, str]
    frameworks: dict[str, str]
    """The versions that are matched, whatever is installed."""


def info() -> Environment:
    """Returns the usable `cores`, which `devices` work, and the versions of `libraries` and `frameworks`."""
    devices = {device: _status(device) for device in DEVICES}
    return Environment(usable_cores(), devices, {name: _version(name) for name in _LIBRARIES}, dict(_MATCHED))


def _version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _status(device: str) -> str:
    try:
        load_backend(device)
        return f"available: {require_gpu()}" if device == "cuda" else "available"
    except Exception as error:  # a broken installation is what this is asked about
        return Message(f"unavailable: {describe_error(error)}")
