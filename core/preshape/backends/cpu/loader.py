"""From machine code to a function that Python can call. It needs LLVM's linker, and nothing of numba."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import binding

from preshape.backends.cpu.target import new_machine

ENTRY = "preshape_kernel"
"""The function that takes a tuple of the arguments."""
PYTHON_SYMBOLS = (
    *("PyTuple_GetItem", "PyObject_GetBuffer", "PyBuffer_Release", "PyObject_IsTrue", "PyLong_AsLongLong"),
    *("PyFloat_AsDouble", "PyLong_FromLongLong", "PyEval_SaveThread", "PyEval_RestoreThread"),
    *("PyErr_Occurred", "PyErr_SetNone", "PyExc_IndexError"),
)
C_SYMBOLS = ("memcpy", "memmove", "memset", "exp", "exp2", "pow", "ldexp", "rint", "rintf", "__chkstk")
"""What a kernel may call besides, or LLVM for it."""

_engines: list[binding.ExecutionEngine] = []
"""They own the code."""


def load(code: bytes) -> Callable[[tuple[Any, ...]], int]:
    """Raises `LookupError` for a missing symbol, on which LLVM would end the process."""
    engine = binding.create_mcjit_compiler(empty := binding.parse_assembly(""), new_machine())
    engine.remove_module(empty)  # compiling even nothing takes longer than all the rest
    for name in PYTHON_SYMBOLS:
        binding.add_symbol(name, ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)))
    for name in C_SYMBOLS:
        if f"{name}\0".encode() in code and not binding.address_of_symbol(name):
            raise LookupError(f"the C library's {name} cannot be found")
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    if not (address := engine.get_function_address(ENTRY)):
        raise LookupError(f"the code has no {ENTRY}")
    _engines.append(engine)
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(address)
