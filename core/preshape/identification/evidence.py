"""What a candidate establishes, in words."""

from collections.abc import Sequence

import numpy as np

from preshape.identification.candidates import Candidate
from preshape.identification.framings import Framing
from preshape.identification.views import Content, as_array
from preshape.io.picture import Picture
from preshape.recipes.step import Step
from preshape.recipes.steps import Crop, MultiCrop, Normalize, Pad, Resize

# Without a match, these are the most that another filter could explain: of the target's variation that the
# geometry leaves, and of the source's range that the scaling leaves.
_ALIGNED, _SCALED = 0.12, 0.025
ROUGHLY = " (roughly)"


def evidence_of(
    candidate: Candidate, steps: Sequence[Step], explains: bool, rms: float
) -> dict[str, str | None]:
    geometry, scaling = candidate.geometry, candidate.scaling
    source = geometry.view.converted
    is_scaled = explains or rms < _SCALED * (
        255 if source.dtype == np.uint8 else np.ptp(np.abs(source * 1.0))
    )
    is_aligned = is_scaled or geometry.misalignment < _ALIGNED
    roughly = "" if explains else ROUGHLY
    formula = scaling.name or "none"
    if scaling.is_fitted:
        formula += ", fitted"
    rounding = {"round": ", in floats and rounded", "truncate": ", in floats and truncated", None: ""}
    in_floats = ", in floats" if candidate.dtype else ""
    is_rgb = geometry.view.color == "rgb" or (candidate.is_rgb and isinstance(geometry.view.source, Picture))
    color = (
        "BGR"
        if candidate.swapped
        else "RGB"
        if is_rgb
        else "grey"
        if geometry.view.color
        else "as the original"
    )
    resizes = any(isinstance(step, Resize) for step in steps)
    call = candidate.rule.call + (rounding[candidate.cast_back] or in_floats) if resizes else "none"
    return {
        "layout": _describe_layout(geometry.view.stored, geometry.view.layout),
        "geometry": describe_geometry(steps) + roughly if is_aligned else None,
        "color": color if is_scaled else None,
        "scaling": formula + roughly if is_scaled else None,
        "filter": call if explains else None,
    }


def notes_on(candidate: Candidate, is_scaled: bool, explains: bool, is_per_picture: bool) -> tuple[str, ...]:
    view = candidate.geometry.view
    (height, width), (rows, columns) = view.size, view.target.shape[1:3]
    notes = {
        "the scaling seems to come from this picture's own mean or range, which no recipe can follow": (
            is_per_picture
        ),
        "the original has the result's aspect, so a stretch, a crop and a letterbox look alike; "
        "try one of another shape": explains and height * columns == width * rows,
        "this picture does not show how the crop's offset is rounded; check one of another size": explains
        and candidate.hides_crop_rounding,
        "no step swaps red and blue in such a picture, so the recipe leaves them": explains
        and candidate.swapped
        and not candidate.is_rgb,
        "the values were divided by 255 twice; drop one, such as a division before ToTensor or a processor": (
            is_scaled and view.converted.dtype == np.uint8 and candidate.scaling.divides_twice
        ),
        "the result is tall where the original is wide, or the reverse, so width and height may be swapped; "
        "OpenCV and Pillow take (width, height), and torch and TensorFlow (height, width)": is_scaled
        and candidate.geometry.framing == Framing(Resize((rows, columns)))
        and (height - width) * (rows - columns) < 0,
        "the result is quantised to int8, with a zero point of -128": view.target.dtype == np.int8
        and candidate.scaling.name == "x - 128",
        "the original has its channels first, and a recipe takes them last": view.source_layout == "chw",
    }
    return tuple(note for note, applies in notes.items() if applies)


def _describe_layout(stored: Content, layout: str) -> str:
    array = as_array(stored)
    axes = "HW" if array.ndim == 2 else "N" * (array.ndim == 4) + layout.upper()
    return f"{array.dtype.name}, {axes}"


def describe_geometry(steps: Sequence[Step]) -> str:
    words, is_scaled = [], False
    for step in steps:
        is_scaled = is_scaled or isinstance(step, Normalize)
        if isinstance(step, Resize):
            words.append(_resizing(step))
        elif isinstance(step, MultiCrop):
            words.append(f"cut into crops as {step.grid} does")
        elif isinstance(step, Crop | Pad):
            size = _size(step.size) if step.size else f"a multiple of {getattr(step, 'multiple_of', 1)}"
            where = "centred" if step.anchor == "center" else "at the top left"
            fill = f"{step.fill or 0}{' after scaling' * is_scaled}"
            words.append(
                f"crop to {size}, {where}"
                if isinstance(step, Crop)
                else f"pad to {size} with {fill}, {where}"
            )
    return "; ".join(words) or "no resize"


def _resizing(step: Resize) -> str:
    if step.size == "100%":
        return "no resize"
    is_one = isinstance(step.size, int)
    ways = {
        "stretch": f"stretch to {_size(step.size)}",
        "inside": f"long side to {step.size}" if is_one else f"fit inside {_size(step.size)}",
        "outside": f"short side to {step.size}" if is_one else f"cover {_size(step.size)}",
    }
    return ways.get(step.fit, f"resize as {step.fit} does") + ", never enlarging" * (not step.enlarge)


def _size(size: object) -> str:
    if isinstance(size, tuple):
        return f"{size[1]}x{size[0]}"
    return f"a {size}" if isinstance(size, str) else f"{size}x{size}"
