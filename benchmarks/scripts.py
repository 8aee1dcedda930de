"""The scripts that people would write instead of running preshape: `python scripts.py NAME SOURCE TARGET`.

Each imports only what it needs, as it would in a file of its own.
"""

import os
import sys

QUALITY = 95
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_job = None


def _call(item):
    _job(item)


def _in_a_pool(job, items) -> None:
    """The workers are forked, so they have the job and its imports."""
    import multiprocessing

    global _job
    _job = job
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(_call, items)


def pillow_pool(source: str, side: str, target: str, draft: bool = False) -> None:
    from PIL import Image

    def convert(name: str) -> None:
        with Image.open(f"{source}/{name}") as image:
            if draft:
                image.draft("RGB", size)
            image.resize(size, Image.Resampling.BOX).save(f"{target}/{name}", quality=QUALITY)

    size = int(side), int(side)
    Image.preinit()
    os.makedirs(target)
    _in_a_pool(convert, os.listdir(source))


def pillow_draft_pool(source: str, side: str, target: str) -> None:
    pillow_pool(source, side, target, draft=True)


def opencv_pool(source: str, side: str, target: str) -> None:
    import cv2

    def convert(name: str) -> None:
        small = cv2.resize(cv2.imread(f"{source}/{name}"), size, interpolation=cv2.INTER_AREA)
        cv2.imwrite(f"{target}/{name}", small, [cv2.IMWRITE_JPEG_QUALITY, QUALITY] * name.endswith(".jpg"))

    size = int(side), int(side)
    cv2.setNumThreads(1)
    os.makedirs(target)
    _in_a_pool(convert, os.listdir(source))


def bare_loop(source: str, side: str, target: str) -> None:
    """The least that `preshape resize` could do: its libraries, its kernel and its system calls.

    Nothing is checked for damage, and there is no metadata, record or result.
    """
    import gc

    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import imagecodecs
    import simplejpeg
    import typer  # noqa: F401

    from preshape import resize

    def convert(name: str) -> None:
        path, partial, output = f"{source}/{name}", f"{target}/.{name}", f"{target}/{name}"
        before = os.stat(path)
        data = os.read(descriptor := os.open(path, os.O_RDONLY), before.st_size)
        os.close(descriptor)
        data = imagecodecs.jpeg8_encode(
            resize(simplejpeg.decode_jpeg(data), size), QUALITY, subsampling="420"
        )
        if os.stat(path).st_ctime_ns == before.st_ctime_ns and not os.access(output, os.F_OK):
            os.write(descriptor := os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), data)
            os.close(descriptor)
            os.replace(partial, output)

    size = int(side)
    os.makedirs(target)
    _in_a_pool(convert, os.listdir(source))


def _stack(source: str, target: str, read) -> None:
    """`read` gives RGB with a shorter side of 256. Each worker writes its own rows."""
    import numpy as np

    def write(row: int) -> None:
        pixels = read(f"{source}/{names[row]}")
        top, left = (round((side - 224) / 2) for side in pixels.shape[:2])
        planes = pixels[top : top + 224, left : left + 224].transpose(2, 0, 1).astype(np.float32, "C")
        os.pwrite(file.fileno(), (planes / 255 - mean) / std, start + row * planes.nbytes)

    names, (mean, std) = sorted(os.listdir(source)), np.float32([MEAN, STD])[..., None, None]
    start = np.lib.format.open_memmap(target, "w+", np.float32, (len(names), 3, 224, 224)).offset
    with open(target, "r+b") as file:
        _in_a_pool(write, range(len(names)))


def _shorter_side_256(width: int, height: int) -> tuple[int, int]:
    return 256 * width // min(width, height), 256 * height // min(width, height)


def pillow_stack(source: str, target: str) -> None:
    import numpy as np
    from PIL import Image

    def read(path: str):
        with Image.open(path) as image:
            return np.asarray(image.resize(_shorter_side_256(*image.size), Image.Resampling.BILINEAR))

    Image.preinit()
    _stack(source, target, read)


def opencv_stack(source: str, target: str) -> None:
    import cv2

    def read(path: str):
        pixels = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        return cv2.resize(pixels, _shorter_side_256(*pixels.shape[1::-1]), interpolation=cv2.INTER_AREA)

    cv2.setNumThreads(1)
    _stack(source, target, read)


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


def preshape_with_llvm(*_: str) -> None:
    """The least that loading a kernel adds to a run."""
    import gc

    from preshape_cli.__main__ import start

    gc.disable()
    import llvmlite.binding  # noqa: F401

    del sys.argv[1]
    start()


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
