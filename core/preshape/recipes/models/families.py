"""transformers' image processors that the steps can express: a line each, with the class's defaults."""

from functools import partial
from typing import Any, NamedTuple

from preshape.recipes.models import multi_crop_stages as m
from preshape.recipes.models import stages as s
from preshape.recipes.models.settings import CLIP, HALF, IMAGENET


class Family(NamedTuple):
    name: str
    """Of its module."""
    stem: str
    """Of its class, before "ImageProcessor"."""
    stages: tuple[s.Stage, ...]
    defaults: dict[str, Any]
    model_types: tuple[str, ...]
    """The models that get this class where the config names none."""
    has_pil: bool
    refuses: tuple[str, ...]
    """Switches that must be off."""
    fixed: dict[str, Any]
    """Settings that the class does not let a config change."""
    old_names: dict[str, str]


def _family(
    name: str,
    stem: str,
    stages: tuple[s.Stage, ...],
    size: Any,
    resample: int,
    scaling: dict[str, Any] | None,
    *,
    crop: Any = None,
    rgb: bool = False,
    also: str = "",
    pil: bool = True,
    refuses: str = "",
    fixed: dict[str, Any] | None = None,
    old_names: dict[str, str] | None = None,
    **others: Any,
) -> Family:
    defaults = {
        **{"do_resize": True, "size": size, "resample": resample, "do_convert_rgb": rgb},
        "default_to_square": not (isinstance(size, dict) and "shortest_edge" in size),
        **{"do_center_crop": crop is not None, "crop_size": crop},
        **{"do_rescale": True, "rescale_factor": 1 / 255},
        "do_normalize": scaling is not None,
        **{f"image_{key}": value for key, value in (scaling or {}).items()},
    }
    types, refused = (name, *also.split()), tuple(refuses.split())
    return Family(name, stem, stages, defaults | others, types, pil, refused, fixed or {}, old_names or {})


def _box(height: int, width: int | None = None) -> dict[str, int]:
    return {"height": height, "width": width or height}


def _short(side: int, longest: int | None = None) -> dict[str, int | None]:
    return {"shortest_edge": side, "longest_edge": longest}


LANCZOS, BILINEAR, BICUBIC = 1, 2, 3
_ONES, _UNIT = {"mean": 1.0, "std": 1.0}, {"mean": 0.0, "std": 1.0}
_CANOPY = {"mean": (0.42, 0.411, 0.296), "std": (0.213, 0.156, 0.143)}

_unsmoothed = partial(s.resize, antialias=False)
_pad_batch = partial(s.pad_with_mask, fixed=False)
_PLAIN = (s.resize, s.crop, s.scale, s.pad)
_UNPADDED = (s.resize, s.crop, s.scale)
_UNCROPPED = (s.resize, s.scale)
_DETR = (s.resize, s.scale, s.pad_with_mask)
_YOLOS = (partial(s.resize, limited="yolos"), s.scale, s.pad_with_mask)
_RF_DETR = (s.rescale, _unsmoothed, s.normalize, s.pad_with_mask)
_MASKFORMER = (partial(s.resize, multiple="size_divisor"), s.scale, s.pad_always)
_SAM = (s.resize_sam, s.crop, s.scale, s.pad, s.add_keys("original_sizes", "reshaped_input_sizes"))
_SAM2 = (*_PLAIN, s.add_keys("original_sizes"))
_DPT = (s.resize_dpt, s.crop_on_torchvision, s.scale, s.pad_to_multiple)
_JANUS = (s.resize_janus, partial(s.pad_to_square, obeys_call=False), s.scale)
_PADDLE = (_unsmoothed, s.crop, s.scale, s.pad)
_QWEN = (s.resize_qwen, s.scale, s.patches_qwen)
_HUNYUAN = (s.resize_qwen, s.scale, partial(s.patches_qwen, merges=False))
_MOBILEVIT = (s.resize, s.crop, s.rescale, partial(s.swap_channels, switch="do_flip_channel_order"))
_PIXTRAL = (s.resize_pixtral, s.scale, partial(s.pad, fixed=False), s.add_keys("image_sizes"))
_GLM4V = (partial(s.resize_qwen, fit="glm4v"), s.scale, s.patches_qwen)
_PADDLEOCR = (
    partial(s.resize_qwen, fit="paddleocr_vl"),
    s.scale,
    partial(s.patches_qwen, merges=False, flat=False),
)
_GEMMA3 = (m.pan_and_scan, *_UNCROPPED, s.add_keys("num_crops"))
_LLAVA_NEXT = (m.crops_llava_next, *_UNPADDED, s.add_keys("image_sizes"))
_COUNTED = (*_UNCROPPED, s.add_keys("num_patches"))

