"""JPEG's own error hides the small differences between rules, but the same pixels compress the same way."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.sources import Source, open_source

Compress = Callable[[NDArray[Any]], NDArray[Any]]
"""From a batch of one picture to what is left of it after saving and reading."""


def compress_like(file: Source) -> Compress:
    """With the quantisation tables and the subsampling of this JPEG."""
    from PIL import Image, JpegImagePlugin

    with open_source(file) as data, JpegImagePlugin.JpegImageFile(data) as model:
        tables, subsampling = model.quantization, JpegImagePlugin.get_sampling(model)

    def compress(batch: NDArray[Any]) -> NDArray[Any]:
        pixels = batch[0, ..., 0] if batch.shape[3] == 1 else batch[0]
        data = io.BytesIO()
        Image.fromarray(pixels).save(data, "JPEG", qtables=tables, subsampling=subsampling)
        data.seek(0)
        return np.asarray(JpegImagePlugin.JpegImageFile(data)).reshape(batch.shape)

    return compress
