"""`python -m tests.cuda.installs [TORCH_VERSION...]`: each extra works beside the packages that torch pins.

For each torch, it resolves the two together, and then installs the extra and those of torch's requirements
that bear on it, in both orders. Each time, the pins must survive and a kernel must compile and assemble.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TORCHES = ["2.8", "2.9", "2.10", "2.11", "2.12", "2.13", "2.14", "2.15", "2.16"]
SHARED = r"(?m)^(?:cuda-bindings|nvidia-(?:cuda-nvrtc|cuda-runtime|nvjitlink|nvvm)(?:-cu12)?)==\S+"
ASSEMBLE = """
import sys, numpy, preshape
from tests.cuda.mock_driver import MOCK
MOCK.install()
MOCK.cuModuleLoadData = lambda code: sys.exit(not code.startswith(b"\\x7fELF"))
preshape.resize(numpy.zeros((32, 32, 3), numpy.uint8), 9, device="cuda")
sys.exit("no kernel was loaded")
"""


def uv(*arguments, stdin=None):
    command = [sys.executable, "-m", "uv", "-q", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def pins_of(torch):
    """The extra for this torch, and the oldest and the newest libraries that it admits."""
    resolve = [
        "pip",
        "compile",
        "--no-header",
        "--no-annotate",
        "--python-platform",
        "x86_64-manylinux_2_28",
        "-",
    ]
    newest = re.findall(SHARED, uv(*resolve, stdin=f"torch=={torch}.*"))
    extra = f"{ROOT}[cuda{12 if '-cu12' in ''.join(newest) else 13}]"
    uv(*resolve, stdin=f"torch=={torch}.*\n{extra}")
    loose = [f"{pin.partition('==')[0]}>=13.0.1" for pin in newest if pin.startswith("cuda-bindings==13")]
    oldest = uv(*resolve, "--resolution", "lowest-direct", stdin="\n".join([f"torch=={torch}.*", *loose]))
    return {(extra, tuple(each)) for each in (newest, re.findall(SHARED, oldest))}


def check(steps, pins):
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "venv/bin/python")
        uv("venv", "--python", sys.executable, python.parents[1])
        for requirements in steps:
            uv("pip", "install", "--python", python, *requirements)
        installed = uv("pip", "freeze", "--python", python).split()
        assert set(pins) <= set(installed), f"the extra replaced one of {pins}"
        uv("pip", "check", "--python", python)
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": ""}
        subprocess.run([python, "-c", ASSEMBLE], cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    done = set()
    for torch in sys.argv[1:] or TORCHES:
        for extra, pins in sorted(pins_of(torch) - done):
            check([pins, [extra]], pins)
            check([[extra], pins], pins)
            done.add((extra, pins))
        print(f"torch {torch}: passed", flush=True)
