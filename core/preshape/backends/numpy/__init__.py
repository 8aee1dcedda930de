"""The `numpy` device: short, plain, and ready without a compiler."""

from preshape.backends.host import adopt, convert, deliver, frames
from preshape.backends.numpy.gather import gather
from preshape.backends.numpy.resample import resample
from preshape.backends.numpy.suppress import soft_suppress, suppress

__all__ = ["adopt", "convert", "deliver", "frames", "gather", "resample", "soft_suppress", "suppress"]
