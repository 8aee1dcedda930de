"""From a detector's raw outputs to boxes, masks and keypoints on the source picture."""

from preshape.decoding.decoder import Decoder, Detections, decode

__all__ = ["Decoder", "Detections", "decode"]
