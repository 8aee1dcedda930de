"""A transformers audio feature extractor's config as steps. What would not give its arrays is refused."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from preshape.errors import ArgumentError
from preshape.recipes.audio.steps import CollateAudio, FitLength, Mel, ReadAudio, StackFrames, Standardize
from preshape.recipes.models.auto_processors import NO_PROCESSOR, AutoProcessor
from preshape.recipes.models.configs import MODEL, Configs
from preshape.recipes.models.settings import Choices, Settings
from preshape.recipes.step import Step

_SUFFIX = "FeatureExtractor"
_COMMON = {"sampling_rate": 16000, "padding_value": 0.0, "return_attention_mask": True, "feature_size": 1}
# These follow from other settings, or are about text.
_IRRELEVANT = re.compile(
    r"_.*|.*_type|processor_class|auto_map|transformers_version|mel_filters|window|n_samples|nb_max_frames|"
    r"feature_dim|do_lower_case"
)


class Extractor(NamedTuple):
    stem: str
    """Its class's name, without the suffix."""
    steps: Callable[[Settings], list[Step | None]]
    """Those after `ReadAudio`. None stands for one that the config turns off."""
    model_types: str
    """The models whose config may leave the class out."""
    defaults: Mapping[str, Any]
    only: Mapping[str, Any] = {}
    """The settings of which we implement only the default."""
    ignores: str = ""
    """The settings that do not affect a model's input."""
    calls: str = ""
    """The keywords of its call that we implement, beside `sampling_rate` and `padding=True`."""


def _collate(settings: Settings, mask: str | None, **options: Any) -> CollateAudio:
    return CollateAudio(mask=mask, fill=settings.number("padding_value"), **options)


def _optional_mask(settings: Settings, name: str = "attention_mask") -> str | None:
    return name if settings.is_on("return_attention_mask") else None


def _whisper(settings: Settings) -> list[Step | None]:
    samples = settings.count("max_length", settings.count("chunk_length") * settings.count("sampling_rate"))
    is_fixed = settings.values.get("padding", "max_length") == "max_length"
    if settings.values.get("truncation", True) is not is_fixed:
        raise settings.refuse(
            "truncation" if is_fixed else "padding",
            'and preshape implements only "truncation": false with "padding": "longest"',
        )
    step, n_fft, mels = map(settings.count, ("hop_length", "n_fft", "feature_size"))
    mask = _optional_mask(settings)
    return [
        FitLength(samples if is_fixed else None, fill=settings.number("padding_value"), longest=not is_fixed),
        Mel("whisper", frame_step=step, n_fft=n_fft, mels=mels),
        CollateAudio(mask=mask) if mask else None,
    ]


def _wav2vec2(settings: Settings) -> list[Step | None]:
    standardize = Standardize() if settings.is_on("do_normalize") else None
    collate = _collate(settings, _optional_mask(settings))
    rounded = (
        _to_multiple(settings, "pad_to_multiple_of") if settings.call.get("pad_to_multiple_of") else None
    )
    # Without a mask, transformers cannot tell a batch's padding from the sound.
    return [standardize, rounded, collate] if collate.mask else [rounded, collate, standardize]


def _omni_asr(settings: Settings) -> list[Step | None]:
    standardize = Standardize(epsilon=1e-5) if settings.is_on("do_normalize") else None
    return [standardize, _collate(settings, "padding_mask", channel_axis=True)]


def _codec(settings: Settings) -> list[Step | None]:
    return [_collate(settings, "padding_mask", channel_axis=True)]


def _dac(settings: Settings) -> list[Step | None]:
    return [_to_multiple(settings, "hop_length"), *_codec(settings)]


def _muse_spark(settings: Settings) -> list[Step | None]:
    mask = _optional_mask(settings, "input_values_mask")
    return [_to_multiple(settings, "samples_per_token"), _collate(settings, mask)]


def _to_multiple(settings: Settings, key: str) -> FitLength:
    return FitLength(multiple_of=settings.count(key), fill=settings.number("padding_value"))