_detr = partial(
    _family,
    size=_short(800, 1333),
    resample=BILINEAR,
    scaling=IMAGENET,
    do_pad=True,
    max_size=1333,
    default_to_square=False,
    fixed={"takes_max_size": True},
    old_names={"pad_and_return_pixel_mask": "do_pad"},
)
_maskformer = partial(_detr, stages=_MASKFORMER, size=800, size_divisor=32)
_dpt = partial(_family, size=_box(384), resample=BICUBIC, ensure_multiple_of=1)
_qwen = partial(
    _family,
    resample=BICUBIC,
    scaling=CLIP,
    rgb=True,
    patch_size=14,
    temporal_patch_size=2,
    merge_size=2,
    min_pixels=None,
    max_pixels=None,
)
_SIZE_ONLY = {"min_pixels": None, "max_pixels": None}
_tiled = partial(_family, resample=BICUBIC, scaling=CLIP, rgb=True, min_patches=1, max_patches=12)
_idefics3 = partial(
    _family,
    stages=(m.resize_idefics3, m.crops_idefics3, s.scale, m.pad_idefics3),
    size={"longest_edge": 4 * 364},
    resample=LANCZOS,
    scaling=HALF,
    rgb=True,
    do_pad=True,
    do_image_splitting=True,
    max_image_size={"longest_edge": 364},
    return_row_col_info=False,
)
_LLAVA_NEXT_GRIDS = [
    [336 * rows, 336 * columns] for rows, columns in ((1, 2), (2, 1), (2, 2), (3, 1), (1, 3))
]
_ONEVISION_GRIDS = [[384 * rows, 384 * columns] for rows in range(1, 7) for columns in range(1, 7)]
_hunyuan = partial(
    _qwen,
    stages=_HUNYUAN,
    size=_short(512**2, 2048**2),
    patch_size=16,
    temporal_patch_size=1,
    fixed={"resample": BICUBIC},
)
_QWEN_MODELS = (
    "colqwen2 cosmos3_omni dots3_note exaone4_5 hyperclovax_vision_v2 lfm3_vl llava_onevision1_5 "
    "qwen2_5_omni "
    "qwen2_5_vl qwen3_5 qwen3_5_moe qwen3_omni_moe qwen3_vl qwen4 qwen4_exp qwen4_moe"
)
_CLIP_MODELS = (
    "aimv2 aimv2_vision_model altclip florence2 git groupvit kosmos-2 metaclip_2 mlcd vipllava xclip"
)
_VIT_MODELS = "clipseg dinat ijepa mgp-str swiftformer swin swinv2 trocr vit_mae vit_msn"

