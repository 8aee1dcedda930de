"""`python -m tests.cuda.launch TARGET [pytest's arguments]`: the target is fixed when numba is imported."""

import os
import sys

import pytest


def hide_numba_cuda():
    """As if the package were not installed, which leaves the CUDA target inside numba."""
    sys.meta_path[:] = [each for each in sys.meta_path if type(each).__name__ != "NumbaCudaFinder"]
    sys.modules["numba_cuda"] = None


def translate_once():
    """Nearly all of a compilation turns Python into LLVM IR, which is the same for every capability."""
    from numba.cuda import compiler

    translate, translated = getattr(compiler, "_compile_pyfunc_with_fixup", None), {}

    def remembered(function, signature, **options):
        if (function, signature) not in translated:
            translated[function, signature] = translate(function, signature, **options)
        return translated[function, signature]

    compiler._compile_pyfunc_with_fixup = remembered


class Target:
    def __init__(self, name):
        self.name = name

    def pytest_sessionstart(self):
        os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(self.name.endswith("simulator")))
        if self.name == "bare-simulator":
            hide_numba_cuda()
        elif self.name == "mock":
            from tests.cuda.mock_driver import MOCK

            MOCK.install()
            translate_once()


if __name__ == "__main__":
    # The simulator's scheduler spins while threads wait at a barrier.
    sys.setswitchinterval(1e-4)
    # The library never prints, so a warning is a fault.
    strict = ["-W", "error", "-W", "ignore:Skipping collection"]
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *strict, *sys.argv[2:]], [Target(sys.argv[1])]))