def _ast(settings: Settings) -> list[Step | None]:
    return [
        Mel("kaldi", mels=settings.count("num_mel_bins"), window="hann", gain=1),
        FitLength(settings.count("max_length")),
        Standardize(settings.number("mean"), 2 * settings.positive("std"))
        if settings.is_on("do_normalize")
        else None,
        CollateAudio("input_values"),
    ]


def _speech_to_text(settings: Settings) -> list[Step | None]:
    return [
        Mel("kaldi", mels=settings.count("num_mel_bins")),
        Standardize(epsilon=0) if settings.is_on("do_ceptral_normalize") else None,
        _collate(settings, "attention_mask"),
    ]


def _seamless(settings: Settings) -> list[Step | None]:
    return [
        Mel("kaldi", mels=settings.count("num_mel_bins")),
        Standardize(unbiased=True),
        _to_multiple(settings, "stride"),
        StackFrames(settings.count("stride")),
        _collate(settings, _optional_mask(settings)),
    ]


_MONO = {"feature_size": 1}
EXTRACTORS = (
    Extractor(
        "Whisper",
        _whisper,
        "whisper audioflamingo3 glmasr qwen2_5_omni qwen2_audio qwen3_omni_moe voxtral",
        {
            "feature_size": 80,
            "hop_length": 160,
            "chunk_length": 30,
            "n_fft": 400,
            "return_attention_mask": False,
        },
        {"dither": 0},
        calls="return_attention_mask truncation max_length",
    ),
    Extractor(
        "Wav2Vec2",
        _wav2vec2,
        "wav2vec2 wav2vec2-bert wav2vec2-conformer data2vec-audio hubert moonshine sew sew-d unispeech "
        "unispeech-sat wavlm",
        {"do_normalize": True, "return_attention_mask": False},
        _MONO,
        calls="return_attention_mask pad_to_multiple_of",
    ),
    Extractor(
        "SpeechT5",
        _wav2vec2,
        "speecht5",
        {"do_normalize": False},
        _MONO,
        "num_mel_bins hop_length win_length win_function fmin fmax mel_floor "
        "frame_signal_scale reduction_factor",
    ),
    Extractor("OmniASR", _omni_asr, "omniasr omniasr_ctc", {"do_normalize": True}, _MONO),
    Extractor(
        "Encodec",
        _codec,
        "encodec csm mimi moshi musicgen pocket_tts_audio_tokenizer",
        {"sampling_rate": 24000},
        _MONO | {"chunk_length_s": None},
        "overlap",
    ),
    Extractor("Dac", _dac, "dac xcodec higgs_audio_v2_tokenizer", {"hop_length": 512}, _MONO),
    Extractor(
        "WavTokenizer",
        _codec,
        "wavtokenizer apertus1p5",
        {"sampling_rate": 24000},
        _MONO | {"normalize_audio": False},
        "hop_length target_peak_dB_FS",
    ),
    Extractor(
        "MuseSpark", _muse_spark, "muse_spark", {"sampling_rate": 24000, "samples_per_token": 1920}, _MONO
    ),
    Extractor(
        "AST",
        _ast,
        "audio-spectrogram-transformer",
        {"num_mel_bins": 128, "max_length": 1024, "do_normalize": True, "mean": -4.2677393, "std": 4.5689974},
    ),
    Extractor(
        "Speech2Text",
        _speech_to_text,
        "speech_to_text",
        {"num_mel_bins": 80, "do_ceptral_normalize": True},
        {"dither": 0, "normalize_means": True, "normalize_vars": True},
    ),
    Extractor(
        "SeamlessM4T",
        _seamless,
        "seamless_m4t seamless_m4t_v2",
        {"num_mel_bins": 80},
        {"stride": 2, "sampling_rate": 16000},
    ),
)
_BY_CLASS = {each.stem + _SUFFIX: each for each in EXTRACTORS}
_BY_MODEL_TYPE = {name: each for each in EXTRACTORS for name in each.model_types.split()}
# With those of Gemma 3n's extractor, which shares a file with its image processor too.
KNOWN = {*_COMMON, "padding_side", "n_samples", "nb_max_frames"} | {
    *(key for each in EXTRACTORS for key in (*each.defaults, *each.only)),
    *("fft_length", "fft_overdrive", "frame_length", "input_scale_factor", "max_frequency", "min_frequency"),
    *("mel_floor", "per_bin_mean", "per_bin_stddev", "preemphasis", "preemphasis_htk_flavor"),
}


