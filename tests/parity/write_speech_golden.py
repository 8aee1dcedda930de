"""Record the live frameworks' features of a few short signals, for the tests that run without them."""

import json
import random

import numpy as np

from tests.oracle.speech import GOLDEN, LIKES, clips_of, extractor_cases, mel_cases, signal_of
from tests.parity.speech_frameworks import framework_batch, framework_mel


def answers():
    for like in LIKES:
        for case in mel_cases(like, random.Random(like), 7, most_samples=2800):
            if (bands := framework_mel(like, signal_of(case), case["rate"], case["options"])) is not None:
                yield case, {"mel": bands}
    for case in extractor_cases(random.Random(0), most_samples=1800):
        yield case, framework_batch(case["config"], clips_of(case))


if __name__ == "__main__":
    cases, results = zip(*answers(), strict=True)
    arrays = {f"{number}/{name}": each[name] for number, each in enumerate(results) for name in each}
    np.savez_compressed(GOLDEN, cases=np.frombuffer(json.dumps(cases).encode(), np.uint8), **arrays)
