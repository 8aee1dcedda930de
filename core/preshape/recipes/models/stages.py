"""The things that transformers' image processors do, each as a function from settings to steps."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from preshape.recipes.models.settings import Settings, is_count
from preshape.recipes.step import Step
from preshape.recipes.steps import Crop, Layout, MultiCrop, Normalize, Pad, Patches, Resize

_METHODS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "area"}
"""By Pillow's numbers."""
_CONVNEXT_STRETCHES_FROM = 384
_EDGES = {"shortest_edge", "longest_edge"}
_VILT_ASPECT = 1333 / 800
_GEMMA4_TOKENS = (70, 140, 280, 560, 1120)


class Processor(Settings):
    """A class's defaults under a config's values, on one back end. `steps` grows as the stages run."""

    def __init__(self, config: Mapping[str, Any], call: Mapping[str, Any], is_pil: bool) -> None:
        super().__init__(config, call)
        self.is_pil = is_pil
        self.steps: list[Step] = []
        self.keys: list[str] = []
        self.pads_batch, self.nesting, self.color = False, 0, "rgb"
        self.patches: Patches | None = None
        self.layout = Layout("chw")

    def sides(self, key: str, *forms: str) -> tuple[str, tuple[int, ...]]:
        """Which of `forms`, such as "height width", the setting has, and its numbers."""
        value = self.values.get(key)
        if is_count(value):
            # DETR's classes read a config's number in a way of their own, but not a call's.
            is_limited = self.is_on("takes_max_size") and key not in self.call
            where = self if key in self.call else Settings(self.config)
            is_square = key != "size" or (where.is_on("default_to_square") and not is_limited)
            value = {"height": value, "width": value} if is_square else {"shortest_edge": value}
            if not is_square and is_limited and self.values.get("max_size"):
                value["longest_edge"] = self.values["max_size"]
        elif isinstance(value, list | tuple) and len(value) == 2:
            value = dict(zip(("height", "width"), value, strict=True))
        given = (
            {name: side for name, side in value.items() if side is not None}
            if isinstance(value, dict)
            else {}
        )
        if given.keys() == _EDGES and "shortest_edge longest_edge" not in forms:  # the class reads only one
            given = next(({edge: given[edge]} for edge in _EDGES if edge in forms), given)
        for form in forms:
            if set(form.split()) == set(given) and all(map(is_count, given.values())):
                return form, tuple(given[name] for name in form.split())
        raise self.refuse(
            key,
            f"and this class takes only {', or '.join(form.replace(' ', ' and ') for form in forms)}, "
            "as whole numbers",
        )

    def box(self, key: str) -> tuple[int, ...]:
        return self.sides(key, "height width")[1]

    def square(self, key: str) -> int:
        height, width = self.box(key)
        if height != width:
            raise self.refuse(key, "and this class takes only a square")
        return height

    def rule(self, antialias: bool = True) -> dict[str, Any]:
        number = self.values.get("resample")
        method = _METHODS.get(number) if type(number) is int else None
        if method is None or (
            not self.is_pil and (method == "area" or (method == "lanczos" and not antialias))
        ):
            raise self.refuse("resample")
        if self.is_pil:
            return {"like": "pillow", "method": method}
        if method == "nearest":
            return {"like": "torch", "method": "nearest-exact"}
        return {"like": "torch", "method": method, "antialias": antialias}

    def resize(self, size: Any, *, antialias: bool = True, **sizing: Any) -> None:
        self.steps.append(Resize(size, **sizing, **self.rule(antialias)))

    def multi_crop(self, size: Any, **settings: Any) -> None:
        self.steps.append(MultiCrop(size, **settings, **self.rule()))

    def crop(self, size: tuple[int, ...]) -> None:
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Resize) and last.fit in ("stretch", "outside"):
            least = (last.size, last.size) if isinstance(last.size, int) else last.size
            if least[0] >= size[0] and least[1] >= size[1]:
                self.steps.append(Crop(size, rounding="down"))
                return
        self.steps.append(Crop(size, rounding="floor" if self.is_pil else "down", fill=0))

    def as_floats(self) -> None:
        """For a class that gives floats even if it does not scale."""
        if not any(isinstance(step, Normalize) for step in self.steps):
            self.layout = replace(self.layout, dtype="float32")


Stage = Callable[[Processor], None]


