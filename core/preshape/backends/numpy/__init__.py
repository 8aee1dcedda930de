"""The `numpy` device: short, plain, and ready without a compiler."""

from functools import partial

from preshape.backends.cutting import cut_with
from preshape.backends.host import adopt, column_maxima, convert, deliver, frames, paste, resident, scale
from preshape.backends.numpy.compose import compose
from preshape.backends.numpy.gather import gather
from preshape.backends.numpy.mel import mel
from preshape.backends.numpy.merge import merge
from preshape.backends.numpy.resample import resample
from preshape.backends.numpy.suppress import soft_suppress, suppress

cut = partial(cut_with, compose, paste)

__all__ = [
    "adopt",
    "column_maxima",
    "compose",
    "convert",
    "cut",
    "deliver",
    "frames",
    "gather",
    "mel",
    "merge",
    "paste",
    "resample",
    "resident",
    "scale",
    "soft_suppress",
    "suppress",
]
