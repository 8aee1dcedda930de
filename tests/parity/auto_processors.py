"""transformers' `AutoProcessor` on a model's folder, with a tokenizer that has just its special tokens."""

import json
import re
from unittest import mock

import numpy as np
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

from preshape.recipes.models.auto_processors import AUTO_PROCESSORS
from preshape.recipes.models.extractors import EXTRACTORS
from preshape.recipes.models.families import FAMILIES
from tests.oracle.model_cases import image, write_model
from tests.oracle.speech import clips_of
from tests.parity import processors

_OWN = {"patch_size": (4, 7), "spatial_merge_size": (1, 2, 3)}
_TOKENS = (
    "image video audio boi eoi boa eoa vision_start vision_end vision_bos vision_eos audio_bos audio_eos "
    "start_image end_image context_image image_start image_end img_line_break fake_image global_image "
    "image_thumbnail image_wrapper_start image_wrapper_end video_start video_end end_of_utterance "
    "image_break image_wrapper image_eol eol"
)
_NESTED = ("ColModernVBert", "EmbeddingGemma2", "Gemma", "Idefics3", "Lfm2Vl", "Mllama", "PI0", "SmolVLM")
_WITH_BOXES = ("LayoutLMv2Processor", "LayoutLMv3Processor", "LayoutXLMProcessor", "UdopProcessor")
_OF_THE_TEXT = re.compile(
    r"(\w+_)?(input_ids|token_type_ids)|(qformer|tasks|classes|cross)_attention_mask|labels|bbox|"
    r"classes_structure|image_embeds_position_mask|words|boxes"
)


def model_types_of(name):
    return [kind for kind, each in PROCESSOR_MAPPING_NAMES.items() if each == name]


