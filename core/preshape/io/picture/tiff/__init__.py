"""TIFF, through tifffile, which keeps any depth. Pillow decodes the rare colour models and fax codes."""

from preshape.io.picture.tiff.reading import decode
from preshape.io.picture.tiff.writing import encode

__all__ = ["decode", "encode"]