def when(switch: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(stage: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(stage)
        def if_on(processor: Processor, **options: Any) -> None:
            if processor.is_on(switch):
                stage(processor, **options)

        return if_on

    return decorate


@when("do_resize")
def resize(p: Processor, limited: str = "detr", multiple: str | None = None, antialias: bool = True) -> None:
    """`limited` is the fit that caps the long side, and `multiple` the setting that rounds sides up."""
    form, sides = p.sides(
        "size", "height width", "shortest_edge", "shortest_edge longest_edge", "max_height max_width"
    )
    rest: dict[str, Any] = {"antialias": antialias, "multiple_of": p.count(multiple, 1) if multiple else 1}
    if form == "shortest_edge":
        p.resize(sides[0], fit="outside", rounding="down", **rest)
    elif form == "shortest_edge longest_edge":
        p.resize(sides[0], fit=limited, max_size=sides[1], **rest)
    else:
        p.resize(sides, fit="stretch" if form == "height width" else "transformers-inside", **rest)


@when("do_resize")
def resize_textnet(p: Processor) -> None:
    (side,) = p.sides("size", "shortest_edge")[1]
    p.resize(side, fit="outside", rounding="down", multiple_of=p.count("size_divisor", 1))


@when("do_resize")
def resize_convnext(p: Processor) -> None:
    (side,) = p.sides("size", "shortest_edge")[1]
    if side >= _CONVNEXT_STRETCHES_FROM:
        p.resize(side)
    else:
        p.resize(int(side / p.positive("crop_pct")), fit="outside", rounding="down")
        p.crop((side, side))


@when("do_resize")
def resize_poolformer(p: Processor) -> None:
    if p.values.get("crop_pct") is None:
        return resize(p)
    given = p.sides("size", "shortest_edge", "height width")[1]
    sides = [int(side / p.positive("crop_pct")) for side in given]
    if len(set(given)) == 1:
        return p.resize(sides[0], fit="outside", rounding="down")
    return p.resize(sides)


@when("do_resize")
def resize_levit(p: Processor) -> None:
    form, sides = p.sides("size", "shortest_edge", "height width")
    if form == "shortest_edge":
        p.resize(int(256 / 224 * sides[0]), fit="outside", rounding="down")
    else:
        p.resize(sides)


@when("do_resize")
def resize_sam(p: Processor) -> None:
    p.resize(p.sides("size", "longest_edge")[1][0], fit="sam")


@when("do_resize")
def resize_dpt(p: Processor) -> None:
    multiple = p.count("ensure_multiple_of")
    fit = "dpt" if p.is_on("keep_aspect_ratio") else "dpt-stretch" if multiple > 1 else "stretch"
    p.resize(p.box("size"), fit=fit, multiple_of=multiple)


@when("do_resize")
def resize_glpn(p: Processor) -> None:
    p.resize(None, fit="glpn", multiple_of=p.count("size_divisor"))


@when("do_resize")
def resize_vilt(p: Processor) -> None:
    (side,) = p.sides("size", "shortest_edge")[1]
    # The pil back end takes a call's null for not given.
    where = Settings(p.config) if p.is_pil and not p.values["size_divisor"] else p
    p.resize(side, fit="vilt", max_size=int(_VILT_ASPECT * side), multiple_of=where.count("size_divisor", 1))


@when("do_resize")
def resize_janus(p: Processor) -> None:
    if p.is_pil and p.values["resample"] == 0 != p.config["resample"]:  # this back end takes 0 for not given
        raise p.refuse("resample")
    side = p.square("size")
    p.resize(side, fit="janus", pixels=(p.count("min_size") ** 2, side**2))


@when("do_resize")
def resize_pixtral(p: Processor) -> None:
    (patch, other), sides = p.box("patch_size"), p.sides("size", "longest_edge", "height width")[1]
    if patch != other:
        raise p.refuse("patch_size")
    p.resize((sides[0], sides[-1]), fit="pixtral", multiple_of=patch)


@when("do_resize")
def resize_sapiens(p: Processor) -> None:
    if not p.is_on("do_pad"):
        return resize(p)
    p.resize(p.box("size"), fit="transformers-inside")
    return p.crop(p.box("size"))


def fit_page(p: Processor) -> None:
    """Donut's two resizes and its border. A list is its width first."""
    if not any(map(p.is_on, ("do_resize", "do_thumbnail", "do_pad"))):
        return
    size = p.box("size")[:: -1 if isinstance(p.values["size"], list) else 1]
    if p.is_on("do_resize"):
        p.resize(min(size), fit="outside", rounding="down")
    if p.is_on("do_thumbnail"):
        if p.is_pil and p.values.get("resample") == 0:  # this back end then takes bicubic by mistake
            raise p.refuse("resample")
        p.resize(size, fit="donut")
    if p.is_on("do_pad"):
        p.steps.append(Pad(size))


@when("do_center_crop")
def crop(p: Processor) -> None:
    p.crop(p.box("crop_size"))


def crop_on_torchvision(p: Processor) -> None:
    """DPT's class for PIL ignores the crop that its twin makes."""
    if not p.is_pil:
        crop(p)


@when("do_center_crop")
def crop_square(p: Processor) -> None:
    p.crop(p.sides("crop_size", "shortest_edge")[1] * 2)


def scale(p: Processor) -> None:
    """Both switches at once, which the torchvision back end fuses."""
    if not (p.is_on("do_rescale") and p.is_on("do_normalize")):
        rescale(p)
        normalize(p)
        return
    mean, std, factor = p.per_channel("image_mean"), p.per_channel("image_std"), p.positive("rescale_factor")
    p.steps.append(Normalize(mean, std, factor=factor, arithmetic="multiply64" if p.is_pil else "fused"))


@when("do_rescale")
def rescale(p: Processor, offset: float = 0) -> None:
    arithmetic = "multiply64" if p.is_pil else "multiply"
    p.steps.append(Normalize(offset, factor=p.positive("rescale_factor"), arithmetic=arithmetic))


@when("do_normalize")
def normalize(p: Processor) -> None:
    p.steps.append(Normalize(p.per_channel("image_mean"), p.per_channel("image_std"), factor=1))


def scale_efficientnet(p: Processor) -> None:
    if p.is_on("rescale_offset"):
        rescale(p, offset=1)
        normalize(p)
    else:
        scale(p)
    if p.is_on("include_top"):
        p.steps.append(Normalize(0, p.per_channel("image_std"), factor=1))


def pad_always(p: Processor, mask: bool = True, fixed: bool = True) -> None:
    """To `pad_size` if the class obeys that, and else to the largest picture of the batch."""
    if fixed and p.values.get("pad_size") is not None:
        p.steps.append(Pad(p.box("pad_size"), anchor="top-left"))
    else:
        p.pads_batch = True
    p.keys += ["pixel_mask"] * mask


pad_with_mask = when("do_pad")(pad_always)
pad = functools.partial(pad_with_mask, mask=False)


@when("do_pad")
def pad_to_square(p: Processor, obeys_call: bool = True) -> None:
    """With the mean's colour, which some classes fix when they read their config."""
    mean = (p if obeys_call else Settings(p.config)).per_channel("image_mean")
    p.steps.append(Pad("square", fill=tuple(int(each * 255) for each in mean)))


@when("do_pad")
def pad_to_multiple(p: Processor) -> None:
    p.steps.append(Pad(multiple_of=p.count("size_divisor", 1)))


def swap_channels(p: Processor, switch: str | None = None) -> None:
    p.color = "bgr" if switch is None or p.is_on(switch) else "rgb"


def add_keys(*keys: str) -> Stage:
    return lambda p: p.keys.extend(keys)


@when("do_resize")
def resize_siglip2(p: Processor) -> None:
    side = p.count("patch_size")
    p.resize(None, fit="siglip2", pixels=(side**2, p.count("max_num_patches") * side**2), multiple_of=side)


def patches_siglip2(p: Processor) -> None:
    p.layout, p.patches = Layout("hwc"), Patches(p.count("patch_size"), count=p.count("max_num_patches"))
    p.keys += ["pixel_attention_mask", "spatial_shapes"]


@when("do_resize")
def resize_gemma4(p: Processor) -> None:
    unit = p.count("patch_size") * p.count("pooling_kernel_size")
    p.resize(None, fit="gemma4", pixels=(unit**2, p.count("max_soft_tokens") * unit**2), multiple_of=unit)
    if not p.is_pil and p.values["resample"] == 0:  # the class hands torchvision the number, which means this
        step = p.steps.pop()
        assert isinstance(step, Resize)
        p.steps.append(replace(step, method="nearest"))


def patches_gemma4(p: Processor) -> None:
    if p.count("max_soft_tokens") not in _GEMMA4_TOKENS:
        raise p.refuse("max_soft_tokens", f"which must be one of {', '.join(map(str, _GEMMA4_TOKENS))}")
    pool = p.count("pooling_kernel_size")
    p.layout = Layout("hwc")
    p.patches = Patches(p.count("patch_size"), count=p.count("max_soft_tokens") * pool**2, pool=pool)
    p.keys += ["image_position_ids", "num_soft_tokens_per_image"]


@when("do_resize")
def resize_qwen(p: Processor, fit: str = "qwen2_vl") -> None:
    """min_pixels and max_pixels override the size beside them, but a call's size overrides a config's."""
    size = p.values["size"] if isinstance(p.values["size"], dict) else {}
    config = {} if "size" in p.call else p.config
    edges = Settings(
        {
            name: p.call.get(name) or config.get(name) or size.get(edge)
            for name, edge in (("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge"))
        }
    )
    p.resize(
        None,
        fit=fit,
        pixels=(edges.count("min_pixels"), edges.count("max_pixels")),
        frames=p.count("temporal_patch_size") if fit == "glm4v" else 1,
        multiple_of=p.count("patch_size") * p.count("merge_size"),
    )


def patches_qwen(p: Processor, merges: bool = True, flat: bool = True) -> None:
    merge = p.count("merge_size") if merges else 1
    p.patches = Patches(p.count("patch_size"), merge=merge, repeat=p.count("temporal_patch_size"), flat=flat)
    p.keys.append("image_grid_thw")
    if p.is_pil:
        p.as_floats()
