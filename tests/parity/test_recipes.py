"""Two whole recipes, from file to array, against the libraries that they come from."""

import random

import cv2
import numpy as np
from PIL import Image
from torchvision import transforms

from tests.oracle.cases import values

IMAGENET = "--like pillow --method bilinear --color rgb --size 256 --fit outside --rounding down --crop 224"
LETTERBOX = "--like opencv --method bilinear --color rgb --size 640 --fit pad --fill 114"


def pictures(folder, kinds):
    folder.mkdir()
    sizes = [(256, 256), (640, 480), (1280, 720), (257, 256), (33, 900)]
    sizes += [(random.randint(40, 1400), random.randint(40, 1400)) for _ in range(100)]
    for number, size in enumerate(sizes):
        mode, extension = kinds[number % len(kinds)]
        picture = Image.fromarray(values(number, (size[1] // 4, size[0] // 4, 3), "uint8")).resize(size)
        picture.convert(mode).save(folder / f"{number}-{size[0]}x{size[1]}-{mode}.{extension}")
    return sorted(folder.iterdir())


def test_torchvision_resize_and_centre_crop(cli, tmp_path, device):
    kinds = [("RGB", "jpg"), ("L", "jpg"), ("CMYK", "jpg"), ("RGB", "png"), ("P", "png"), ("RGBA", "png")]
    paths = pictures(tmp_path / "in", kinds)
    assert (
        cli("resize", "in", "-o", "out", "--format", "npy", "--device", device, *IMAGENET.split()).code == 0
    )
    recipe = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    for path in paths:
        expected = np.asarray(recipe(Image.open(path).convert("RGB")))
        np.testing.assert_array_equal(np.load(f"out/{path.stem}.npy"), expected, path.name, strict=True)


def test_yolo_letterbox(cli, tmp_path, device):
    paths = pictures(tmp_path / "in", [("RGB", "jpg"), ("L", "jpg"), ("RGB", "png")])
    assert (
        cli("resize", "in", "-o", "out", "--format", "npy", "--device", device, *LETTERBOX.split()).code == 0
    )
    for path in paths:
        image = cv2.imread(str(path))[..., ::-1]
        height, width = (round(side * 640 / max(image.shape[:2])) for side in image.shape[:2])
        top, left = (640 - height) // 2, (640 - width) // 2
        resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
        border = top, 640 - height - top, left, 640 - width - left
        expected = cv2.copyMakeBorder(resized, *border, cv2.BORDER_CONSTANT, value=(114, 114, 114))
        np.testing.assert_array_equal(np.load(f"out/{path.stem}.npy"), expected, path.name, strict=True)
