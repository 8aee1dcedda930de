"""Inputs for the whole-process benchmarks, made from the samples and from seeded noise."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

SAMPLES = Path(__file__).parents[1] / "samples"


def photographs(folder: Path, count: int, *sizes: tuple[int, int], extension: str = "jpg") -> list[str]:
    """The sample photograph with grain, which brings its JPEGs to a camera's two bits a pixel.

    They take `sizes` in turn. At most a hundred differ, or one for each size.
    """
    photo, random, encoded = Image.open(SAMPLES / "astronaut.jpg"), np.random.default_rng(0), []
    for number in range(max(min(count // 30, 100), 4, len(sizes))):
        size, shift = sizes[number % len(sizes)], number % 100
        view = np.asarray(photo.resize(size, Image.BICUBIC, (shift, shift, 400 + shift, 300 + shift)))
        grainy = np.clip(view + 4 * random.standard_normal((*size[::-1], 1), np.float32), 0, 255)
        encoded.append(io.BytesIO())
        Image.fromarray(grainy.astype(np.uint8)).save(
            encoded[-1], "PNG" if extension == "png" else "JPEG", quality=90
        )
    folder.mkdir()
    names = [f"{number:06}.{extension}" for number in range(count)]
    for number, name in enumerate(names):
        (folder / name).write_bytes(encoded[number % len(encoded)].getvalue())
    return names


def speech(path: Path, hours: int) -> None:
    import soundfile

    clip, rate = soundfile.read(SAMPLES / "speech.wav", dtype="int16")
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for _ in range(hours):
            file.write(np.resize(clip, 3600 * rate))


def coco_results(path: Path, images: int = 5000) -> None:
    """100 boxes an image, around 20 objects of 80 classes. Halves and quarters are exact in any precision."""
    random, records = np.random.default_rng(0), []
    for image in range(images):
        objects = np.hstack([random.uniform(0, 500, (20, 2)), random.uniform(20, 200, (20, 2))])
        owners = random.integers(0, 20, 100)
        boxes = np.rint((objects[owners] + random.normal(0, 8, (100, 4))).clip(1) * 4) / 4
        scores = (random.permutation(100) + random.random(100) * 0.9) / 100
        columns = random.integers(1, 81, 20)[owners].tolist(), boxes.tolist(), scores.round(5).tolist()
        records += [
            {"image_id": image, "category_id": label, "bbox": box, "score": score}
            for label, box, score in zip(*columns, strict=True)
        ]
    path.write_text(json.dumps(records))
