"""The `cuda` device: numba.cuda kernels. Importing it raises `UnavailableError` where they cannot run."""

from preshape.backends.cuda.cast import convert
from preshape.backends.cuda.exchange import adopt, deliver, describe
from preshape.backends.cuda.frames import frames
from preshape.backends.cuda.gather import gather
from preshape.backends.cuda.merge import merge
from preshape.backends.cuda.resample import resample
from preshape.backends.cuda.suppress import suppress

__all__ = ["adopt", "convert", "deliver", "describe", "frames", "gather", "merge", "resample", "suppress"]
