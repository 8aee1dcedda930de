"""transformers' image processors: how they read, and the ways in which families choose a size."""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.frameworks.heads import Candidates, Floats, Head, Misfit, Raw, corners
from preshape.frameworks.rows import Fit, Limits, Reader
from preshape.plans.geometry import Size

_YOLOS_MULTIPLE = 16
_QWEN_MOST_ASPECT = 200
_IDEFICS3_LONGEST = 4096
_SIGLIP_PRECISION = 1e-5


def ratio_inside(source: Size, size: Size) -> float:
    return min(size[0] / source[0], size[1] / source[1])


def _round_down(size: Size, multiple: int) -> Size:
    return size[0] // multiple * multiple, size[1] // multiple * multiple


def _inside(source: Size, limits: Limits) -> Size:
    ratio = ratio_inside(source, limits.size)
    return int(source[0] * ratio), int(source[1] * ratio)


def _sam(source: Size, limits: Limits) -> Size:
    ratio = ratio_inside(source, limits.size)
    return int(source[0] * ratio + 0.5), int(source[1] * ratio + 0.5)


def _janus(source: Size, limits: Limits) -> Size:
    """The fewest `pixels` are those of the smallest side, squared."""
    ratio, least = ratio_inside(source, limits.size), math.isqrt(limits.pixels[0])
    return max(round(source[0] * ratio), least), max(round(source[1] * ratio), least)


def _shortest_edge(source: Size, limits: Limits) -> Size:
    """The short side is `size`, or less where the long side would pass `max_size`."""
    short, long = sorted(source)
    wanted: float = limits.size[0]
    if long / short * wanted > limits.max_size:
        wanted = limits.max_size * short / long
    sides = round(wanted), int(wanted * long / short)
    return sides[::-1] if source[1] < source[0] else sides


def _detr(source: Size, limits: Limits) -> Size:
    size = _shortest_edge(source, limits)
    return source if size[source[1] < source[0]] == min(source) else size


def _yolos(source: Size, limits: Limits) -> Size:
    return _round_down((_shortest_edge if source[1] < source[0] else _detr)(source, limits), _YOLOS_MULTIPLE)


def _vilt(source: Size, limits: Limits) -> Size:
    short, long = sorted(source)
    sides: list[float] = [limits.size[0], long * (limits.size[0] / short)]
    if max(sides) > limits.max_size:
        sides = [side * (limits.max_size / max(sides)) for side in sides]
    size = int(sides[0] + 0.5), int(sides[1] + 0.5)
    return _round_down(size if source[0] < source[1] else size[::-1], limits.multiple_of)


def _nearest_multiples(source: Size, ratios: tuple[float, float], multiple: int) -> Size:
    down, across = (round(ratios[axis] * source[axis] / multiple) for axis in (0, 1))
    return down * multiple, across * multiple


def _dpt_stretch(source: Size, limits: Limits) -> Size:
    ratios = limits.size[0] / source[0], limits.size[1] / source[1]
    return _nearest_multiples(source, ratios, limits.multiple_of)


def _dpt(source: Size, limits: Limits) -> Size:
    """Of the two ratios, the one nearer 1."""
    ratio = min(limits.size[0] / source[0], limits.size[1] / source[1], key=lambda each: abs(1 - each))
    return _nearest_multiples(source, (ratio, ratio), limits.multiple_of)


def _donut(source: Size, limits: Limits) -> Size:
    """A thumbnail: the longer side is cut to its limit, and the other follows."""
    height, width = min(source[0], limits.size[0]), min(source[1], limits.size[1])
    if (height, width) == source or source[0] == source[1]:
        return height, width
    if source[0] > source[1]:
        return height, source[1] * height // source[0]
    return source[0] * width // source[1], width


def _pixtral(source: Size, limits: Limits) -> Size:
    ratio = max(source[0] / limits.size[0], source[1] / limits.size[1], 1)
    return math.floor(source[0] / ratio), math.floor(source[1] / ratio)


def within_pixels(source: Size, unit: int, pixels: tuple[int, int], frames: int = 1, least: int = 0) -> Size:
    """Qwen's `smart_resize`: the nearest multiples of `unit`, scaled where that is not within `pixels`."""
    (fewest, most), area = pixels, frames * source[0] * source[1]
    down, across = (max(least, round(side / unit)) for side in source)
    if frames * down * across * unit**2 > most:
        down, across = (max(1, math.floor(side / math.sqrt(area / most) / unit)) for side in source)
    elif frames * down * across * unit**2 < fewest:
        down, across = (math.ceil(side * math.sqrt(fewest / area) / unit) for side in source)
    return down * unit, across * unit


def _qwen2_vl(source: Size, limits: Limits) -> Size:
    if max(source) / min(source) > _QWEN_MOST_ASPECT:
        raise ArgumentError(
            f"this model takes no picture over {_QWEN_MOST_ASPECT} times as long as it is wide"
        )
    return within_pixels(source, limits.multiple_of, limits.pixels, limits.frames)


def _glm4v(source: Size, limits: Limits) -> Size:
    scale = max(limits.multiple_of / min(source), 1)
    return _qwen2_vl((int(source[0] * scale), int(source[1] * scale)), limits)


def _paddleocr_vl(source: Size, limits: Limits) -> Size:
    (height, width), unit = source, limits.multiple_of
    if height < unit:
        height, width = unit, round(width * unit / height)
    if width < unit:
        height, width = round(height * unit / width), unit
    return _qwen2_vl((height, width), limits)


