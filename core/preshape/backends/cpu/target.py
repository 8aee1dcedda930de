"""The processor that kernels are compiled for, chosen by numba's settings but without importing it."""

import contextlib
import os

from llvmlite import binding

# numba turns AVX off on these.
_WITHOUT_AVX = ("corei7-avx", "core-avx-i", "sandybridge", "ivybridge", "nocona")


def _setting(name: str, default: bool) -> bool:
    try:
        return bool(int(os.environ[name]))
    except (KeyError, ValueError):
        return default


def _features() -> str:
    if (named := os.environ.get("NUMBA_CPU_FEATURES")) is not None or CPU.lower() == "generic":
        return named or ""
    found: dict[str, bool] = {}
    with contextlib.suppress(RuntimeError):
        found = binding.get_host_cpu_features()
    with_avx = _setting("NUMBA_ENABLE_AVX", CPU not in _WITHOUT_AVX)
    return ",".join(
        ("+" if present and (with_avx or not name.startswith("avx")) else "-") + name
        for name, present in sorted(found.items())
    )


def _x86_family() -> str | None:
    if not TRIPLE.startswith("x86_64"):
        return None
    enabled = FEATURES.split(",")
    return "avx512" if "+avx512bw" in enabled else "avx2" if "+avx2" in enabled else "sse2"


JIT_DISABLED = _setting("NUMBA_DISABLE_JIT", False)
CHECKS_BOUNDS = _setting("NUMBA_BOUNDSCHECK", False)
TRIPLE: str = binding.get_process_triple()
CPU: str = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = _features()
X86 = _x86_family()


def new_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    relocation = "static" if X86 else "default"
    return binding.Target.from_triple(TRIPLE).create_target_machine(
        CPU, FEATURES, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
