"""What a command's help and checks say about picture files."""

from preshape.io.picture import DEFAULT_MAX_PIXELS, DEFAULT_QUALITY, LOSSY_EXTENSIONS

__all__ = ["DEFAULT_MAX_PIXELS", "DEFAULT_QUALITY", "LOSSY_EXTENSIONS"]
