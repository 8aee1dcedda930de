"""Cases for mel features, the signals they run on, and the promised tolerances."""

import functools
import json
import wave
from pathlib import Path

import numpy as np

LIKES = ("librosa", "torch", "tf", "kaldi")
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