def _gemma4(source: Size, limits: Limits) -> Size:
    """The most pixels that are allowed. A thin picture keeps one row of blocks."""
    unit, most = limits.multiple_of, limits.pixels[1]
    down, across = (math.floor(math.sqrt(most / math.prod(source)) * side / unit) for side in source)
    if bool(down) != bool(across):
        length = min(math.floor(max(source) / min(source)), most // unit**2)
        down, across = (length, 1) if down else (1, length)
    return down * unit, across * unit


def _idefics3(source: Size, limits: Limits) -> Size:
    """The long side is `size`, and the short one is even, unless both must then shrink to the limit."""

    def with_long_side(size: Size, long: int) -> Size:
        aspect = size[1] / size[0]
        return (int(long / aspect), long) if size[1] >= size[0] else (long, int(long * aspect))

    short_axis, sides = int(source[1] < source[0]), list(with_long_side(source, limits.size[0]))
    sides[short_axis] = max(sides[short_axis] + sides[short_axis] % 2, 1)
    size = sides[0], sides[1]
    height, width = with_long_side(size, _IDEFICS3_LONGEST) if max(size) > _IDEFICS3_LONGEST else size
    return max(height, 1), max(width, 1)


def _siglip2(source: Size, limits: Limits) -> Size:
    """The largest scale within the budget, by bisection."""
    unit = limits.multiple_of

    def size_at(scale: float) -> Size:
        return math.ceil(source[0] * scale / unit) * unit, math.ceil(source[1] * scale / unit) * unit

    low, high = _SIGLIP_PRECISION / 10, 100.0
    while high - low >= _SIGLIP_PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if math.prod(size_at(middle)) <= limits.pixels[1] else (low, middle)
    return size_at(low)


FITS = {
    "transformers-inside": Fit(_inside),
    "sam": Fit(_sam),
    "janus": Fit(_janus, ("size", "pixels")),
    "detr": Fit(_detr, ("size", "max_size")),
    "yolos": Fit(_yolos, ("size", "max_size")),
    "vilt": Fit(_vilt, ("size", "max_size")),
    "dpt": Fit(_dpt),
    "dpt-stretch": Fit(_dpt_stretch),
    "glpn": Fit(lambda source, limits: _round_down(source, limits.multiple_of), ()),
    "donut": Fit(_donut),
    "pixtral": Fit(_pixtral),
    "qwen2_vl": Fit(_qwen2_vl, ("pixels",)),
    "glm4v": Fit(_glm4v, ("pixels",)),
    "paddleocr_vl": Fit(_paddleocr_vl, ("pixels",)),
    "gemma4": Fit(_gemma4, ("pixels",)),
    "idefics3": Fit(_idefics3),
    "siglip2": Fit(_siglip2, ("pixels",)),
}


def _blend_as_torchvision(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    values = pixels * np.float32(1 / 255)
    blended = values[..., :3] * values[..., 3:] + (1 - values[..., 3:])
    return np.asarray(blended * np.float32(256 - 1e-3)).astype(np.uint8)


def _blend_as_numpy(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    alpha = pixels[..., 3:] / 255
    return np.asarray(np.rint(alpha * pixels[..., :3] + (1 - alpha) * 255)).astype(np.uint8)


_READER = Reader(
    turns=True, never_turns=("APP1 text",), turns_only_files=True, feeds_a_model=True, clips_gray=True
)
READERS: dict[str | None, Reader] = {
    "transformers": dataclasses.replace(_READER, blend=_blend_as_torchvision),
    "transformers-pil": dataclasses.replace(_READER, blend=_blend_as_numpy, blends_keys=True),
}


def _detr_head(raw: Raw) -> Candidates:
    logits, boxes = _queries(raw, least_classes=2)
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    scores = powers[:, :-1] / powers.sum(axis=1, keepdims=True)  # the last class is "no object"
    found = np.flatnonzero((best := scores.max(axis=1)) > raw.threshold)
    return Candidates(corners(boxes[found]), best[found], scores[found].argmax(axis=1), boxes[found, :0])


def _rt_detr_head(raw: Raw) -> Candidates:
    """As many pairs of query and class as there are queries, so a box can come with several classes."""
    logits, boxes = _queries(raw, least_classes=1)
    with np.errstate(over="ignore"):
        scores = 1 / (1 + np.exp(-logits.ravel()))
    pairs = np.flatnonzero(scores > raw.threshold)
    pairs = pairs[np.argsort(-scores[pairs], kind="stable")[: len(boxes)]]
    found, classes = np.divmod(pairs, logits.shape[1])
    return Candidates(corners(boxes[found]), scores[pairs], classes, boxes[found, :0])


def _queries(raw: Raw, least_classes: int) -> tuple[Floats, Floats]:
    logits, boxes = raw.arrays
    if boxes.shape != (len(logits), 4) or logits.shape[1] < least_classes:
        raise Misfit("they are not a row of logits and a box for each query")
    if not np.isfinite(logits.max(axis=1)).all():
        raise Misfit("a logit is not finite")
    if (largest := abs(boxes).max(initial=0)) > 2:
        raise Misfit(f"a box has the value {largest:.4g}, which is no fraction of the picture")
    return logits, boxes


HEADS = {
    "detr": Head("logits (B, Q, classes + 1) and boxes (B, Q, 4)", _detr_head, 0.5, has_queries=True),
    "rt-detr": Head("logits (B, Q, classes) and boxes (B, Q, 4)", _rt_detr_head, 0.5, has_queries=True),
}