def is_config(config: dict[str, Any]) -> bool:
    """Whether it is an audio extractor's, which need not be one that we implement."""
    return str(config.get("feature_extractor_type")) in _BY_CLASS or "sampling_rate" in config


def steps_of(
    config: dict[str, Any],
    choices: Choices,
    configs: Configs | None = None,
    auto: AutoProcessor = NO_PROCESSOR,
    ignored: Collection[str] = (),
) -> list[Step]:
    extractor = _extractor_of(config, configs or Configs())
    name, call = extractor.stem + _SUFFIX, {**auto.audio, **choices.settings}
    Choices(choices.backend, call).allow_only(
        name, None, ["sampling_rate", "padding", *extractor.calls.split()]
    )
    only, defaults = {"padding_side": "right", **extractor.only}, {**_COMMON, **extractor.defaults}
    own = {key: value for key, value in config.items() if key in defaults or key in only}
    settings = Settings(
        defaults | only | own, {key: value for key, value in call.items() if value is not None}
    )
    for key, value in config.items():
        if key in only and value != only[key]:
            raise settings.refuse(key)
        if value and not (
            key in own or key in (*extractor.ignores.split(), *ignored) or _IRRELEVANT.fullmatch(key)
        ):
            raise Settings(config).refuse_unknown(key)
    if (rate := Settings(settings.config).count("sampling_rate")) != settings.values["sampling_rate"]:
        raise settings.refuse("sampling_rate", f"and the model takes {rate}")
    paddings = (True, "longest", *["max_length"] * (extractor.stem == "Whisper"))
    if settings.values.get("padding", True) not in paddings:
        raise settings.refuse("padding")
    steps = filter(None, extractor.steps(settings))
    return [ReadAudio(rate), *(_as_processed(step, settings, auto) for step in steps)]


def _as_processed(step: Step, settings: Settings, auto: AutoProcessor) -> Step:
    if isinstance(step, CollateAudio):
        return replace(step, **auto.collate_audio)
    if not (auto.chunks and isinstance(step, FitLength)):
        return step
    seconds = settings.count("chunk_length")
    if step.length != seconds * settings.count("sampling_rate"):
        raise settings.refuse("max_length" if step.length else "padding")
    if auto.chunks == "joined":  # Voxtral's processor has the numbers of 30 seconds built in
        for key, value in (("chunk_length", 30), ("hop_length", 160)):
            if settings.count(key) != value:
                raise settings.refuse(key)
    most = int(Settings(auto.own).positive("max_audio_len") // seconds) if auto.own else None
    return replace(step, chunks=auto.chunks, most_chunks=most)


def _extractor_of(config: dict[str, Any], configs: Configs) -> Extractor:
    model = {} if config.get("feature_extractor_type") else configs.read(MODEL)
    if name := config.get("feature_extractor_type") or model.get("feature_extractor_type"):
        found, what = _BY_CLASS.get(str(name)), name
    elif name := model.get("model_type"):
        found, what = _BY_MODEL_TYPE.get(str(name)), f"the feature extractor of {name} models"
    else:
        raise ArgumentError(
            'names no "feature_extractor_type", and no config.json beside it has a "model_type"'
        )
    if found is None:
        stems = ", ".join(each.stem for each in EXTRACTORS)
        raise ArgumentError(f"uses {what}, which preshape does not implement; for audio it has {stems}")
    return found
