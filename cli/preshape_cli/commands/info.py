"""`preshape info`."""

import importlib.metadata
import platform
from collections.abc import Iterator

from preshape import __version__
from preshape.backends import DEVICES, load_backend
from preshape.batch import describe_error
from preshape.machine import usable_cores
from preshape_cli.reporter import print_result

_LIBRARIES = (
    *("numpy", "numba", "numba-cuda", "distributed", "pillow", "simplejpeg", "imagecodecs", "tifffile"),
    *("soundfile", "av", "soxr", "msgspec"),
)
_MATCHED = {
    "tf": "TensorFlow 2.22",
    "torch": "torch 2.14.1, torchvision 0.29.1",
    "opencv": "OpenCV 5.1",
    "pillow": "Pillow 13.0",
    "librosa": "librosa 0.11",
    "kaldi": "Kaldi, as kaldi-native-fbank computes it",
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
        ("Devices (--device)", ((device, _status(device)) for device in DEVICES)),
        ("Libraries", _versions()),
        ("Frameworks matched (--like), whatever is installed", _MATCHED.items()),
    ):
        print_result("")
        print_result(title)
        for name, value in rows:
            print_result(f"  {name:<12} {value}")


def _status(device: str) -> str:
    try:
        load_backend(device)
    except Exception as error:  # a broken installation is what this command is for
        return f"unavailable: {describe_error(error)}"
    if device != "cuda":
        return "available"
    from preshape.backends.cuda import describe

    return f"available: {describe()}"


def _versions() -> Iterator[tuple[str, str]]:
    for name in _LIBRARIES:
        try:
            yield name, importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            yield name, "not installed"
