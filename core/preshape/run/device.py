"""`--device auto`: NumPy until the run is large enough to repay loading the compiled kernels."""

import os
import sys
from dataclasses import dataclass

from preshape.backends import costs, load_backend
from preshape.backends.kernel_folders import has_cached_kernels
from preshape.machine import usable_cores

_FILES_THAT_REPAY_KERNELS = 256
_JIT_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


@dataclass
class DeviceChoice:
    name: str
    files: int = 1
    """How many this process will work on."""
    threads: int = 1
    """How many a job may start: all cores while there are few jobs, so that none idles during the last."""
    _seconds_on_numpy: float = 0.0

    def plan_for(self, files: int, cores: int | None) -> None:
        cores = cores or usable_cores()
        self.files, self.threads = files, min(cores, -(-4 * cores // files))

    def pick(self, numpy_seconds: float) -> str:
        """The device for a file on which the `numpy` device would lose about this much time to `cpu`.

        A file's size on disk says little about its work, so the choice is made once it is decoded, taking
        it as typical of the run.
        """
        if self.name != "auto":
            return self.name
        if _JIT_DISABLED:
            return "numpy"
        if "preshape.backends.cpu" in sys.modules:
            return "cpu"
        numpy_seconds += costs.PER_FILE if numpy_seconds else 0
        self._seconds_on_numpy += numpy_seconds
        lost = max(numpy_seconds * self.files, self._seconds_on_numpy)
        repays = lost > costs.FILLING_THE_CACHE or (lost > costs.LOADING_KERNELS and has_cached_kernels())
        return "cpu" if repays else "numpy"

    def share(self, workers: int, *, forks: bool) -> None:
        """Prepare for worker processes, each of which will choose for itself.

        With a core each they load LLVM side by side, if they need it. Otherwise it is loaded here, once.
        """
        crowded = workers > usable_cores() and self.files >= _FILES_THAT_REPAY_KERNELS and not _JIT_DISABLED
        if forks and (self.name == "cpu" or (self.name == "auto" and crowded)):
            load_backend("cpu")
        self.files = -(-self.files // workers)
