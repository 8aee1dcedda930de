"""Model recipes against recorded answers of transformers, timm and Ultralytics; and what is refused."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape import PreshapeError, PreshapeWarning, Recipe
from preshape.recipes.models.auto_processors import AUTO_PROCESSORS
from preshape.recipes.models.families import FAMILIES
from tests.oracle.model_cases import assert_summaries, image, picture, write_model
from tests.oracle.speech import clips_of, speech

RECORDS = [
    json.loads(line) for line in (Path(__file__).parents[1] / "golden/models.jsonl").read_text().splitlines()
]
VIT = {"image_processor_type": "ViTImageProcessor", "size": 8}
PIXTRAL = {"image_processor_type": "PixtralImageProcessor", "patch_size": 14, "size": {"longest_edge": 1540}}
QWEN = {"image_processor_type": "Qwen2VLImageProcessor", "min_pixels": 3136, "max_pixels": 12845056}
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128, "sampling_rate": 16000}


@pytest.fixture
def from_config(tmp_path):
    def make(config, backend=None, settings=None, **others):
        files = {"config" if "pretrained_cfg" in config else "preprocessor_config": config, **others}
        for name, content in files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return Recipe.from_model(tmp_path, backend=backend, **settings or {})

    return make


CHANGING = [auto.name for auto in AUTO_PROCESSORS if auto.model_types and not auto.refusal]


@pytest.mark.filterwarnings("ignore:.*transparency")
@pytest.mark.parametrize(
    "name", [*(family.name for family in FAMILIES), *CHANGING, "timm", "open_clip", "yolo"]
)
def test_the_frameworks_own_tensors(name, tmp_path, request):
    device = request.config.getoption("--device") or "numpy"
    cases = [each for each in RECORDS if each["name"] == name and "keys" in each]
    assert len(cases) >= (1 if name in CHANGING else 3)
    for case in cases:
        is_audio = "clips" in case
        recipe = Recipe.from_model(
            case.get("preset") or write_model(tmp_path, **case["files"]),
            backend=case.get("backend"),
            modality="audio" if is_audio else None,
            **case.get("settings", {}),
        )
        sources = (
            clips_of(case) if is_audio else [image(*size, case.get("mode", "RGB")) for size in case["sizes"]]
        )
        batch = recipe.batch(sources, device=device, jobs=1)
        assert_summaries({key: np.asarray(array) for key, array in batch.items()}, case["keys"], case)
        recipe.save(tmp_path / "saved")
        assert Recipe.from_model(tmp_path / "saved") == recipe


@pytest.mark.parametrize(
    "record", [each for each in RECORDS if "defaults" in each], ids=lambda each: each["name"]
)
def test_a_config_may_leave_out_the_class_defaults(record, from_config):
    full = record["defaults"]
    bare = {key: full[key] for key in ("image_processor_type", "apply_ocr") if key in full}
    assert from_config(bare) == from_config(full)


DPT_CROP = {"size": 47, "do_center_crop": True, "crop_size": [40, 42]}


@pytest.mark.parametrize(
    ("stem", "settings", "backend", "size"),
    [
        ("DPT", DPT_CROP, "torchvision", (40, 42)),
        ("DPT", DPT_CROP, "pil", (47, 47)),
        ("TextNet", {"size": {"shortest_edge": 30, "longest_edge": 138}}, "torchvision", (32, 160)),
    ],
)
def test_a_setting_that_the_class_ignores_is_ignored(stem, settings, backend, size, from_config):
    recipe = from_config({"image_processor_type": f"{stem}ImageProcessor", **settings}, backend)
    assert recipe.transform((22, 117)).output_size == size


def test_mistral_3_rounds_to_its_processors_merged_patches(from_config):
    processor = {"processor_class": "PixtralProcessor", "patch_size": 14, "spatial_merge_size": 2}
    assert from_config(PIXTRAL, processor_config=processor).transform((480, 640)).output_size == (504, 644)
    alone = from_config(PIXTRAL, settings={"processor_class": None})
    assert alone.transform((480, 640)).output_size == (490, 644)


def test_gemma_3_lays_a_transparent_image_on_white(from_config):
    config = {"image_processor_type": "Gemma3ImageProcessor", "size": 2, "do_convert_rgb": None}
    recipe = from_config(config, tokenizer_config={"processor_class": "Gemma3Processor"})
    assert (recipe(Image.new("RGBA", (2, 2)), device="numpy") == 1).all()


def test_the_model_type_stands_for_its_processor(from_config, tmp_path):
    config = {"image_processor_type": "GotOcr2ImageProcessor", "crop_to_patches": False}
    named = from_config(config | {"processor_class": "InternVLProcessor"})
    assert from_config(config) != named
    write_model(tmp_path, preprocessor_config=config, config={"model_type": "internvl"})
    assert Recipe.from_model(tmp_path) == Recipe.from_model(tmp_path / "preprocessor_config.json") == named


def test_one_config_for_sound_and_pictures(from_config):
    both = QWEN | WHISPER | {"processor_class": "Qwen2_5OmniProcessor", "chunk_length": 2, "n_samples": 32000}
    assert from_config(both) == from_config(both, settings={"modality": "picture"}) == from_config(QWEN)
    batch = from_config(both, settings={"modality": "audio"}).batch([speech(8000)], device="numpy")
    assert (batch["input_features"].shape, batch["feature_attention_mask"].sum()) == ((1, 128, 200), 50)
    with pytest.raises(PreshapeError, match="modality"):
        from_config(QWEN, settings={"modality": "audio"})


def test_a_model_that_takes_chunks_gives_one_for_a_call(from_config):
    config = WHISPER | {"processor_class": "GlmAsrProcessor", "chunk_length": 1}
    recipe = from_config(config, processor_config={"max_audio_len": 2})
    assert recipe(speech(900), device="numpy").shape == (128, 100)
    with pytest.raises(PreshapeError, match="longer than the 1 s"):
        recipe(speech(17000), device="numpy")
    with pytest.raises(PreshapeError, match="longer than the 2 s"):
        recipe.batch([speech(50000)], device="numpy")
    cut = from_config(config, settings={"truncate": True}).batch([speech(50000)], device="numpy")
    assert cut["input_features_mask"].sum(axis=1).tolist() == [100, 100]


@pytest.mark.parametrize(
    ("old", "plain"),
    [
        ({"feature_extractor_type": "MobileViTFeatureExtractor", "do_flip_channels": True}, {}),
        ({"image_processor_type": "LlavaNextImageProcessor", "aspect_ratio_setting": "anyres"}, {}),
        ({"image_processor_type": "SmolVLMImageProcessor", "video_sampling": {"fps": 1}}, {}),
        (VIT | {"size": {"height": 256.0, "width": 256.0}, "resample": 3.0}, {"size": 256, "resample": 3}),
        (QWEN | {"size": {"min_pixels": 1, "max_pixels": 2}}, QWEN),
    ],
)
def test_a_config_as_it_is_published(old, plain, from_config):
    assert from_config(old) == from_config(dict([next(iter(old.items()))]) | plain)


def test_settings_override_a_config(from_config):
    assert from_config(QWEN, settings={"max_pixels": np.int64(9000)}) == from_config(
        QWEN | {"max_pixels": 9000}
    )
    settings = {"size": (4, 6), "resample": Image.Resampling.BICUBIC}
    assert from_config(VIT, settings=settings) == from_config(VIT | {"size": [4, 6], "resample": 3})
    assert Recipe.from_model("imagenet", input_size=(3, 20, 30)).transform((50, 50)).output_size == (20, 30)


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ("clip", {"max_pixels": 9000}, "no setting 'max_pixels' for CLIPImageProcessor; its settings are"),
        ("clip", {"size": "big"}, 'the call has "size"'),
        ("yolo", {"size": 320}, "no setting 'size'"),
        ("whisper", {"feature_size": 128}, "no setting 'feature_size'"),
        ("whisper", {"sampling_rate": 8000}, "takes 16000"),
        ("whisper", {"padding": "longest"}, "truncation"),
        ("clip", {"modality": "video"}, "picture, audio"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(model, settings, words):
    with pytest.raises(PreshapeError, match=words):
        Recipe.from_model(model, **settings)


@pytest.mark.parametrize("key", ["AutoProcessor", "AutoImageProcessor"])
def test_a_models_own_processor_is_refused_wherever_it_is_named(key, tmp_path):
    Recipe.from_model(
        write_model(tmp_path, preprocessor_config=VIT, config={"auto_map": {"AutoModel": "a.B"}})
    )
    with pytest.raises(PreshapeError, match="never runs"):
        Recipe.from_model(write_model(tmp_path, preprocessor_config=VIT, config={"auto_map": {key: "a.B"}}))


def test_open_clips_config_whole_or_in_part(tmp_path):
    part = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
    whole = {"model_cfg": {"vision_cfg": {"image_size": 32}}, "preprocess_cfg": part}
    write_model(tmp_path, open_clip_config=whole, part=part, sized=part | {"size": [32, 32]})
    expected = Recipe.from_model(tmp_path)
    assert (
        Recipe.from_model(tmp_path / "sized.json")
        == Recipe.from_model(tmp_path / "part.json", size=32)
        == expected
    )
    with pytest.raises(PreshapeError, match="what size"):
        Recipe.from_model(tmp_path / "part.json")


def test_an_exported_model_is_named_as_one(tmp_path):
    (tmp_path / "best.onnx").write_bytes(b"\x08\x09\x12\x07pytorch\xff")
    with pytest.raises(PreshapeError, match=r"is an ONNX model.*yolo:640"):
        Recipe.from_model(tmp_path / "best.onnx")


def test_every_way_to_name_the_class(from_config, tmp_path):
    expected = from_config({"image_processor_type": "ConvNextImageProcessor", "size": 224})
    assert expected.transform((100, 200)).scale == (2.56, 2.56)  # here a number is the short side
    assert from_config({"image_processor_type": "ConvNextImageProcessorFast", "size": 224}) == expected
    assert from_config({"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224}) == expected
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    assert from_config({"size": 224}) == expected
    for name in ("config.json", "preprocessor_config.json"):
        assert Recipe.from_model(str(tmp_path / name)) == expected
    nested = {"image_processor": {"image_processor_type": "ConvNextImageProcessor", "size": 224}}
    assert from_config(VIT, processor_config=nested) == expected
    assert Recipe.from_model(tmp_path / "processor_config.json") == expected


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"image_processor_type": "FuyuImageProcessor"}, "FuyuImageProcessor"),
        ({"image_processor_type": ["x"]}, "class"),
        ({"size": 8}, "image_processor_type"),
        (VIT | {"auto_map": {"AutoImageProcessor": "own.Processor"}}, "never runs"),
        (VIT | {"processor_class": "NewProcessor"}, "NewProcessor, which preshape does not know"),
        (VIT | {"processor_class": "ShieldGemma2Processor"}, "policies"),
        (PIXTRAL | {"processor_class": "PixtralProcessor"}, "processor_config.json that is missing"),
        (VIT | {"do_sharpen": True}, "do_sharpen"),
        (VIT | {"resample": 5}, "resample"),
        (VIT | {"resample": None}, "resample"),
        (VIT | {"size": {"longest_edge": 8}}, '"size"'),
        (VIT | {"size": -8}, '"size"'),
        (VIT | {"size": 8.5}, '"size"'),
        (VIT | {"do_resize": "no"}, "do_resize"),
        (VIT | {"image_mean": [0.5, 0.5]}, "image_mean"),
        (VIT | {"image_std": [1, 0, 1]}, "std"),
        (VIT | {"rescale_factor": 0}, "rescale_factor"),
        ({"image_processor_type": "DonutImageProcessor", "do_align_long_axis": True}, "do_align_long_axis"),
        ({"image_processor_type": "Gemma3ImageProcessor", "do_pan_and_scan": True}, "pan_and_scan_max"),
        ({"image_processor_type": "LayoutLMv3ImageProcessor"}, "apply_ocr"),
        ({"pretrained_cfg": {"crop_mode": "rrc"}}, "crop_mode"),
        ({"pretrained_cfg": {"interpolation": "hamming"}}, "interpolation"),
        ({"pretrained_cfg": {"input_size": [5, 8, 8]}}, "input_size"),
    ],
)
def test_what_would_not_be_exact_is_refused_by_name(config, words, from_config):
    with pytest.raises(ValueError, match=words) as caught:
        from_config(config)
    assert isinstance(caught.value, PreshapeError)


@pytest.mark.parametrize(
    ("model", "backend", "words"),
    [
        ("resnet", None, "presets: imagenet"),
        ("folder/missing.json", None, "no file"),
        ("yolo:big", None, "whole number"),
        ("yolo:0", None, "whole number"),
        ("yolo-rect:64x", None, "WxH"),
        ("yolo", "pil", "backend"),
        ("clip", "fast", "backend"),
        (None, None, "a name or a path"),
    ],
)
def test_a_bad_model(model, backend, words):
    with pytest.raises(PreshapeError, match=words):
        Recipe.from_model(model, backend=backend)


def test_a_preset_beside_a_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = Recipe.from_model("clip")
    Path("clip").mkdir()
    assert Recipe.from_model("clip") == expected
    Path("clip/preprocessor_config.json").write_text(json.dumps(VIT))
    with pytest.raises(PreshapeError, match="both a preset and a model"):
        Recipe.from_model("clip")
    assert Recipe.from_model("./clip").transform((9, 9)).output_size == (8, 8)


def test_a_class_with_one_back_end_says_so(from_config):
    config = {"image_processor_type": "Sam2ImageProcessor"}
    with pytest.warns(PreshapeWarning, match="no pil back end"):
        assert from_config(config, "pil") == from_config(config)


def test_a_hub_id_is_served_from_the_cache_when_offline(tmp_path, monkeypatch, from_config):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository, commit = tmp_path / "hub/models--some--model", "a" * 40
    for name, text in {
        "refs/main": commit,
        f"snapshots/{commit}/preprocessor_config.json": json.dumps(VIT),
    }.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(text)
    assert Recipe.from_model("some/model") == from_config(VIT)
    with pytest.raises(PreshapeError, match="offline"):
        Recipe.from_model("some/other")


def test_a_hub_id_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(PreshapeError, match="install the extra hub"):
        Recipe.from_model("some/model")


@pytest.mark.parametrize(
    ("config", "turns_file", "turns_image"),
    [
        (VIT, True, False),
        ({"pretrained_cfg": {"input_size": [3, 8, 8]}}, False, False),
        ("yolo:8", True, True),
    ],
)
def test_each_framework_turns_what_it_turns(config, turns_file, turns_image, from_config, tmp_path):
    recipe = Recipe.from_model(config) if isinstance(config, str) else from_config(config)
    pixels, exif, path = picture(9, 14), Image.Exif(), tmp_path / "sideways.png"
    exif[274] = 6
    Image.fromarray(pixels).save(path, exif=exif)
    results = [recipe(each, device="numpy") for each in (pixels, np.rot90(pixels, -1))]
    assert not np.array_equal(*results)
    with Image.open(path) as opened:
        for source, turns in ((path, turns_file), (path.read_bytes(), turns_file), (opened, turns_image)):
            assert np.array_equal(recipe(source, device="numpy"), results[turns])


def test_transformers_blends_an_image_but_drops_the_alpha_of_a_file(from_config, tmp_path):
    recipe = from_config(
        {"image_processor_type": "BlipImageProcessor", "size": 2, "do_normalize": False, "do_rescale": False}
    )
    clear = Image.new("RGBA", (2, 2), (10, 20, 30, 0))
    clear.save(tmp_path / "clear.png")
    for source in (clear, np.asarray(clear)):
        assert recipe(source, device="numpy")[:, 0, 0].tolist() == [255, 255, 255]
    with pytest.warns(PreshapeWarning, match="transparency"):
        assert recipe(tmp_path / "clear.png", device="numpy")[:, 0, 0].tolist() == [10, 20, 30]


def test_the_pil_back_end_blends_the_transparent_colour_of_a_file(from_config, tmp_path):
    config = {
        "image_processor_type": "BlipImageProcessor",
        "do_resize": False,
        "do_normalize": False,
        "do_rescale": False,
    }
    Image.fromarray(np.uint8([[7, 8]])).save(tmp_path / "keyed.png", transparency=7)
    assert from_config(config, "pil")(tmp_path / "keyed.png", device="numpy")[0].tolist() == [[255, 8]]


def test_deep_pictures(from_config):
    recipe = from_config(VIT | {"do_normalize": False, "do_rescale": False})
    images = (Image.new("I;16", (8, 8), 300), Image.new("F", (8, 8)))
    for source in (*images, np.zeros((8, 8, 3), np.float32), np.zeros((3, 8, 8), np.uint8)):
        with pytest.raises(ValueError, match=r"8 bits|uint8|CHW"):
            recipe(source, device="numpy")
