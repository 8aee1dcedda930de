"""`save`, the counterpart of `load`."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.foreign import is_on_gpu
from preshape.errors import ArgumentError, FileError, Warn, describe_error, naming, option, warn_caller
from preshape.io.content import ARRAY_EXTENSIONS, write
from preshape.io.kinds import KIND_OF_EXTENSION
from preshape.io.picture import LOSSY_EXTENSIONS, WRITE_EXTENSIONS, picture_of_image, require_labels_kept
from preshape.ops.arguments import whole_number
from preshape.ops.resizing import is_pil_image
from preshape.paths import extension_of

_MOST_CHANNELS = 255


def save(
    path: str | os.PathLike[str], array: Any, *, sample_rate: int | None = None, quality: int | None = None
) -> None:
    """Write an array as the picture, recording, `.npy` or `.npz` that the file's extension names.

    The file appears whole or not at all, and missing folders are made. Raises `ValueError` for values that
    the format cannot hold, and warns of what it forces, such as flattened alpha.

    path: the file to write.
    array: for a picture HW, HWC, or NHWC for several frames, as `load` gives; or a PIL image. For audio
        (samples,) or (channels, samples); floats have a full scale of 1.
    sample_rate: in hertz. Audio needs it.
    quality: from 1 to 100, for JPEG, WebP and AVIF.
    """
    name = os.fsdecode(path)
    extension, warn = extension_of(name), naming(name, warn_caller)
    try:
        if is_on_gpu(array) and hasattr(array, "cpu"):
            array = array.cpu()
        values = np.asarray(array)
        if values.dtype.hasobject:
            raise ArgumentError("takes a rectangular array of numbers")
        if quality is not None and not (
            extension in LOSSY_EXTENSIONS and whole_number(quality, "quality", 1) <= 100
        ):
            raise ArgumentError(f"{option('quality')} is from 1 to 100, and only for JPEG, WebP and AVIF")
        is_audio = KIND_OF_EXTENSION.get(extension) == "audio"
        if is_audio != (sample_rate is not None):
            raise ArgumentError(
                f"{'needs a' if is_audio else 'is not audio, so it takes no'} {option('sample_rate')}"
            )
        if is_audio:
            _save_audio(name, values, whole_number(sample_rate, "sample_rate", 1), warn)
        elif extension in ARRAY_EXTENSIONS or extension in WRITE_EXTENSIONS:
            is_picture = is_pil_image(array) and extension in WRITE_EXTENSIONS  # with its palette or inks
            content = picture_of_image(array) if is_picture else values
            require_labels_kept(name, content, name, quality)
            write(name, content, quality=quality, warn=warn)
        else:
            known = ", ".join(sorted({*ARRAY_EXTENSIONS, *WRITE_EXTENSIONS, "flac", "wav"}))
            raise ArgumentError(f"its extension names no format that can be written, such as {known}")
    except (FileError, ValueError, TypeError) as error:
        raise ArgumentError(f"{name}: {describe_error(error)}") from error


def _save_audio(path: str, values: NDArray[Any], rate: int, warn: Warn) -> None:
    from preshape.io.audio.encodings import ENCODING_OF_DTYPE
    from preshape.io.audio.stream import AudioFormat
    from preshape.io.audio.writing import write_audio

    if values.ndim not in (1, 2) or values.dtype.name not in ENCODING_OF_DTYPE:
        raise ArgumentError(
            f"audio is (samples,) or (channels, samples) of {', '.join(ENCODING_OF_DTYPE)}, "
            f"not {values.shape} of {values.dtype}"
        )
    planes = np.atleast_2d(values.astype(values.dtype.newbyteorder("="), copy=False))
    # No format holds so many channels, so this is the other order, which soundfile gives.
    samples = planes if len(planes) > _MOST_CHANNELS else planes.T
    write_audio(
        path,
        np.ascontiguousarray(samples),
        AudioFormat("NPY", ENCODING_OF_DTYPE[values.dtype.name], rate, {}),
        warn,
    )
