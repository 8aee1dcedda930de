"""From a kernel and its arguments to machine code and packed parameters. None of it needs a GPU."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cuda.bindings import nvjitlink
from numba import cuda
from numba.cuda.cudadrv import nvvm
from numba.cuda.typing.typeof import typeof

from preshape.errors import UnavailableError

Capability = tuple[int, int]
PARAMETER_SIZE = 8
_FORMATS: dict[type, str] = {int: "q", np.float32: "f4x", np.float64: "d"}


def require_toolkit(capability: Capability, driver_major: int) -> None:
    try:
        toolkit = nvjitlink.version()[0]
        nvvm.NVVM()
    except Exception as error:  # each loader has an error type of its own
        raise UnavailableError(
            "cuda needs NVIDIA's NVVM and nvJitLink libraries: install preshape[cuda12] or preshape[cuda13]"
        ) from error
    if toolkit > driver_major:
        raise UnavailableError(
            f"the NVIDIA driver supports CUDA {driver_major}, and the installed libraries are CUDA {toolkit}: "
            "update the driver, or install the extra that matches it"
        )
    try:
        nvjitlink.destroy(_linker(capability))
    except nvjitlink.nvJitLinkError as error:
        raise UnavailableError(
            f"CUDA {toolkit} cannot compile for this GPU's compute capability, {capability[0]}.{capability[1]}"
        ) from error


def compile_ptx(kernel: Callable[..., None], arguments: tuple[Any, ...], capability: Capability) -> str:
    ptx: str = cuda.compile_ptx(kernel, tuple(map(typeof, arguments)), cc=capability, debug=False, opt=True)[
        0
    ]
    return ptx


def assemble(ptx: str, capability: Capability) -> bytes:
    """Done here, because a driver older than the toolkit loads its machine code but refuses its PTX."""
    linker, source = _linker(capability), ptx.encode() + b"\0"
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)


def parameter_layout(arguments: tuple[Any, ...]) -> struct.Struct:
    """A slot of `PARAMETER_SIZE` bytes for each of `parameters`."""
    return struct.Struct("=" + "".join(_FORMATS[type(each)] for each in parameters(arguments)))


def parameters(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """numba passes each field of a tuple as a parameter of its own."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from argument
        else:
            yield argument


def _linker(capability: Capability) -> int:
    linker: int = nvjitlink.create(1, [f"-arch=sm_{capability[0]}{capability[1]}"])
    return linker
