"""Picture files, to and from NumPy arrays. `formats` lists them.

`read_picture` gives the values as stored. `write_picture` keeps what the output format can hold, and warns of
the rest. To change the pixels in between, use `Frame.placed`.
"""

from preshape.io.picture.color import (
    convert_color,
    expand,
    fill_16_bits,
    flatten,
    is_opaque,
    round_to,
    to_depth,
)
from preshape.io.picture.formats import (
    LOSSY_EXTENSIONS,
    READ_EXTENSIONS,
    SUBSTITUTE_EXTENSIONS,
    WRITE_EXTENSIONS,
)
from preshape.io.picture.limits import DEFAULT_MAX_PIXELS, require_pixels
from preshape.io.picture.masks import is_mask
from preshape.io.picture.model import Frame, Metadata, Picture
from preshape.io.picture.orientation import TURNED, Orient, turn_upright
from preshape.io.picture.privacy import METADATA_POLICIES, MetadataPolicy
from preshape.io.picture.reading import picture_of_image, read_picture
from preshape.io.picture.stacking import MOST_COLOR_CHANNELS, array_to_picture, as_nhwc, picture_to_array
from preshape.io.picture.world import sidecars_of
from preshape.io.picture.writing import codec_for, require_labels_kept, write_picture

__all__ = [
    "DEFAULT_MAX_PIXELS",
    "LOSSY_EXTENSIONS",
    "METADATA_POLICIES",
    "MOST_COLOR_CHANNELS",
    "READ_EXTENSIONS",
    "SUBSTITUTE_EXTENSIONS",
    "TURNED",
    "WRITE_EXTENSIONS",
    "Frame",
    "Metadata",
    "MetadataPolicy",
    "Orient",
    "Picture",
    "array_to_picture",
    "as_nhwc",
    "codec_for",
    "convert_color",
    "expand",
    "fill_16_bits",
    "flatten",
    "is_mask",
    "is_opaque",
    "picture_of_image",
    "picture_to_array",
    "read_picture",
    "require_labels_kept",
    "require_pixels",
    "round_to",
    "sidecars_of",
    "to_depth",
    "turn_upright",
    "write_picture",
]
