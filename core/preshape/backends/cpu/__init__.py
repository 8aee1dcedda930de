"""The `cpu` device: numba kernels that release the GIL, compiled on first use and cached."""

from preshape.backends.cpu.gather import gather
from preshape.backends.cpu.resample import resample
from preshape.backends.cpu.suppress import soft_suppress, suppress
from preshape.backends.host import adopt, convert, deliver, frames

__all__ = ["adopt", "convert", "deliver", "frames", "gather", "resample", "soft_suppress", "suppress"]
