"""Detection files: their boxes as arrays, and the survivors written back in the layout they came in."""

from preshape.files.detections.document import LINE_EXTENSIONS
from preshape.files.detections.layouts import BoxFormat
from preshape.files.detections.model import Detections
from preshape.files.detections.reading import read_detections

__all__ = ["LINE_EXTENSIONS", "BoxFormat", "Detections", "read_detections"]
