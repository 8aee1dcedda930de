"""The stages of the image processors that cut a picture into several crops."""

from preshape.recipes.models.settings import is_count
from preshape.recipes.models.stages import Processor, when
from preshape.recipes.steps import Layout, Patches


def crops_llava_next(p: Processor) -> None:
    sides = p.sides("size", "height width", "shortest_edge")[1]
    tile = p.box("crop_size")[0] if p.values.get("crop_size") else sides[0]
    sizes = p.values.get("image_grid_pinpoints")
    is_pairs = isinstance(sizes, list) and all(isinstance(each, list) and len(each) == 2 for each in sizes)
    if not (sizes and is_pairs and all(is_count(side) for each in sizes for side in each)):
        raise p.refuse("image_grid_pinpoints", "which must be a list of heights and widths")
    thumbnail = sides[0], sides[-1]
    p.multi_crop(tile, grid="llava_next", sizes=sizes, thumbnail=thumbnail == (tile, tile) or thumbnail)
    p.nesting = 1


@when("do_resize")
def resize_idefics3(p: Processor) -> None:
    form, sides = p.sides("size", "longest_edge", "height width")
    p.resize((sides[0], sides[-1]), fit="idefics3" if form == "longest_edge" else "stretch")


def crops_idefics3(p: Processor) -> None:
    (side,) = p.sides("max_image_size", "longest_edge")[1]
    p.multi_crop(side, grid="idefics3" if p.is_on("do_image_splitting") else "single")
    p.keys += ["pixel_attention_mask"] * p.is_on("do_pad") + ["rows", "cols"] * p.is_on("return_row_col_info")
    p.nesting = 1


@when("do_pad")
def pad_idefics3(p: Processor) -> None:
    """The batch that it pads into is of floats, except on the pil back end, where only the padding is."""
    if p.is_pil and not (p.is_on("do_rescale") or p.is_on("do_normalize")):
        raise p.refuse("do_rescale")
    p.as_floats()


@when("crop_to_patches")
def crops_got_ocr2(p: Processor) -> None:
    if p.is_pil and p.count("max_patches") == 1:  # this back end then only resizes
        return
    fewest, most = p.count("min_patches"), p.count("max_patches")
    p.multi_crop(p.box("size"), grid="got_ocr2", counts=(fewest, most) if fewest <= most else (1, 1))


@when("crop_to_patches")
def crops_cohere2_vision(p: Processor) -> None:
    """The class ignores min_patches."""
    p.multi_crop(p.box("size"), grid="cohere2_vision", counts=(1, p.count("max_patches")))


def crops_mllama(p: Processor) -> None:
    p.multi_crop(p.square("size"), grid="mllama", counts=(1, p.count("max_image_tiles")), pad=True)
    p.keys += ["aspect_ratio_ids", "aspect_ratio_mask", "num_tiles"]
    p.nesting = 2


def crops_lfm2_vl(p: Processor) -> None:
    if not p.is_on("do_pad"):
        raise p.refuse("do_pad")
    side, tile, splits = p.count("encoder_patch_size"), p.count("tile_size"), p.is_on("do_image_splitting")
    unit = side * p.count("downsample_factor")
    pixels = p.count("min_image_tokens") * unit**2, p.count("max_image_tokens") * unit**2
    p.multi_crop(
        tile,
        grid="lfm2_vl",
        counts=(p.count("min_tiles"), p.count("max_tiles")) if splits else (1, 1),
        pixels=pixels,
        multiple_of=unit,
        min_size=side,
        threshold=p.positive("max_pixels_tolerance"),
        thumbnail=p.is_on("use_thumbnail"),
    )
    p.layout, p.patches = (
        Layout("hwc"),
        Patches(side, count=max(pixels[1] // side**2, (tile // side) ** 2 * splits)),
    )
    p.keys += ["pixel_attention_mask", "spatial_shapes"]
    p.keys += ["image_rows", "image_cols", "image_sizes"] * p.is_on("return_row_col_info")


@when("do_pan_and_scan")
def pan_and_scan(p: Processor) -> None:
    if not p.is_on("do_resize"):  # which one back end obeys, and the other does not
        raise p.refuse("do_resize")
    p.multi_crop(
        None,
        grid="gemma3",
        counts=(2, p.count("pan_and_scan_max_num_crops")),
        min_size=p.count("pan_and_scan_min_crop_size"),
        threshold=p.number("pan_and_scan_min_ratio_to_activate"),
    )
