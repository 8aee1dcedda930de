"""COCO's run-length encoding: the lengths of runs of 0 and of 1, down each column in turn.

The compressed form is text. From the fourth on, a length is stored less the one two before it. Each number
takes five bits to a character, lowest first, in two's complement; a sixth bit says that more follow.
"""

import numpy as np
from numpy.typing import NDArray

_FIRST_CHARACTER = 48
_MORE, _SIGN, _BITS = 0x20, 0x10, 0x1F
_LONGEST_NUMBER = 12
_SHIFTS = 5 * np.arange(_LONGEST_NUMBER)


def decompress(text: str) -> NDArray[np.int64]:
    """Raises `ValueError` for text that is not in this form."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(codes):
        return codes
    if (codes >> 6).any() or codes[-1] & _MORE:
        raise ValueError("its text is not COCO's compressed form")
    lasts = np.flatnonzero(codes & _MORE == 0)
    lengths = np.diff(lasts, prepend=-1)
    if lengths.max() > _LONGEST_NUMBER:
        raise ValueError("a run is too long")
    firsts = lasts - lengths + 1
    places = np.arange(len(codes)) - np.repeat(firsts, lengths)
    counts: NDArray[np.int64] = np.add.reduceat((codes & _BITS) << 5 * places, firsts)
    counts -= (codes[lasts] & _SIGN) << 5 * lengths - 4
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def compress(counts: NDArray[np.int64]) -> str:
    numbers = counts.copy()
    numbers[3:] -= counts[1:-2]
    shifted = numbers[:, None] >> _SHIFTS
    has_more = (shifted < -_SIGN) | (shifted >= _SIGN)
    is_written = np.ones_like(has_more)
    is_written[:, 1:] = has_more[:, :-1]
    codes = (shifted & _BITS | has_more * _MORE)[is_written] + _FIRST_CHARACTER
    return str(codes.astype(np.uint8).tobytes(), "ascii")
