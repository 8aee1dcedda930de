"""Resize, mirror-pad, frame and NMS with the same bits as the framework you name."""

from preshape.errors import PreshapeError
from preshape.ops.frame import frame, frame_shape, overlap_add
from preshape.ops.merge import merge_boxes
from preshape.ops.nms import nms, soft_nms
from preshape.ops.pad import mirror_pad
from preshape.ops.resize import resize
from preshape.version import __version__

__all__ = [
    "PreshapeError",
    "__version__",
    "frame",
    "frame_shape",
    "merge_boxes",
    "mirror_pad",
    "nms",
    "overlap_add",
    "resize",
    "soft_nms",
]
