"""Sources for model recipes, and results in a form that is small enough to keep."""

import hashlib
import json

import numpy as np
import pytest
from PIL import Image

SAMPLED = 24


def picture(height, width, channels=3):
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, channels), np.uint8)


def image(height, width, mode="RGB"):
    if mode == "P":
        return Image.fromarray(picture(height, width)).quantize(50)
    pixels = picture(height, width, Image.getmodebands(mode))
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def write_model(folder, **configs):
    """A model's folder with these files, named without ".json", and no others."""
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for name, content in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def summary(array, exact):
    """The bits' hash; or, where the framework resizes in floats, the peak and a few of the values."""
    found = {"shape": list(array.shape), "dtype": array.dtype.name}
    if exact or array.dtype.kind != "f":
        return found | {"hash": hashlib.sha256(np.ascontiguousarray(array)).hexdigest()[:16]}
    places = np.linspace(0, array.size - 1, SAMPLED).astype(int)
    return found | {
        "peak": float(np.abs(array).max()),
        "values": [float(f"{v:.8g}") for v in array.flat[places]],
    }


def assert_summaries(batch, summaries, context):
    assert set(batch) == set(summaries), context
    for key, expected in summaries.items():
        if "values" in expected:
            tolerance = 1e-4 if key == "input_features" else 1e-5 * expected["peak"]
            expected = expected | {
                each: pytest.approx(expected[each], abs=tolerance, rel=0) for each in ("peak", "values")
            }
        assert summary(np.asarray(batch[key]), "hash" in expected) == expected, (key, context)
