"""Record the live processors' answers for CI, and write the table of families in docs/models.md."""

import importlib.metadata
import itertools
import json
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np

from preshape import PreshapeError, Recipe
from preshape.recipes.models.auto_processors import AUTO_PROCESSORS
from preshape.recipes.models.families import FAMILIES
from tests.oracle.model_cases import image, picture, summary, write_model
from tests.parity import auto_processors, processors
from tests.parity.processors import BACKENDS, RESIZE_FLOATS

ROOT = Path(__file__).parents[2]
CASES = 3


def is_refused(family, case, sources, folder):
    """Of a case that the framework serves. A refusal that is not listed stops the run."""
    try:
        model = write_model(folder, **case["files"])
        Recipe.from_model(model, backend=case["backend"], **case["settings"]).batch(sources, device="numpy")
    except PreshapeError as error:
        if not processors.is_refused_on_purpose(family, error):
            raise
        return True
    return False


def transformers_cases(folder):
    for family, backend in BACKENDS:
        random, written = np.random.default_rng(list((family.name + backend).encode())), 0
        while written < CASES:
            config, settings = processors.random_case(family, random)
            sizes = random.integers(20, 120, (1 + written % 2, 2)).tolist()
            sources = [image(*size) for size in sizes]
            try:
                batch = processors.live_batch(family, backend, config, sources, settings)
            except Exception:  # the processor itself cannot do this
                continue
            case = {"files": {"preprocessor_config": config}, "settings": settings, "backend": backend}
            if not is_refused(family, case, sources, folder):
                yield {"name": family.name, **case, "sizes": sizes, "keys": summaries(batch, family)}
                written += 1


def processor_cases(folder):
    """Of the processors that change something."""
    for auto, family in auto_processors.PICTURE_CASES:
        if auto.model_types:
            random = np.random.default_rng(list(auto.name.encode()))
            cases = (
                {"name": auto.name, **case, "keys": summaries(batch, family)}
                for case, batch in auto_processors.picture_cases(auto, family, random, 50, folder)
                if not is_refused(family, case, [image(*size) for size in case["sizes"]], folder)
            )
            yield from (next(cases), next(cases))
    for auto, extractor in auto_processors.AUDIO_CASES:
        if auto.model_types:
            for case, batch in auto_processors.audio_cases(auto, extractor, np.random.default_rng(0), folder):
                keys = {key: summary(array, exact=False) for key, array in batch.items()}
                yield {"name": auto.name, **case, "keys": keys}


def summaries(batch, family):
    return {key: summary(array, family.name not in RESIZE_FLOATS) for key, array in batch.items()}


def other_cases():
    random = np.random.default_rng(0)
    for _ in range(24):
        config, size = processors.random_timm_config(random), random.integers(20, 120, 2).tolist()
        keys = {"pixel_values": summary(processors.live_timm(config, image(*size))[None], True)}
        yield {"name": "timm", "files": {"config": {"pretrained_cfg": config}}, "sizes": [size], "keys": keys}
    for mode in ("RGB", "RGB", "RGB", "L", "P", "RGBA", "LA", "1", "CMYK") * 2:
        config, size = processors.random_open_clip_config(random), random.integers(20, 120, 2).tolist()
        keys = {"pixel_values": summary(processors.live_open_clip(config, image(*size, mode))[None], True)}
        files = {"open_clip_config": config}
        yield {"name": "open_clip", "files": files, "mode": mode, "sizes": [size], "keys": keys}
    presets = {"416": (420, 768), "64": (97, 41), "70": (30, 31), "100x40": (55, 90)}
    for (argument, size), name in itertools.product(presets.items(), ("yolo", "yolo-rect")):
        sides = [int(side) for side in argument.split("x")[::-1]]
        expected = processors.live_yolo(picture(*size)[..., ::-1].copy(), sides, name == "yolo-rect")
        keys = {"pixel_values": summary(expected[None], True)}
        yield {"name": "yolo", "preset": f"{name}:{argument}", "sizes": [size], "keys": keys}


def class_defaults():
    for family in FAMILIES:
        config = json.loads(processors.live_class(family, "torchvision")().to_json_string())
        yield {"name": family.name, "defaults": config | processors.plain_config(family)}


def table():
    """The families that are served alike share a line."""
    groups, unserved = {}, [auto.model_types for auto in AUTO_PROCESSORS if auto.refusal]
    for family in FAMILIES:
        kinds = [kind for kind in family.model_types[1:] if kind not in unserved]
        others = f" ({', '.join(kinds)})" if kinds else ""
        back_ends = "both" if family.has_pil else "torchvision"
        equal = "to 1e-5" if family.name in RESIZE_FLOATS else "bit for bit"
        groups.setdefault((back_ends, equal), []).append(f"**{family.name}**{others}")
    lines = ["| Back ends | Equal | Families, with the other model types that they serve |", "|---|---|---|"]
    lines += [f"| {' | '.join(cells)} | {', '.join(names)} |" for cells, names in groups.items()]
    refused = "; ".join(
        f"{family.name}'s " + " and ".join(f"`{key}`" for key in family.refuses)
        for family in FAMILIES
        if family.refuses
    )
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}"
        for name in ("transformers", "timm", "open_clip_torch", "ultralytics")
    )
    return "\n\n".join(
        [
            f"{len(FAMILIES)} families of transformers. `make parity` checked them against {versions}.",
            "\n".join(lines),
            f"These switches are refused when they are on: {refused}.",
        ]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        records = [
            *class_defaults(),
            *transformers_cases(Path(folder)),
            *processor_cases(Path(folder)),
            *other_cases(),
        ]
    lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    (ROOT / "tests/golden/models.jsonl").write_text("".join(lines))
    page = ROOT / "docs/models.md"
    page.write_text(
        re.sub(r"(?s)(## Families\n).*", lambda match: f"{match[1]}\n{table()}\n", page.read_text())
    )
