"""What the figures were measured on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

_PACKAGES = (
    "numba numpy pillow tensorflow-cpu torch torchvision opencv-python-headless onnxruntime lsnms powerboxes "
    "cykooz.resizer soundfile librosa torchaudio transformers ultralytics sahi distributed"
)


def instruction_sets() -> dict[str, dict[str, str]]:
    """Those that this machine can run, widest first, with the settings that hold us and the peers to each."""
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx512bw" in flags:
        return {"AVX-512": {}, "AVX2": held_to_avx2()}
    return {"AVX2" if "avx2" in flags else "NEON" if "asimd" in flags else "SSE2": {}}


def held_to_avx2() -> dict[str, str]:
    from numpy._core._multiarray_umath import __cpu_dispatch__ as numpy_features

    return {
        "NUMBA_CPU_NAME": "x86-64-v3",
        "NUMBA_CPU_FEATURES": "+avx2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(
            each for each in numpy_features if re.match("AVX512|X86_V4", each)
        ),
        "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX",
        "OPENCV_IPP": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }


def hardware() -> str:
    description = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{key}\s*: (.*)", description) for key in ("model name", "cpu family"))
    processor = f"{name[1]} (family {family[1]})" if name and family else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, Linux, Python {platform.python_version()}"


def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _PACKAGES.split()}