def tokenizer(**config):
    special = {f"{name}_token": f"<{name}>" for name in _TOKENS.split()}
    core = Tokenizer(models.WordLevel({"<unk>": 0, "<pad>": 1, "<s>": 2, "</s>": 3}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    plain = {"unk_token": "<unk>", "pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **plain, sep_token="</s>", extra_special_tokens=special, **config
    )


def live_processor(folder, name, backend=None):
    """The parts that no picture or sound goes through are stand-ins."""
    kind, others, file = getattr(transformers, name), {}, folder / "tokenizer_config.json"
    text = tokenizer(**json.loads(file.read_text()) if file.exists() else {})
    if name == "Wav2Vec2ProcessorWithLM":  # it would load a language model, which only decodes
        processor = object.__new__(kind)
        processor.feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        processor.tokenizer = text
        return processor
    for part in kind.get_attributes():
        if "tokenizer" in part:
            others[part] = transformers.LayoutLMv2Tokenizer() if name in _WITH_BOXES else text
        elif part == "video_processor":
            others[part] = transformers.Qwen2VLVideoProcessor()
    if backend:
        others["image_processor"] = transformers.AutoImageProcessor.from_pretrained(folder, backend=backend)
    with mock.patch("transformers.AutoTokenizer.from_pretrained"):  # MGP-STR would fetch two more
        processor = transformers.AutoProcessor.from_pretrained(folder, **others)
    assert type(processor) is kind
    # These only build and check the prompt.
    processor.validate_inputs = processor._check_special_mm_tokens = lambda *_, **__: None
    processor.replace_image_token = processor.replace_audio_token = lambda *_, **__: "a"
    return processor


def live_pictures(processor, sources, **settings):
    name = type(processor).__name__
    text = [str(getattr(processor, "image_token", None) or "a")] * len(sources)
    inputs = {"images": sources, "text": text}
    if name.startswith(_NESTED):
        inputs["images"] = [[source] for source in sources]
    elif name in _WITH_BOXES:
        inputs |= {"text": [["a"]] * len(sources), "boxes": [[[0, 0, 1, 1]]] * len(sources)}
    elif name.startswith(("Sam", "ColPali", "ColQwen2", "Florence2", "InstructBlip")):
        del inputs["text"]
    if name == "ColQwen2Processor":
        processor.visual_prompt_prefix = processor.image_token
    if name == "QianfanOCRProcessor":
        inputs["text"] = [processor.image_placeholder_token] * len(sources)
    return _arrays_of(processor(**inputs, return_tensors="pt", **settings), has_text=True)


def live_audio(processor, clips, **settings):
    name, rate = type(processor).__name__, processor.feature_extractor.sampling_rate
    if name == "VoxtralProcessor":  # what it does with a chat's recordings, whose tokenizer is Mistral's own
        keywords = processor._merge_kwargs(**settings)["audio_kwargs"]
        features = processor._retrieve_input_features(clips, keywords.pop("max_source_positions"), **keywords)
        return {"input_features": features.numpy()}
    token = getattr(processor, "audio_token", None)
    text = {"text": [str(token)] * len(clips)} if token else {}
    batch = processor(audio=clips, **text, sampling_rate=rate, return_tensors="pt", **settings)
    return _arrays_of(batch, has_text=bool(token))


def _arrays_of(batch, has_text):
    return {
        key: np.asarray(value)
        for key, value in batch.items()
        if not (_OF_THE_TEXT.fullmatch(key) or (has_text and key == "attention_mask"))
    }


# The processors whose model types do not say which image processor or extractor they hold.
_PARTS = {
    "ColModernVBertProcessor": "idefics3",
    "DonutProcessor": "donut",
    "Kosmos2Processor": "clip",
    "VisionTextDualEncoderProcessor": "vit",
    "XCLIPProcessor": "clip",
    "MoonshineStreamingProcessor": "wav2vec2",
    "MusicFlamingoProcessor": "whisper",
    "Wav2Vec2ProcessorWithLM": "wav2vec2",
}


def _pairs(parts, types_of):
    for auto in AUTO_PROCESSORS:
        kinds = {*model_types_of(auto.name), _PARTS.get(auto.name)}
        yield from ((auto, part) for part in parts if kinds & set(types_of(part)) and not auto.refusal)


PICTURE_CASES = list(_pairs(FAMILIES, lambda family: family.model_types))
AUDIO_CASES = list(_pairs(EXTRACTORS, lambda extractor: extractor.model_types.split()))


def _write_case(folder, auto, part, config, own):
    """With a default config for each part that the case does not use."""
    parts = {
        "image_processor": {"image_processor_type": "CLIPImageProcessor"},
        "feature_extractor": {"feature_extractor_type": "WhisperFeatureExtractor"},
    }
    attributes = getattr(transformers, auto.name).get_attributes()
    parts = {key: value for key, value in parts.items() if key in attributes} | {part: config}
    files = {"processor_config": {"processor_class": auto.name, **parts, **own}}
    write_model(folder, **files)
    return files


def picture_cases(auto, family, random, tries, folder):
    """Each case is written to `folder`, and comes with what the processor makes of it."""
    for _ in range(tries):
        config, settings = processors.random_case(family, random)
        config["image_seq_length"] = 2
        if auto.name.startswith(("LayoutLM", "LayoutXLM")):  # these give their keywords to the tokenizer
            settings = {}
        own = {key: int(random.choice(values)) for key, values in _OWN.items() if key in auto.own}
        case = {
            "files": _write_case(folder, auto, "image_processor", config, own),
            "settings": settings,
            "backend": str(random.choice(["torchvision", "pil"][: 1 + family.has_pil])),
            "sizes": random.integers(20, 120, (random.integers(1, 3), 2)).tolist(),
        }
        converts = (family.defaults | config | dict(auto.picture) | settings)["do_convert_rgb"]
        case["mode"] = "RGBA" if converts and random.random() < 0.5 else "RGB"
        try:
            processor = live_processor(folder, auto.name, case["backend"])
            expected = live_pictures(
                processor, [image(*size, case["mode"]) for size in case["sizes"]], **settings
            )
        except Exception as error:  # the processor itself cannot do this
            print(repr(error))
            continue
        yield case, expected


def audio_cases(auto, extractor, random, folder):
    """Where the model takes more than one chunk, a recording has them."""
    config = {"feature_extractor_type": f"{extractor.stem}FeatureExtractor"}
    settings = {} if extractor.stem == "Whisper" else {"padding": True}
    lengths = [int(random.integers(3000, 9000)), int(random.integers(9000, 20_000))]
    if auto.chunks == "joined":
        lengths.append(int(random.integers(500_000, 1_200_000)))
    elif auto.chunks:
        config["chunk_length"] = 1
        lengths.append(int(random.integers(33_000, 60_000)))
    files = _write_case(folder, auto, "feature_extractor", config, {})
    if auto.from_tokenizer:
        write_model(folder, **(files := files | {"tokenizer_config": {auto.from_tokenizer: True}}))
    case = {
        "files": files,
        "config": config,
        "settings": settings,
        "clips": [[length, int(random.integers(20_000))] for length in lengths],
    }
    yield case, live_audio(live_processor(folder, auto.name), clips_of(case), **settings)
