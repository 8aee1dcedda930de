"""Which end of an array holds its channels."""

from preshape.errors import ArgumentError, option

LAYOUTS = ("hwc", "chw")
_SHORTEST_SIDE, _SIDE_PER_CHANNEL = 16, 8


def is_channel_axis(length: int, height: int, width: int) -> bool:
    """Whether an axis is so much shorter than two others that those are likely the rows and columns."""
    return min(height, width) >= max(_SHORTEST_SIDE, _SIDE_PER_CHANNEL * length)


def layout_of(shape: tuple[int, ...], layout: str | None) -> str:
    """The layout that was given, or else channels last, unless the shape says otherwise."""
    if layout is not None:
        return layout
    if len(shape) >= 3 and shape[-3] and is_channel_axis(*shape[-3:]):
        raise ArgumentError(
            f"an array of shape {shape} may have its channels first; give {option('layout', 'chw')} if it "
            f"has, or {option('layout', 'hwc')} if they are last"
        )
    return "hwc"
