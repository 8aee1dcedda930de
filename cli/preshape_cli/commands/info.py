"""`preshape info`."""

import platform

from preshape import __version__
from preshape.batch.environment import devices, libraries, usable_cores
from preshape_cli.reporter import print_result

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


def info() -> None:
    """Show the versions in use, and which devices work on this machine.

    Example:

    preshape info
    """
    print_result(f"preshape {__version__}")
    print_result(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print_result(f"Usable cores: {usable_cores()}")
    for title, rows in (
        ("Devices (--device)", devices()),
        ("Libraries", libraries()),
        ("Frameworks matched, whatever is installed", _MATCHED.items()),
    ):
        print_result("")
        print_result(title)
        for name, value in rows:
            print_result(f"  {name:<12} {value}")
