"""The `cuda` device: numba.cuda kernels. Importing it raises `UnavailableError` where they cannot run."""

from functools import partial

from preshape.backends.cuda.arrays import gather
from preshape.backends.cuda.cast import convert
from preshape.backends.cuda.compose import compose
from preshape.backends.cuda.exchange import adopt, beside, deliver, resident
from preshape.backends.cuda.frames import frames
from preshape.backends.cuda.mel import mel
from preshape.backends.cuda.merge import merge
from preshape.backends.cuda.paste import paste
from preshape.backends.cuda.resample import resample
from preshape.backends.cuda.scale import scale
from preshape.backends.cuda.suppress import suppress
from preshape.backends.cuda.trials import describe
from preshape.backends.cutting import cut_with
from preshape.backends.host import column_maxima

cut = partial(cut_with, compose, paste)

__all__ = [
    "adopt",
    "beside",
    "column_maxima",
    "compose",
    "convert",
    "cut",
    "deliver",
    "describe",
    "frames",
    "gather",
    "mel",
    "merge",
    "paste",
    "resample",
    "resident",
    "scale",
    "suppress",
]
