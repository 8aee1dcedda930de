"""What `AutoProcessor` does beyond a model's image processor or extractor: a line for each class.

A processor can override its part's config, and rename, regroup or drop its arrays. One that is not listed
here has not been read, and is refused.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from preshape.errors import ArgumentError
from preshape.recipes.models.configs import FILES, MODEL, PREPROCESSOR, PROCESSOR, TOKENIZER, Configs

_CODE = ("AutoProcessor", "AutoImageProcessor", "AutoFeatureExtractor")


class AutoProcessor(NamedTuple):
    name: str
    """Of its class."""
    model_types: str = ""
    """The models that get it where no config names one. Needed only where it changes something."""
    picture: Mapping[str, Any] = {}
    audio: Mapping[str, Any] = {}
    """The keywords with which it calls its parts."""
    drops: str = ""
    """The keys that it keeps from the model."""
    adds: str = ""
    collate: Mapping[str, Any] = {}
    collate_audio: Mapping[str, Any] = {}
    """Settings of the recipe's `Collate` or `CollateAudio`."""
    chunks: str | None = None
    """How it splits a long recording; see `FitLength`."""
    own: Mapping[str, Any] = {}
    """Its own settings that matter here, with their defaults."""
    from_tokenizer: str | None = None
    """A keyword that it takes from its tokenizer's config, where published ones have it."""
    refusal: str | None = None


def _line(stem: str, model_types: str, **changes: Any) -> AutoProcessor:
    return AutoProcessor(f"{stem}Processor", model_types, **changes)


_TILED = {"crop_to_patches": True}
_PAN_AND_SCAN = {
    "do_pan_and_scan": False,
    "pan_and_scan_min_crop_size": 256,
    "pan_and_scan_max_num_crops": 4,
    "pan_and_scan_min_ratio_to_activate": 1.2,
}
_MASKED = {"sampling_rate": 16000, "return_attention_mask": True}
_ANY_LENGTH = {"padding": True, "truncation": False}
_QWEN = {"mask": "feature_attention_mask"}
_WINDOWED = {"audio": _MASKED, "collate_audio": {"mask": "input_features_mask"}, "chunks": "apart"}
_CAMERAS = {"adds": "pixel_attention_mask", "collate": {"nesting": 1}}

# fmt: off
_CHANGING = (
    _line("Apertus1p5", "apertus1p5", audio={"sampling_rate": 24000}),
    _line("AudioFlamingo3", "audioflamingo3", **_WINDOWED, own={"max_audio_len": 600}),
    _line("AyaVision", "aya_vision", picture=_TILED, drops="num_patches"),
    _line("BridgeTower", "bridgetower", picture={"do_normalize": True, "do_center_crop": True}),
    _line("Cohere2Vision", "cohere2_vision", drops="num_patches"),
    _line("ColModernVBert", "colmodernvbert", drops="rows cols"),
    _line("ColPali", "colpali", picture={"do_convert_rgb": True}),
    _line("ColQwen2", "colqwen2", collate={"nesting": 1}),
    _line("Csm", "csm", audio={"sampling_rate": 24000},
          collate_audio={"mask": None, "lengths": "input_values_cutoffs"}),
    _line("EmbeddingGemma2", "embedding_gemma2", drops="num_soft_tokens_per_image"),
    _line("Gemma3", "gemma3 t5gemma2 t5gemma2_encoder", picture={"do_convert_rgb": True, **_PAN_AND_SCAN},
          drops="num_crops"),
    _line("Gemma4", "gemma4 diffusion_gemma", drops="num_soft_tokens_per_image"),
    _line("GlmAsr", "glmasr", **_WINDOWED, own={"max_audio_len": 655}),
    _line("GotOcr2", "got_ocr2", picture={"crop_to_patches": False, "min_patches": 1, "max_patches": 12},
          drops="num_patches"),
    _line("Granite4Vision", "granite4_vision", picture={"do_pad": True}),
    _line("HiggsAudioV2", "higgs_audio_v2", refusal="gives the model a codec's tokens"),
    _line("Idefics3", "idefics3 modernvbert ultravbert", drops="rows cols"),
    _line("InternVL", "internvl", picture=_TILED, drops="num_patches"),
    _line("LayoutLMv2", "layoutlmv2", collate={"name": "image"}),
    _line("LayoutXLM", "layoutxlm", collate={"name": "image"}),
    _line("Lfm2Vl", "lfm2_vl", drops="image_rows image_cols image_sizes"),
    _line("LightOnOcr", "lighton_ocr", picture={"do_pad": True}),
    _line("LlavaNext", "llava_next", picture={"do_pad": True}),
    _line("Mllama", "mllama", drops="num_tiles"),
    _line("MoonshineStreaming", "moonshine_streaming", audio={"pad_to_multiple_of": 80}),
    _line("MusicFlamingo", "musicflamingo", **_WINDOWED, own={"max_audio_len": 1200}),
    _line("PI0", "pi0", **_CAMERAS),
    _line("PI05", "pi05", **_CAMERAS),
    _line("Pixtral", "pixtral mistral3 mistral_large4", own={"patch_size": 16, "spatial_merge_size": 1}),
    _line("QianfanOCR", "qianfan_ocr", picture=_TILED, drops="num_patches"),
    _line("Qwen2_5Omni", "qwen2_5_omni", audio=_MASKED, collate_audio=_QWEN),
    _line("Qwen2Audio", "qwen2_audio", audio={"return_attention_mask": True}, collate_audio=_QWEN),
    _line("Qwen3OmniMoe", "qwen3_omni_moe", audio=_MASKED | _ANY_LENGTH, collate_audio=_QWEN),
    _line("ShieldGemma2", "shieldgemma2", refusal="repeats each picture for each of its policies"),
    _line("Siglip2", "siglip2", picture={"max_num_patches": 256, "patch_size": 16}),
    _line("SmolVLM", "smolvlm", drops="rows cols"),
    _line("Voxtral", "voxtral", audio={"sampling_rate": 16000, "return_attention_mask": False},
          chunks="joined"),
    _line("Wav2Vec2", "wav2vec2 wav2vec2-conformer hubert moonshine sew sew-d unispeech unispeech-sat wavlm",
          from_tokenizer="return_attention_mask"),
)
# fmt: on
_PLAIN = (
    "Align AltCLIP Blip Blip2 Chameleon ChineseCLIP CLIP CLIPSeg CohereCompass DeepseekVL Donut Dots3Note "
    "Ernie4_5_VLMoe Exaone4_5_ Flava Florence2 Gemma3n Git Glm4v GroundingDino HunYuanVL HYV4VL "
    "HyperCLOVAXVisionV2 InstructBlip Janus Kosmos2 LayoutLMv3 Lfm3Vl Llava LlavaNextVideo LlavaOnevision "
    "Mgpstr MiniMaxM3VL MuseSpark Musicgen OmDetTurbo OmniASR OmniASRCTC OwlViT PaddleOCRVL PaliGemma "
    "PPChart2Table Qwen2_5_VL Qwen2VL Qwen3VL Sam Sam2 Sam2Video Sam3 Sam3Tracker Sam3TrackerVideo "
    "Sam3Video SamHQ SeamlessM4T Siglip Speech2Text SpeechT5 Tipsv2 TrOCR Udop VideoLlama3 Vilt "
    "VisionTextDualEncoder Wav2Vec2Bert Whisper XCLIP"
)
AUTO_PROCESSORS = (
    *_CHANGING,
    *(_line(stem, "") for stem in _PLAIN.split()),
    AutoProcessor("Wav2Vec2ProcessorWithLM"),
)
NO_PROCESSOR = AutoProcessor("")
_BY_NAME = {each.name: each for each in AUTO_PROCESSORS}
_BY_MODEL_TYPE = {kind: each for each in _CHANGING for kind in each.model_types.split()}


