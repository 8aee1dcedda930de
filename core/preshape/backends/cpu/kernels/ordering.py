"""The keys by which boxes are sorted."""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.memory import at
from preshape.backends.cpu.sizes import PLACE_BITS


@helper
def score_key(score: Any, index: int) -> int:
    """Lower for a better float32 score, and then for a lower index. Adding 0 makes the two zeros one."""
    bits = np.int64(np.float32(np.float32(score) + np.float32(0)).view(np.int32))
    return int(~(bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | index)


def score_keys(boxes: Input, scores: Input, least_score: Any, keys: Buffer) -> int:
    """The number of keys written, or -1 if a box or a score is unusable."""
    usable, count = True, 0
    for position in range(len(boxes)):
        usable &= abs(at(boxes, position)) < np.inf
    for index in range(len(scores)):
        score = at(scores, index)
        usable &= score == score
        keys[np.uint64(count)] = score_key(score, index)
        count += score >= least_score
    return count if usable else -1


@helper
def _measure(boxes: Input, index: int) -> tuple[float, float, int, int]:
    """Half the centre's coordinates, which no difference overflows, and the binary exponents of the sides."""
    x1, y1, x2, y2 = (
        at(boxes, 4 * index),
        at(boxes, 4 * index + 1),
        at(boxes, 4 * index + 2),
        at(boxes, 4 * index + 3),
    )
    width, height = np.float32(x2 - x1).view(np.int32), np.float32(y2 - y1).view(np.int32)
    return x1 * 0.25 + x2 * 0.25, y1 * 0.25 + y2 * 0.25, int(width >> 23 & 255), int(height >> 23 & 255)


def place_keys(
    boxes: Input, groups: Input, keys: Buffer, index_bits: int, place_bits: int, scales: Buffer
) -> None:
    """Rewrite `keys`: the group, a size class for each side, and a Morton code of the centre.

    Size classes, a factor of 16 apart around the typical size, keep huge boxes from swelling the nodes of
    small ones. Cells take their class's shape, so that long thin boxes lie side by side.
    """
    mask = (1 << index_bits) - 1
    left = top = np.inf
    right = bottom = -np.inf
    widths = heights = 0
    solid = 1
    for position in range(len(keys)):
        x, y, width, height = _measure(boxes, at(keys, position) & mask)
        left, right = x if x < left else left, x if x > right else right
        top, bottom = y if y < top else top, y if y > bottom else bottom
        if width and height:
            widths, heights, solid = widths + width, heights + height, solid + (widths > 0)
    typical_width, typical_height = (2 * widths + solid) // (2 * solid), (2 * heights + solid) // (2 * solid)
    aspect = 2.0 ** float(typical_width - typical_height - 28)
    for shape in range(15):
        scales[2 * shape] = 65535 / max(right - left, (bottom - top) * aspect, 1e-300)
        scales[2 * shape + 1] = 65535 / max((right - left) / aspect, bottom - top, 1e-300)
        aspect *= 16

    for position in range(len(keys)):
        index = at(keys, position) & mask
        x, y, width, height = _measure(boxes, index)
        wide = min(max(width - typical_width + 14 >> 2, 0), 7)
        high = min(max(height - typical_height + 14 >> 2, 0), 7)
        shape = wide - high + 7
        code = int((x - left) * at(scales, 2 * shape)) | int((y - top) * at(scales, 2 * shape + 1)) << 32
        code = (code | code << 8) & 0x00FF00FF00FF00FF
        code = (code | code << 4) & 0x0F0F0F0F0F0F0F0F
        code = (code | code << 2) & 0x3333333333333333
        code = (code | code << 1) & 0x5555555555555555
        place = (wide << 3 | high) << 32 | (code | code >> 31) & 0xFFFFFFFF
        group = at(groups, index) if len(groups) else 0
        keys[position] = (group << place_bits | place >> PLACE_BITS - place_bits) << index_bits | index
