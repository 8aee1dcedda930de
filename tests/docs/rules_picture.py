"""docs/images/rules.png: how the resize rules differ on one detail of the sample photograph."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import preshape

ROOT = Path(__file__).parents[2]
SIZE, ZOOM, GAP, CAPTION = 26, 8, 8, 40
ROWS = {
    "area": [{"like": "tf"}, {"like": "torch", "dtype": "float32"}, {"like": "opencv"}, {"like": "pillow"}],
    "nearest": [{"like": "tf"}, {"like": "torch"}, {"like": "opencv"}, {"like": "pillow"}],
    "bilinear": [
        {"like": "tf"},
        {"like": "torch", "antialias": True},
        {"like": "opencv"},
        {"like": "pillow"},
    ],
}

if __name__ == "__main__":
    detail = np.asarray(Image.open(ROOT / "samples/astronaut.jpg"))[338:432, 125:219]
    reference, side = preshape.resize(detail, (SIZE, SIZE), device="numpy").astype(int), SIZE * ZOOM
    sheet = Image.new("RGB", (4 * (side + GAP) + GAP, 3 * (side + CAPTION) + GAP), "white")
    for row, (method, rules) in enumerate(ROWS.items()):
        for column, rule in enumerate(rules):
            small = np.rint(preshape.resize(detail, (SIZE, SIZE), method=method, **rule, device="numpy"))
            left, top = GAP + column * (side + GAP), GAP + row * (side + CAPTION)
            sheet.paste(Image.fromarray(small.astype(np.uint8).repeat(ZOOM, 0).repeat(ZOOM, 1)), (left, top))
            name = f"{rule['like']} {method}{', antialiased' * ('antialias' in rule)}"
            caption = f"{name}\nup to {np.abs(small - reference).max():.0f} levels from tf area"
            ImageDraw.Draw(sheet).text((left, top + side + 2), caption, "black", font_size=13, spacing=2)
    sheet.save(ROOT / "docs/images/rules.png", optimize=True)
