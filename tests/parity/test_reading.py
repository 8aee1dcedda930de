"""The table of which framework turns which file, against the frameworks themselves."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.io.picture_makers import ORIENTED, TURNED_BY


def by_opencv(path):
    pixels = cv2.imread(path)  # which refuses a TIFF that it has turned
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) if pixels is None else pixels


def by_ultralytics(path):
    return pytest.importorskip("ultralytics.utils.patches").imread(path)


READERS = {
    "pillow": Image.open,
    "opencv": by_opencv,
    "timm": lambda path: Image.open(path).convert("RGB"),
    "transformers": lambda path: ImageOps.exif_transpose(Image.open(path)),
    "ultralytics": by_ultralytics,
}


@pytest.mark.parametrize("like", READERS)
def test_the_files_that_a_framework_turns(like, tmp_path):
    for name, make in ORIENTED.items():
        (tmp_path / name).write_bytes(make())
    turned = {name for name in ORIENTED if np.shape(READERS[like](str(tmp_path / name)))[0] == 24}
    assert turned == set(TURNED_BY[like])
