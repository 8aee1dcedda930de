"""Cases for mel features, the signals they run on, and the promised tolerances."""

import functools
import json
import wave
from pathlib import Path

import numpy as np

LIKES = ("librosa", "torch", "tf", "kaldi")
_ON_KALDI = ("AST", "Speech2Text", "SeamlessM4T")
SPEECH = Path(__file__).parents[2] / "samples" / "speech.wav"
GOLDEN = Path(__file__).parents[1] / "golden" / "speech.npz"


def speech(samples=None, start=0):
    """The spoken sentence at 16 kHz, repeated if need be."""
    with wave.open(str(SPEECH)) as file:
        whole = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
    return whole if samples is None else np.resize(np.roll(whole, -start), samples)


def signal_of(case):
    if case["signal"] == "speech":
        return speech(case["samples"], case["start"])
    time = np.arange(case["samples"])
    # A hash of the position, because NumPy does not promise to keep its random streams.
    noise = (np.sin((time + case["start"]) * 12.9898) * 43758.5453 % 1 - 0.5).round(4)
    return (0.1 + 0.5 * np.sin(time * (0.05 + time * 1e-5)) + 0.2 * noise).astype(np.float32)


def mel_cases(like, random, count, most_samples=20_000):
    """The framework's defaults, and then random settings."""
    needed = {"frame_length": 400, "frame_step": 160} if like == "tf" else {}
    common = {"like": like, "signal": "speech", "start": 2000}
    yield common | {"samples": most_samples, "rate": 16000, "options": needed}
    for _ in range(count - 1):
        rate = random.choice([8000, 11025, 16000, 16000, 22050, 44100])
        length = random.choice([256, 400, 512, random.randint(100, 1200)])
        n_fft = random.choice([length, length + random.randint(1, 200), 2048])
        options = {
            "frame_length": length,
            "frame_step": random.choice([160, random.randint(length // 5, length + 50)]),
            "n_fft": n_fft,
            "mels": random.choice([13, 40, 64, 80, random.randint(4, 80)]),
            "fmin": random.choice([0, 20, random.randint(0, 500)]),
            "fmax": random.randint(rate // 3, rate // 2),
            "center": random.random() < 0.5,
            "log": random.choice(["db", "ln"]),
        }
        options = {name: value for name, value in options.items() if name in needed or random.random() < 0.7}
        if like == "kaldi":  # it has only these FFT sizes, and its own log
            options = {name: value for name, value in options.items() if name not in ("n_fft", "log")}
            if "frame_length" in options and length % 2 == 0 and random.random() < 0.3:
                options["n_fft"] = length
            if random.random() < 0.2:
                options["fmax"] = -400
        elif like == "torch" and length > 400 and "frame_length" in options:
            options["n_fft"] = n_fft
        yield common | {
            "signal": random.choice(["speech", "speech", "chirp"]),
            "start": random.randint(0, 50_000),
            "samples": random.randint(2100, most_samples),
            "rate": rate,
            "options": options,
        }


def extractor_cases(random, most_samples):
    """Each extractor with its defaults, and with other settings, on a batch of unequal lengths."""
    pick = random.choice
    padding = {"padding_value": pick([1, -0.5])}
    variants = {
        "Whisper": [
            {"feature_size": 128, "return_attention_mask": True},
            {
                "chunk_length": 1,
                "n_fft": pick([320, 401, 512]),
                "hop_length": pick([128, 200]),
                "feature_size": 20,
            },
            {"chunk_length": 1, "feature_size": 10, "sampling_rate": 24000} | padding,
        ],
        "Wav2Vec2": [{"return_attention_mask": True} | padding, {"do_normalize": False}, padding],
        "SpeechT5": [{"do_normalize": True}],
        "OmniASR": [padding],
        "Encodec": [padding],
        "Dac": [{"hop_length": pick([320, 100])} | padding],
        "WavTokenizer": [],
        "MuseSpark": [{"samples_per_token": 100, "return_attention_mask": False}],
        "AST": [{"max_length": 6, "num_mel_bins": pick([40, 64]), "mean": -6.8, "std": 5.5}],
        "Speech2Text": [{"do_ceptral_normalize": False, "num_mel_bins": 24, "feature_size": 24} | padding],
        "SeamlessM4T": [{"num_mel_bins": 24, "feature_size": 24} | padding],
    }
    for stem, configs in variants.items():
        for config in [{}, *configs]:
            longest = most_samples if stem in ("Whisper", *_ON_KALDI) else most_samples // 5
            clips = [(random.randint(longest // 2, longest), random.randint(2000, 9000)) for _ in range(2)]
            yield {"config": {"feature_extractor_type": f"{stem}FeatureExtractor", **config}, "clips": clips}


def clips_of(case):
    """Speech over faint noise, as a microphone gives it."""
    faint = ({"signal": "chirp", "samples": samples, "start": start} for samples, start in case["clips"])
    return [speech(each["samples"], each["start"]) + signal_of(each) / 100 for each in faint]


def assert_same_batch(ours, theirs, case):
    assert ours.keys() == theirs.keys(), case
    stem = case["config"]["feature_extractor_type"].removesuffix("FeatureExtractor")
    for key, expected in theirs.items():
        if key.endswith("mask"):
            tolerance = 0
        else:
            tolerance = (
                1e-4 if stem == "Whisper" else 2e-3 if stem in _ON_KALDI else 2e-6 * np.abs(expected).max()
            )
        np.testing.assert_allclose(
            np.asarray(ours[key]), expected, 0, tolerance, err_msg=str(case), strict=True
        )


def mel_error(ours, theirs, case):
    """The largest error, as a share of the tolerance."""
    assert (ours.shape, ours.dtype) == (theirs.shape, np.float32), case
    ours, theirs = ours.astype(float), theirs.astype(float)
    if case["like"] == "kaldi":
        loud = theirs >= theirs.max(axis=-1, keepdims=True) - np.log(1e6)
        return np.abs(ours - theirs)[loud].max() / 1e-3
    undo = {None: np.asarray, "ln": np.exp, "db": lambda values: 10 ** (values / 10)}[
        case["options"].get("log")
    ]
    return np.abs(undo(ours) - undo(theirs)).max() / undo(theirs).max() / 2e-5


@functools.cache
def recorded():
    """Each case that `tests.parity.write_speech_golden` recorded, with the framework's arrays by name."""
    with np.load(GOLDEN) as archive:
        return [
            (
                case,
                {name.partition("/")[2]: archive[name] for name in archive if name.startswith(f"{number}/")},
            )
            for number, case in enumerate(json.loads(archive["cases"].tobytes()))
        ]
