"""Record the live processors' answers for CI, and write the table of families in docs/models.md."""

import importlib.metadata
import json
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np

from preshape import PreshapeError
from preshape.recipes.models.families import FAMILIES
from tests.oracle.model_cases import image, picture, summary
from tests.parity import processors
from tests.parity.processors import BACKENDS, RESIZE_FLOATS

ROOT = Path(__file__).parents[2]
CASES = 3


def transformers_cases(folder):
    for family, backend in BACKENDS:
        random, written = np.random.default_rng(list((family.name + backend).encode())), 0
        while written < CASES:
            config, sizes = (
                processors.random_config(family, random),
                random.integers(20, 120, (2, 2)).tolist(),
            )
            sizes = sizes[: 1 + written % 2]
            try:
                batch = processors.live_batch(family, backend, config, [image(*size) for size in sizes])
            except Exception:  # the processor itself cannot do this
                continue
            try:
                processors.recipe_of(config, backend, folder).batch([image(*size) for size in sizes])
            except PreshapeError:
                continue
            keys = {key: summary(array, family.name not in RESIZE_FLOATS) for key, array in batch.items()}
            yield {"name": family.name, "backend": backend, "config": config, "sizes": sizes, "keys": keys}
            written += 1


def other_cases():
    random = np.random.default_rng(0)
    for _ in range(24):
        config, size = processors.random_timm_config(random), random.integers(20, 120, 2).tolist()
        keys = {"pixel_values": summary(processors.live_timm(config, image(*size))[None], True)}
        yield {"name": "timm", "config": {"pretrained_cfg": config}, "sizes": [size], "keys": keys}
    for height, width, side in [(420, 768, 416), (97, 41, 64), (30, 31, 96)]:
        expected = processors.live_yolo(picture(height, width)[..., ::-1].copy(), side)[None]
        keys = {"pixel_values": summary(expected, True)}
        yield {"name": "yolo", "preset": f"yolo:{side}", "sizes": [[height, width]], "keys": keys}


def class_defaults():
    for family in FAMILIES:
        config = json.loads(processors.live_class(family, "torchvision")().to_json_string())
        yield {"name": family.name, "defaults": config | processors.plain_config(family)}


def table():
    lines = ["| Family | Also serves | Back ends | Equal | Refused when on |", "|---|---|---|---|---|"]
    for family in FAMILIES:
        cells = (
            family.name,
            ", ".join(family.model_types[1:]),
            "both" if family.has_pil else "torchvision",
            "to 1e-5" if family.name in RESIZE_FLOATS else "bit for bit",
            ", ".join(f"`{key}`" for key in family.refuses),
        )
        lines.append(f"| {' | '.join(cells)} |")
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("transformers", "timm", "ultralytics")
    )
    return (
        f"{len(FAMILIES)} families of transformers. `make parity` checked them against {versions}.\n\n"
        + "\n".join(lines)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        records = [*class_defaults(), *transformers_cases(Path(folder)), *other_cases()]
    lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    (ROOT / "tests/golden/models.jsonl").write_text("".join(lines))
    page = ROOT / "docs/models.md"
    page.write_text(
        re.sub(r"(?s)(## Families\n).*", lambda match: f"{match[1]}\n{table()}\n", page.read_text())
    )
