"""Datasets whose objects are painted into their pictures, so that pixels can judge the labels.

Each object has a class of its own, and is painted in the grey of that class on black.
"""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from tests.cli.manifests import save

SIZE = (240, 160)
CLASSES = 6
KEYPOINTS = 3


def grey_of(number):
    return 40 * (number + 1)


def random_shapes(random, task):
    """A convex ring in each cell of the picture."""
    rings = []
    for number in range(CLASSES):
        centre = np.array([number % 3, number // 3]) * 80 + random.integers(34, 47, 2)
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * random.integers(10, 24, 2)
        if task == "obb":
            points = corners @ [1, 1j] * np.exp(1j * random.uniform(0, np.pi))
        elif task == "segment":
            count = 5 + number
            points = 28 * np.exp(2j * np.pi * (np.arange(count) + random.random(count) / 2) / count)
        else:
            points = corners @ [1, 1j]
        rings.append(centre + np.stack([points.real, points.imag], axis=1))
    return rings


def pixels_in(ring, size):
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    return shapely.contains_xy(shapely.make_valid(shapely.Polygon(ring)), x, y)


def paint(path, rings):
    pixels = np.zeros(SIZE[::-1], np.uint8)
    for number, ring in enumerate(rings):
        pixels[pixels_in(ring, SIZE)] = grey_of(number)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert("RGB").save(path)
    return pixels


def keypoints_of(ring):
    """Well inside the shape."""
    return ring.mean(axis=0) + (ring[:KEYPOINTS] - ring.mean(axis=0)) * 0.6


def yolo_text(rings, task):
    lines = []
    for number, ring in enumerate(rings):
        low, high = ring.min(axis=0) / SIZE, ring.max(axis=0) / SIZE
        numbers = [*(low + high) / 2, *high - low] if task in ("detect", "pose") else (ring / SIZE).ravel()
        if task == "pose":
            numbers += [each for point in keypoints_of(ring) / SIZE for each in (*point, 2)]
        lines.append(" ".join(f"{each:.7g}" for each in (number, *numbers)) + "\n")
    return "".join(lines)


def yolo_dataset(task, layout="ultralytics", seed=0, root="data"):
    """Two pictures in each of two splits. Gives the path of its description."""
    random, places = np.random.default_rng(seed), {}
    for split in ("train", "val"):
        own = {"val": "valid"}.get(split, split)
        folder = f"{own}/{{}}" if layout == "roboflow" else f"{{}}/{split}"
        for name in "ab":
            paint(f"{root}/{folder.format('images')}/{name}.png", rings := random_shapes(random, task))
            save(f"{root}/{folder.format('labels')}/{name}.txt", yolo_text(rings, task))
        places[split] = {"roboflow": f"../{own}/images", "lists": f"{split}.txt"}.get(
            layout, f"images/{split}"
        )
        if layout == "lists":
            save(f"{root}/{split}.txt", f"./images/{split}/a.png\r\n./images/{split}/b.png\r\n")
    lines = [f"{split}: {place}" for split, place in places.items()]
    lines += [f"names: [{', '.join(f'class {n}' for n in range(CLASSES))}]"]
    lines += [f"kpt_shape: [{KEYPOINTS}, 3]"] * (task == "pose")
    save(f"{root}/data.yaml", "\n".join([*lines, ""]))
    return f"{root}/data.yaml"


def coco_dataset(names=("a.png", "deep/b.png"), seed=0):
    """Pictures in `images`, their classes in `masks`, and polygons in `train.json`."""
    random, images, annotations = np.random.default_rng(seed), [], []
    for image_id, name in enumerate(names, start=42):
        pixels = paint(f"images/{name}", rings := random_shapes(random, "segment"))
        Path(f"masks/{name}").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels // 40).save(Path(f"masks/{name}").with_suffix(".png"))
        images.append({"id": image_id, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
        for number, ring in enumerate(rings):
            shape = {
                "bbox": [*ring.min(axis=0), *np.ptp(ring, axis=0)],
                "segmentation": [ring.ravel().tolist()],
            }
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": number}
            annotations.append(ids | shape | {"area": shapely.Polygon(ring).area, "iscrowd": 0})
    categories = [{"id": number, "name": f"class {number}"} for number in range(CLASSES)]
    save("train.json", content := {"images": images, "annotations": annotations, "categories": categories})
    return content


def check_against_pixels(path, labels, slack=1.0):
    """`labels` are (class, ring). They cover their class's pixels, and no others, but for `slack` pixels."""
    pixels = np.asarray(Image.open(path).convert("L"))
    x, y = np.meshgrid(np.arange(pixels.shape[1]) + 0.5, np.arange(pixels.shape[0]) + 0.5)
    for number in range(CLASSES):
        own = [shapely.make_valid(shapely.Polygon(ring)) for each, ring in labels if each == number]
        region, is_painted = shapely.union_all(own), pixels == grey_of(number)
        is_covered = shapely.contains_xy(region.buffer(slack), x, y)
        is_sliver = not own and not is_painted[1:-1, 1:-1].any()
        assert is_sliver or is_covered[is_painted].all(), (path, number)
        assert is_painted[shapely.contains_xy(region.buffer(-slack), x, y)].all(), (path, number)
