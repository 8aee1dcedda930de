"""The scripts that people would write instead of running preshape: `python scripts.py NAME SOURCE TARGET`.

Each imports only what it needs, as it would in a file of its own.
"""

import os
import sys

SIZE, QUALITY = (224, 224), 95


def _each_file(source: str, target: str, convert) -> None:
    from concurrent.futures import ThreadPoolExecutor

    os.makedirs(target, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda name: convert(f"{source}/{name}", f"{target}/{name}"), os.listdir(source)))


def pillow(source: str, target: str, draft: bool = False) -> None:
    from PIL import Image

    def convert(path: str, output: str) -> None:
        with Image.open(path) as image:
            if draft:
                image.draft("RGB", SIZE)
            image.resize(SIZE, Image.Resampling.BOX).save(output, quality=QUALITY)

    _each_file(source, target, convert)


def pillow_pool(source: str, size: str, target: str) -> None:
    import multiprocessing

    import PIL.JpegImagePlugin  # noqa: F401 (once, before the fork)

    os.makedirs(target, exist_ok=True)
    sides = tuple(map(int, size.split("x")))
    jobs = [(f"{source}/{name}", sides, f"{target}/{name}") for name in os.listdir(source)]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(_pillow_job, jobs)


def _pillow_job(path: str, size: tuple[int, int], output: str) -> None:
    image = sys.modules["PIL.Image"]
    image.open(path).resize(size, image.Resampling.BOX).save(output, quality=QUALITY)


def pillow_draft(source: str, target: str) -> None:
    pillow(source, target, draft=True)


def opencv(source: str, target: str) -> None:
    import cv2

    def convert(path: str, output: str) -> None:
        small = cv2.resize(cv2.imread(path), SIZE, interpolation=cv2.INTER_AREA)
        cv2.imwrite(output, small, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])

    cv2.setNumThreads(1)
    _each_file(source, target, convert)


def vips(source: str, target: str) -> None:
    import subprocess

    os.makedirs(target, exist_ok=True)
    paths, cores = [f"{source}/{name}" for name in os.listdir(source)], len(os.sched_getaffinity(0))
    command = [
        "vipsthumbnail",
        "--vips-concurrency=1",
        "-s",
        "224x224!",
        "-o",
        f"{target}/%s.jpg[Q={QUALITY}]",
    ]
    processes = [subprocess.Popen(command + paths[core::cores]) for core in range(cores)]
    sys.exit(max(process.wait() for process in processes))


def librosa_frames(source: str, target: str) -> None:
    import librosa
    import numpy as np
    import soundfile

    signal, _ = soundfile.read(source, dtype="float32")
    np.save(
        target, np.ascontiguousarray(librosa.util.frame(signal, frame_length=400, hop_length=160, axis=0))
    )


def batched_nms(source: str, target: str) -> None:
    import json

    import torch
    import torchvision

    images, kept = {}, []
    with open(source) as file:
        for record in json.load(file):
            images.setdefault(record["image_id"], []).append(record)
    for records in images.values():
        boxes, scores, classes = (
            torch.tensor([r[key] for r in records]) for key in ("bbox", "score", "category_id")
        )
        boxes[:, 2:] += boxes[:, :2]
        kept += [
            records[index] for index in torchvision.ops.batched_nms(boxes, scores, classes, 0.5).tolist()
        ]
    with open(target, "w") as file:
        file.write(json.dumps(kept))


def bare_typer(*_: str) -> None:
    import numpy  # noqa: F401
    import PIL.Image  # noqa: F401
    import typer

    def nothing(source: str, target: str) -> None:
        pass

    del sys.argv[1]
    typer.run(nothing)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
