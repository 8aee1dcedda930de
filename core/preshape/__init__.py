"""Resize, mirror-pad, frame and NMS with the same bits as the framework you name."""

from preshape.errors import PreshapeError

__version__ = "0.1.0"
__all__ = ["PreshapeError", "__version__"]
