"""The `cpu` device: numba kernels that release the GIL, compiled on first use and cached."""

from preshape.backends.cpu.compose import compose
from preshape.backends.cpu.cut import cut
from preshape.backends.cpu.gather import gather
from preshape.backends.cpu.maxima import column_maxima
from preshape.backends.cpu.mel import mel
from preshape.backends.cpu.merge import merge
from preshape.backends.cpu.resample import resample
from preshape.backends.cpu.suppress import soft_suppress, suppress
from preshape.backends.host import adopt, convert, deliver, frames, paste, resident, scale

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
