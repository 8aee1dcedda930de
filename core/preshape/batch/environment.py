"""What a run has to work with on this machine: cores, devices and libraries."""

import importlib.metadata
from collections.abc import Iterator

from preshape.backends import DEVICES, load_backend
from preshape.errors import describe_error
from preshape.machine import usable_cores

__all__ = ["devices", "libraries", "usable_cores"]
_LIBRARIES = (
    *("numpy", "numba", "numba-cuda", "distributed", "pillow", "pillow-heif", "simplejpeg", "imagecodecs"),
    *("tifffile", "soundfile", "av", "soxr", "msgspec", "huggingface-hub"),
)


def devices() -> Iterator[tuple[str, str]]:
    """Each with whether it can be used, or why not."""
    return ((device, _status(device)) for device in DEVICES)


def libraries() -> Iterator[tuple[str, str]]:
    for name in _LIBRARIES:
        try:
            yield name, importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            yield name, "not installed"


def _status(device: str) -> str:
    try:
        load_backend(device)
    except Exception as error:  # a broken installation is what this is asked about
        return f"unavailable: {describe_error(error)}"
    if device != "cuda":
        return "available"
    from preshape.backends.cuda import describe

    return f"available: {describe()}"
