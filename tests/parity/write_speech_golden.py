"""Record the live frameworks' features of a few short signals, for the tests that run without them."""

import json
import random

import numpy as np

from tests.oracle.speech import GOLDEN, LIKES, mel_cases, signal_of
from tests.parity.speech_frameworks import framework_mel


def answers():
    for like in LIKES:
        for case in mel_cases(like, random.Random(like), 7, most_samples=2800):
            yield case, {"mel": framework_mel(like, signal_of(case), case["rate"], case["options"])}


if __name__ == "__main__":
    cases, results = zip(*answers(), strict=True)
    arrays = {f"{number}/{name}": each[name] for number, each in enumerate(results) for name in each}
    np.savez_compressed(GOLDEN, cases=np.frombuffer(json.dumps(cases).encode(), np.uint8), **arrays)