# fmt: off
FAMILIES = (
    _family("beit", "Beit", _UNPADDED, _box(224), BICUBIC, HALF, crop_size=224, also="data2vec-vision"),
    _family("bit", "Bit", _PLAIN, _short(224), BICUBIC, CLIP, crop=224, rgb=True,
            also="dinov2 focalnet hiera pixio"),
    _family("blip", "Blip", _PLAIN, _box(384), BICUBIC, CLIP, rgb=True, also="blip-2 instructblip"),
    _family("bridgetower", "BridgeTower", (s.resize_vilt, s.crop_square, s.scale, _pad_batch), _short(288),
            BICUBIC, CLIP, crop=_short(288), do_pad=True, size_divisor=32),
    _family("chameleon", "Chameleon", _PLAIN, _short(512), LANCZOS, _ONES, crop=512, rgb=True,
            rescale_factor=0.0078),
    _family("chinese_clip", "ChineseCLIP", _PLAIN, _short(224), BICUBIC, CLIP, crop=224, rgb=True),
    _dpt("chmv2", "CHMv2", _DPT, scaling=_CANOPY, pil=False, do_resize=False, do_pad=True,
         ensure_multiple_of=16, size_divisor=16, keep_aspect_ratio=True),
    _family("clip", "CLIP", _PLAIN, _short(224), BICUBIC, CLIP, crop=224, rgb=True, also=_CLIP_MODELS,
            refuses="use_square_size"),
    _tiled("cohere2_vision", "Cohere2Vision", (m.crops_cohere2_vision, *_COUNTED), _box(512), pil=False,
           crop_to_patches=True),
    _qwen("cohere_compass", "CohereCompass", _QWEN, _short(56**2, 1280 * 28**2)),
    _detr("conditional_detr", "ConditionalDetr", _DETR),
    _family("convnext", "ConvNext", (s.resize_convnext, s.crop, s.scale), _short(384), BICUBIC, HALF,
            crop_pct=0.875, also="convnextv2 cvt regnet resnet"),
    _family("deepseek_vl", "DeepseekVL", _JANUS, _box(384), BICUBIC, CLIP, do_pad=True, min_size=14),
    _detr("deformable_detr", "DeformableDetr", _DETR, also="lw_detr"),
    _family("deit", "DeiT", _PLAIN, _box(256), BICUBIC, HALF, crop=224),
    _family("depth_pro", "DepthPro", (s.scale, _unsmoothed), _box(1536), BILINEAR, HALF, pil=False),
    _detr("detr", "Detr", _DETR, also="omdet-turbo table-transformer"),
    _family("dinov3_vit", "DINOv3ViT", (s.rescale, s.resize, s.crop, s.normalize), _box(224), BILINEAR,
            IMAGENET, pil=False),
    _family("donut", "Donut", (s.fit_page, s.crop, s.scale), _box(2560, 1920), BILINEAR, HALF, do_pad=True,
            do_thumbnail=True, also="donut-swin", refuses="do_align_long_axis"),
    _dpt("dpt", "DPT", _DPT, scaling=HALF, also="depth_anything"),
    _family("efficientnet", "EfficientNet", (s.resize, s.crop, s.scale_efficientnet), _box(346), BICUBIC,
            HALF, crop_size=289, include_top=True, rescale_offset=False, also="align"),
    _qwen("ernie4_5_vl_moe", "Ernie4_5_VLMoe", _QWEN, _short(56**2, 6177 * 28**2), temporal_patch_size=1,
          fixed=_SIZE_ONLY),
    _family("flava", "Flava", _UNPADDED, _box(224), BICUBIC, CLIP, crop=224,
            refuses="return_image_mask return_codebook_pixels"),
    _family("gemma3", "Gemma3", _GEMMA3, _box(224), BILINEAR, HALF, rgb=True, do_pan_and_scan=None,
            pan_and_scan_min_crop_size=None, pan_and_scan_max_num_crops=None,
            pan_and_scan_min_ratio_to_activate=None, also="shieldgemma2 t5gemma2 t5gemma2_encoder"),
    _family("gemma4", "Gemma4", (s.resize_gemma4, s.scale, s.patches_gemma4), None, BICUBIC, _UNIT, rgb=True,
            do_normalize=False, patch_size=16, max_soft_tokens=280, pooling_kernel_size=3,
            also="embedding_gemma2"),
    _qwen("glm4v", "Glm4v", _GLM4V, _short(112**2, 15000 * 28**2), fixed=_SIZE_ONLY),
    _family("glpn", "GLPN", (s.resize_glpn, s.scale), None, BILINEAR, None, size_divisor=32),
    _tiled("got_ocr2", "GotOcr2", (m.crops_got_ocr2, *_COUNTED), _box(384), crop_to_patches=False,
           also="aya_vision internvl qianfan_ocr"),
    _detr("grounding_dino", "GroundingDino", _DETR, also="grounding-dino mm-grounding-dino"),
    _hunyuan("hunyuan_vl", "HunYuanVL"),
    _hunyuan("hy_v4_vl", "HYV4VL"),
    _idefics3("idefics3", "Idefics3"),
    _family("janus", "Janus", _JANUS, _box(384), BICUBIC, CLIP, do_pad=True, min_size=14),
    _family("layoutlmv2", "LayoutLMv2", (s.resize, s.swap_channels), _box(224), BILINEAR, None,
            apply_ocr=True, also="layoutxlm", refuses="apply_ocr"),
    _family("layoutlmv3", "LayoutLMv3", _UNPADDED, _box(224), BILINEAR, HALF, apply_ocr=True, also="udop",
            refuses="apply_ocr"),
    _family("levit", "Levit", (s.resize_levit, *_PLAIN[1:]), _short(224), BICUBIC, IMAGENET, crop=224),
    _family("lfm2_vl", "Lfm2Vl", (m.crops_lfm2_vl, s.scale), _box(512), BILINEAR, HALF, pil=False,
            do_pad=True, do_image_splitting=True, use_thumbnail=True, return_row_col_info=False, min_tiles=2,
            max_tiles=10, tile_size=512, encoder_patch_size=16, downsample_factor=2, min_image_tokens=64,
            max_image_tokens=256, max_pixels_tolerance=2.0),
    _family("llava", "Llava", (s.pad_to_square, *_UNPADDED), _short(224), BICUBIC, CLIP, crop=224, rgb=True),
    _family("llava_next", "LlavaNext", _LLAVA_NEXT, _short(224), BICUBIC, CLIP, crop=224, rgb=True,
            image_grid_pinpoints=_LLAVA_NEXT_GRIDS, also="granite4_vision llava_next_video"),
    _family("llava_onevision", "LlavaOnevision", (*_LLAVA_NEXT, s.add_keys("batch_num_images")), _box(384),
            BICUBIC, CLIP, rgb=True, default_to_square=False, image_grid_pinpoints=_ONEVISION_GRIDS),
    _maskformer("mask2former", "Mask2Former"),
    _maskformer("maskformer", "MaskFormer"),
    _qwen("minimax_m3_vl", "MiniMaxM3VL", _QWEN, _short(56**2, 672**2), pil=False),
    _family("mllama", "Mllama", (m.crops_mllama, s.scale, s.Processor.as_floats), _box(224), BILINEAR, HALF,
            rgb=True, max_image_tiles=4),
    _family("mobilenet_v1", "MobileNetV1", _PLAIN, _short(256), BILINEAR, HALF, crop=224),
    _family("mobilenet_v2", "MobileNetV2", _UNPADDED, _short(256), BILINEAR, HALF, crop=224),
    _family("mobilevit", "MobileViT", _MOBILEVIT, _short(224), BICUBIC, None, crop=256,
            do_flip_channel_order=True, also="mobilevitv2"),
    _family("owlvit", "OwlViT", _PLAIN, _box(768), BICUBIC, CLIP, crop_size=768, rgb=True,
            old_names={"rescale": "do_rescale"}),
    _qwen("paddleocr_vl", "PaddleOCRVL", _PADDLEOCR, _short(384**2, 1536**2), temporal_patch_size=1),
    _family("pi0", "PI0", _PLAIN, {"max_height": 224, "max_width": 224}, BICUBIC, HALF, rgb=True, pil=False,
            do_pad=True, pad_size=224, default_to_square=False, also="pi05"),
    _family("pixtral", "Pixtral", _PIXTRAL, {"longest_edge": 1024}, BICUBIC, CLIP, rgb=True, do_pad=True,
            patch_size=16, also="lighton_ocr mistral3 mistral_large4", refuses="do_center_crop"),
    _family("poolformer", "PoolFormer", (s.resize_poolformer, *_PLAIN[1:]), _short(224), BICUBIC, IMAGENET,
            crop=224, crop_pct=0.9),
    _family("pp_chart2table", "PPChart2Table", _PLAIN, _box(1024), BICUBIC, CLIP),
    _family("pp_doclayout_v2", "PPDocLayoutV2", _PADDLE, _box(800), BICUBIC, _UNIT, pil=False),
    _family("pp_doclayout_v3", "PPDocLayoutV3", _PADDLE, _box(800), BICUBIC, _UNIT, pil=False),
    _dpt("prompt_depth_anything", "PromptDepthAnything", (s.resize_dpt, s.scale, s.pad_to_multiple),
         scaling=HALF),
    _family("pvt", "Pvt", _PLAIN, _box(224), BICUBIC, IMAGENET, also="pvt_v2"),
    _qwen("qwen2_vl", "Qwen2VL", _QWEN, _short(56**2, 1280 * 28**2), also=_QWEN_MODELS),
    _detr("rf_detr", "RfDetr", _RF_DETR, pil=False),
    _family("rt_detr", "RTDetr", _DETR, _box(640), BILINEAR, IMAGENET, do_normalize=False,
            default_to_square=False, also="deimv2"),
    _family("sam", "Sam", _SAM, {"longest_edge": 1024}, BILINEAR, IMAGENET, rgb=True, do_pad=True,
            pad_size=1024, also="sam_hq"),
    _family("sam2", "Sam2", _SAM2, _box(1024), BILINEAR, IMAGENET, rgb=True, pil=False,
            also="edgetam sam2_video"),
    _family("sam3", "Sam3", _SAM2, _box(1008), BILINEAR, HALF, rgb=True, pil=False,
            also="sam3_lite_text sam3_tracker sam3_tracker_video sam3_video"),
    _family("sapiens2", "Sapiens2", (s.resize_sapiens, s.crop, s.scale), _box(1024, 768), BILINEAR, IMAGENET,
            crop_size=224, pil=False),
    _family("segformer", "Segformer", _UNCROPPED, _box(512), BILINEAR, IMAGENET, also="upernet"),
    _family("seggpt", "SegGpt", _UNCROPPED, _box(448), BICUBIC, IMAGENET, rgb=True),
    _family("siglip", "Siglip", _PLAIN, _box(224), BICUBIC, HALF, rgb=True, default_to_square=False,
            also="colpali gemma3n paligemma"),
    _family("siglip2", "Siglip2", (s.resize_siglip2, s.scale, s.patches_siglip2), None, BILINEAR, HALF,
            patch_size=16, max_num_patches=256),
    _idefics3("smolvlm", "SmolVLM"),
    _family("superpoint", "SuperPoint", (s.resize, s.rescale), _box(480, 640), BILINEAR, None,
            default_to_square=False, refuses="do_grayscale"),
    _family("textnet", "TextNet", (s.resize_textnet, s.crop, s.scale), _short(640), BILINEAR, IMAGENET,
            rgb=True, crop_size=224, size_divisor=32),
    _family("tipsv2", "Tipsv2", _PLAIN, _box(448), BILINEAR, None, rgb=True, pil=False),
    _family("tipsv2_dpt", "Tipsv2Dpt", _PLAIN, _box(448), BILINEAR, None, rgb=True, pil=False),
    _qwen("video_llama_3", "VideoLlama3", (*_QWEN, s.add_keys("image_merge_sizes")),
          _short(56**2, 1280 * 28**2), scaling=HALF, temporal_patch_size=1, merge_size=1),
    _family("vilt", "Vilt", (s.resize_vilt, s.scale, _pad_batch), _short(384), BICUBIC, HALF, do_pad=True,
            size_divisor=32),
    _family("vit", "ViT", _PLAIN, _box(224), BILINEAR, HALF, also=_VIT_MODELS),
    _detr("yolos", "Yolos", _YOLOS),
)
# fmt: on
