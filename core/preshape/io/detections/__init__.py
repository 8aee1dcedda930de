"""Detection files: their boxes as arrays, and any of them written back in the layout they came in."""

from preshape.io.detections.document import LINE_EXTENSIONS
from preshape.io.detections.formats import BoxFormat
from preshape.io.detections.model import Detections
from preshape.io.detections.reading import read_detections

JSON_EXTENSIONS = ("json", *LINE_EXTENSIONS)

__all__ = ["JSON_EXTENSIONS", "BoxFormat", "Detections", "read_detections"]