def find_processor(configs: Configs, part: dict[str, Any], settings: dict[str, Any]) -> AutoProcessor:
    """The processor around `part`, with its own settings filled in. "processor_class" leaves `settings`."""
    for config in _declaring(configs, part, (MODEL,)):
        _refuse_own_code(config)
    name = settings.pop("processor_class") if "processor_class" in settings else _class_name(configs, part)
    found = _BY_NAME.get(str(name)) if name else NO_PROCESSOR
    if found is None or found.refusal:
        reason = found.refusal if found else "preshape does not know"
        raise ArgumentError(
            f"has the processor {name}, which {reason}; "
            "set processor_class to null, or None, for what its image processor or extractor alone makes"
        )
    if (key := found.from_tokenizer) and configs.name in (None, *FILES):
        wanted = configs.read(TOKENIZER).get(key)
        return (
            found if wanted in (None, part.get(key)) else found._replace(audio={**found.audio, key: wanted})
        )
    return found._replace(own=_own_settings(found, configs, part)) if found.own else found


def _class_name(configs: Configs, part: dict[str, Any]) -> Any:
    for config in _declaring(configs, part, (PREPROCESSOR, TOKENIZER, MODEL)):
        _refuse_own_code(config)
        if name := config.get("processor_class"):
            return name
    kind = configs.read(MODEL).get("model_type") if configs.name in (None, *FILES) else None
    return _BY_MODEL_TYPE.get(str(kind), NO_PROCESSOR).name


def _own_settings(processor: AutoProcessor, configs: Configs, part: dict[str, Any]) -> dict[str, Any]:
    holds_part = configs.named is not part and configs.name != MODEL
    given = (holds_part and configs.named) or configs.read(PROCESSOR)
    # Pixtral's default would override the patch size of a config that was copied without its processor's.
    side = None if "patch_size" in given else processor.own.get("patch_size")
    if side and part.get("patch_size", side) not in (side, {"height": side, "width": side}):
        raise ArgumentError(f"has a {processor.name}, whose patch size is in a {PROCESSOR} that is missing")
    return {key: given.get(key, default) for key, default in processor.own.items()}


def _declaring(configs: Configs, part: dict[str, Any], files: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """The configs that can name a processor, in transformers' order. A file of another name stands alone."""
    is_alone = configs.name not in (None, *FILES)
    yield (configs.named or {}) if is_alone else configs.read(PROCESSOR)
    yield part
    yield from () if is_alone else map(configs.read, files)


def _refuse_own_code(config: Mapping[str, Any]) -> None:
    code = config.get("auto_map")
    if isinstance(code, dict) and (key := next((key for key in _CODE if key in code), None)):
        raise ArgumentError(
            f'is processed by code of its own ("{key}": {code[key]!r}), which preshape never runs'
        )
