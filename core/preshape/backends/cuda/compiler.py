"""From a kernel and its arguments to machine code and packed parameters. None of it needs a GPU."""

import contextlib
import functools
import hashlib
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numba
import numba_cuda  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from cuda.bindings import nvjitlink  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda
from numba.cuda.cudadrv import nvvm
from numba.cuda.typing.typeof import typeof
from numba.misc import appdirs

from preshape.atomic import at_once, atomic_file
from preshape.backends.cuda.variants import Kernel
from preshape.errors import FileError, UnavailableError, describe_error

Capability = tuple[int, int]
_FORMATS: dict[type, str] = {int: "q", np.float32: "f4x", np.float64: "d"}
_COPIES_IN_BACKGROUND = (8, 0)
_PLAIN_COPY = r"{ .reg .b64 low, high; ld.global.v2.b64 {low, high}, \2; st.shared.v2.b64 \1, {low, high}; }"


def require_toolkit(capability: Capability, driver_major: int) -> None:
    try:
        toolkit = nvjitlink.version()[0]
        nvvm.NVVM()
    except Exception as error:  # each loader has an error type of its own
        raise UnavailableError(
            f"NVIDIA's NVVM or nvJitLink library fails to load: {describe_error(error)}; "
            "install the extra cuda12 or cuda13"
        ) from error
    if toolkit > driver_major:
        raise UnavailableError(
            f"the NVIDIA driver supports CUDA {driver_major}, and the libraries are CUDA {toolkit}: "
            "update the driver, or install the extra that matches it"
        )
    try:
        nvjitlink.destroy(_linker(capability))
    except nvjitlink.nvJitLinkError as error:
        raise UnavailableError(
            f"CUDA {toolkit} cannot compile for this GPU's capability, {capability[0]}.{capability[1]}"
        ) from error


def compile_ptx(kernel: Kernel, arguments: tuple[Any, ...], capability: Capability) -> str:
    """Takes seconds, so the result is kept beside numba's own cache, if that can be written."""
    signature = tuple(map(typeof, arguments))
    identity = repr((kernel.variant, str(signature), capability, _toolchain()))
    path = cached_path(identity.encode(), ".ptx")
    with contextlib.suppress(OSError):
        if (saved := path.read_text()).rstrip().endswith("}"):
            return saved
    ptx: str = cuda.compile_ptx(
        kernel.function, signature, cc=capability, debug=False, opt=True, launch_bounds=kernel.bounds
    )[0]
    if capability < _COPIES_IN_BACKGROUND:
        ptx = re.sub(
            r"cp\.async\.cg\S* (\S+), (\S+), 16;", _PLAIN_COPY, ptx.replace("cp.async.wait_all;", "")
        )
    keep(path, ptx)
    return ptx


def cached_path(identity: bytes, suffix: str) -> Path:
    folder = numba.config.CACHE_DIR or appdirs.user_cache_dir("numba", appauthor=False)
    return Path(folder, "preshape-cuda", hashlib.sha256(identity).hexdigest() + suffix)


def keep(path: Path, text: str) -> None:
    with contextlib.suppress(OSError, FileError), at_once(), atomic_file(str(path)) as file:
        file.write(text.encode())


@functools.cache
def _toolchain() -> tuple[object, ...]:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return zlib.crc32(sources), numba.__version__, numba_cuda.__version__, nvjitlink.version()


def assemble(ptx: str, capability: Capability) -> bytes:
    """Done here, because a driver older than the toolkit loads its machine code but refuses its PTX."""
    linker, source = _linker(capability), ptx.encode() + b"\0"
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
        return bytes(code)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        cause = " ".join(log.decode(errors="replace").replace("\0", "").split()) or str(error)
    finally:
        nvjitlink.destroy(linker)
    # torch pins nvJitLink and not NVVM, which is then the newer. Our kernels need nothing that PTX gained.
    known = re.search(r"current version is '([\d.]+)'", cause)
    if known and (older := re.sub(r"\.version \S+", f".version {known[1]}", ptx, count=1)) != ptx:
        return assemble(older, capability)
    made_by = re.search(r"release ([\d.]+)", ptx)
    raise UnavailableError(
        f"nvJitLink {'.'.join(map(str, nvjitlink.version()))} cannot assemble what NVVM "
        f"{made_by[1] if made_by else 'here'} compiled ({cause.replace(';', ',')}); "
        "install both from one CUDA release"
    )


def parameter_layout(arguments: tuple[Any, ...]) -> struct.Struct:
    """A slot of 8 bytes for each of `parameters`."""
    return struct.Struct("=" + "".join(_FORMATS[type(each)] for each in parameters(arguments)))


def parameters(arguments: tuple[Any, ...]) -> list[Any]:
    """numba passes each field of a tuple as a parameter of its own."""
    values: list[Any] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            values += argument
        else:
            values.append(argument)
    return values


def _linker(capability: Capability) -> int:
    linker: int = nvjitlink.create(1, [f"-arch=sm_{capability[0]}{capability[1]}"])
    return linker
