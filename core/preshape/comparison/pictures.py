"""Two pictures, frame by frame."""

import contextlib

from preshape.comparison.result import Comparison, MismatchError, require_same
from preshape.comparison.sides import Side
from preshape.comparison.values import Locate, Tally
from preshape.io.picture import Frame, Picture, expand, turn_upright

ONLY_AS_STORED = "the values agree as stored, but not once turned upright by the EXIF orientation"
ONLY_UPRIGHT = "the values agree once turned upright by the EXIF orientation, but not as stored"


def compare_pictures(a: Side, b: Side, result: Comparison) -> None:
    first, second = a.read_picture(), b.read_picture()
    require_same("frames:", len(first.frames), len(second.frames))
    left, right = ([frame.metadata.orientation for frame in each.frames] for each in (first, second))
    if left != right:
        with contextlib.suppress(MismatchError):
            _compare_frames(first, second, result)
            if result.equal:
                b.warn(ONLY_AS_STORED)
                return
    _compare_frames(turn_upright(first), turn_upright(second), result)
    if left != right and result.equal:
        (b if set(left) == {1} else a).warn(ONLY_UPRIGHT)


def _compare_frames(a: Picture, b: Picture, result: Comparison) -> None:
    """Two palette pictures must agree in their indices, as masks, and then in their colours."""
    pairs = list(zip(a.frames, b.frames, strict=True))
    as_stored = all(left.pixels.ndim == right.pixels.ndim for left, right in pairs)
    if as_stored:
        _tally_frames(pairs, result)
    has_colors = any({left.mode, right.mode} == {"palette"} or left.key != right.key for left, right in pairs)
    if not as_stored or (result.equal and has_colors):
        _tally_frames([(expand(left), expand(right)) for left, right in pairs], result)


def _tally_frames(pairs: list[tuple[Frame, Frame]], result: Comparison) -> None:
    tally = result.tally = Tally(result.tally.tolerance)
    result.full_scale = max(frame.full_scale for frame in pairs[0])
    for number, (left, right) in enumerate(pairs):
        require_same("shape", left.pixels.shape, right.pixels.shape)
        if "cmyk" in (left.mode, right.mode):
            require_same("colours:", left.mode, right.mode)
        worst = tally.worst
        tally.add_arrays(left.pixels, right.pixels, _pixel_locator(number if len(pairs) > 1 else None))
        if number == 0 or tally.worst is not worst:
            result.compared = left.pixels, right.pixels


def _pixel_locator(frame: int | None) -> Locate:
    def locate(index: tuple[int, ...]) -> str:
        names = {"frame": frame, "x": index[1], "y": index[0], "channel": index[2] if index[2:] else None}
        return ", ".join(f"{name} {value}" for name, value in names.items() if value is not None)

    return locate
