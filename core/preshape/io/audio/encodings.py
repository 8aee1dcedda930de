"""The ways a file can store a sample exactly. Every other encoding is lossy."""

from typing import Any, NamedTuple

import numpy as np


class Encoding(NamedTuple):
    dtype: str
    bits: int
    description: str


ENCODINGS = {
    "PCM_U8": Encoding("int16", 8, "8-bit"),
    "PCM_S8": Encoding("int16", 8, "8-bit"),
    "PCM_16": Encoding("int16", 16, "16-bit"),
    "PCM_24": Encoding("int32", 24, "24-bit"),
    "PCM_32": Encoding("int32", 32, "32-bit"),
    "FLOAT": Encoding("float32", 32, "float32"),
    "DOUBLE": Encoding("float64", 64, "float64"),
    # These two hold 8 bits of a 16-bit scale, and their decoded values encode to themselves.
    "ULAW": Encoding("int16", 16, "mu-law"),
    "ALAW": Encoding("int16", 16, "A-law"),
    "ALAC_16": Encoding("int16", 16, "16-bit"),
    "ALAC_24": Encoding("int32", 24, "24-bit"),
    "FLAC_16": Encoding("int16", 16, "16-bit"),
    "FLAC_24": Encoding("int32", 24, "24-bit"),
}
ENCODING_OF_DTYPE = {"int16": "PCM_16", "int32": "PCM_32", "float32": "FLOAT", "float64": "DOUBLE"}


def dtype_of(encoding: str) -> np.dtype[Any]:
    """The dtype of the decoded samples. ADPCM and the telephone codecs give 16 bits."""
    if encoding in ENCODINGS:
        return np.dtype(ENCODINGS[encoding].dtype)
    return np.dtype(
        "int16" if encoding.endswith("ADPCM") or encoding.startswith(("GSM", "G72")) else "float32"
    )
