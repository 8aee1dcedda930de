"""What is checked between reading a picture's header and decoding it."""

from collections.abc import Callable
from typing import NamedTuple

from preshape.errors import LimitError, Warn, option
from preshape.io.picture.model import Metadata, Size
from preshape.machine import require_memory

DEFAULT_MAX_PIXELS = 500_000_000


def require_pixels(pixels: int, max_pixels: int, what: str = "the result") -> None:
    """`pixels` counts all frames together."""
    if pixels > max_pixels:
        raise LimitError(
            f"{what} has {pixels:,} pixels, over the limit of {max_pixels:,}; raise {option('max_pixels')}"
        )


class DecodeOptions(NamedTuple):
    """What a decoder is asked for."""

    max_pixels: int
    warn: Warn
    least_size: Callable[[Size, Metadata], Size] | None
    """From the stored size and the metadata, the least stored size that will do."""

    def require_room(self, pixels: int, bytes_per_pixel: int) -> None:
        require_pixels(pixels, self.max_pixels, "the picture")
        require_memory(pixels * bytes_per_pixel, "decoding the picture")
