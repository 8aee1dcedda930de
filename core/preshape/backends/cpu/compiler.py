"""From a kernel's source to machine code that stands alone: numba's LLVM, behind an entry of our own."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba
import numpy as np
from llvmlite import binding, ir

from preshape.backends.cpu import target
from preshape.backends.cpu.kernels.declaring import NO_WRAPPERS, OPTIONS, Definition, Input
from preshape.backends.cpu.loader import C_SYMBOLS, ENTRY, PYTHON_SYMBOLS
from preshape.errors import UnavailableError, option

_INT, _LONG, _POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
_NULL = _POINTER(None)
# The start of a `Py_buffer`, and room for the rest.
_BUFFER = ir.LiteralStructType([_POINTER, _POINTER, _LONG, ir.ArrayType(_LONG, 8)])
_READS, _WRITES = 0, 1
_FINISHED = 0, -2
"""The statuses with which numba's functions return a value, and None."""


class Source:
    """A kernel, with the types of its arguments."""

    def __init__(self, name: str, constants: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        _require_same_settings()
        module, _, function = name.partition(".")
        found = getattr(importlib.import_module(f"preshape.backends.cpu.kernels.{module}"), function)
        self._function: Definition = found(*constants) if constants else found
        *hints, returned = self._function.__annotations__.values()
        types = (_type(argument, hint) for argument, hint in zip(arguments, hints, strict=True))
        self._signature = (numba.int64 if returned is int else numba.void)(*types)

    def machine_code(self) -> bytes:
        """Raises `LookupError` if numba's code is not of the form that the entry relies on."""
        compiled = numba.njit(self._signature, **NO_WRAPPERS, **OPTIONS)(self._function)
        module = binding.parse_assembly(compiled.inspect_llvm(self._signature.args))
        [kernel] = (each for each in module.functions if _is_exported(each))
        entry, parameters = _entry(kernel.name, self._signature.args)
        if [_kind(each.type) for each in kernel.arguments] != [_kind(each) for each in parameters]:
            raise LookupError("numba passes arguments in another way")
        entry.triple, entry.data_layout = module.triple, module.data_layout
        module.link_in(binding.parse_assembly(str(entry)))
        for each in (*module.functions, *module.global_variables):
            if not each.is_declaration:
                each.linkage = "external" if each.name == ENTRY else "internal"
            elif not each.name.startswith("llvm.") and each.name not in (*C_SYMBOLS, *PYTHON_SYMBOLS):
                raise LookupError(f"the kernel calls {each.name}")
        module.verify()
        return bytes(target.new_machine().emit_object(module))

    def in_process(self) -> Callable[[tuple[Any, ...]], int]:
        """The kernel as numba itself runs it, which cannot be saved."""
        compiled = numba.njit(self._signature, **OPTIONS)(self._function)
        return lambda arguments: cast(int, compiled(*arguments))


def _require_same_settings() -> None:
    """LLVM ends the process on an instruction that its target lacks, and numba also reads a settings file."""
    features, plain = numba.config.CPU_FEATURES, target.X86 not in ("avx2", "avx512")
    same_features = (plain or numba.config.ENABLE_AVX) if features is None else features == target.FEATURES
    if numba.config.DISABLE_JIT or not same_features:
        raise UnavailableError(
            "numba's settings differ from the NUMBA_ variables that the process started with, so no kernel "
            f"can be compiled; set them in the environment, or use {option('device', 'numpy')}"
        )


def _type(argument: Any, hint: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return numba.types.Array(numba.from_dtype(argument.dtype), 1, "C", readonly=hint is Input)
    return numba.typeof(argument)


def _is_exported(function: Any) -> bool:
    return not function.is_declaration and function.linkage == binding.Linkage.external


def _kind(parameter: Any) -> str:
    return "ptr" if str(parameter).endswith("*") else str(parameter)


def _entry(kernel: str, types: tuple[Any, ...]) -> tuple[ir.Module, list[ir.Type]]:
    """A function that unpacks a tuple and calls `kernel` without the GIL, and the kernel's parameters."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER]), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    view, result, exception = (builder.alloca(each) for each in (_BUFFER, _LONG, _POINTER))
    builder.store(_LONG(0), result)

    def call(name: str, returned: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(returned, [each.type for each in arguments])
        return builder.call(module.globals.get(name) or ir.Function(module, signature, name), arguments)

    def fail_on_error() -> None:
        with builder.if_then(builder.icmp_unsigned("!=", call("PyErr_Occurred", _POINTER), _NULL), False):
            builder.ret(_NULL)

    def unpacked(value: Any, kind: Any) -> Iterator[Any]:
        if isinstance(kind, numba.types.BaseTuple):
            for index, each in enumerate(kind):
                item = call("PyTuple_GetItem", _POINTER, value, _LONG(index))
                fail_on_error()
                yield from unpacked(item, each)
        elif isinstance(kind, numba.types.Array):
            call("PyObject_GetBuffer", _INT, value, view, _INT(_WRITES if kind.mutable else _READS))
            fail_on_error()
            data, size = (builder.extract_value(builder.load(view), field) for field in (0, 2))
            call("PyBuffer_Release", ir.VoidType(), view)  # the tuple keeps the array alive
            itemsize = _LONG(kind.dtype.bitwidth // 8)
            count = builder.udiv(size, itemsize)
            yield from (
                _NULL,
                _NULL,
                count,
                itemsize,
                data,
                count,
                itemsize,
            )  # two owners, ..., shape, stride
        elif isinstance(kind, numba.types.Boolean):
            yield builder.trunc(call("PyObject_IsTrue", _INT, value), ir.IntType(8))
        elif isinstance(kind, numba.types.Float):
            number = call("PyFloat_AsDouble", ir.DoubleType(), value)
            yield builder.fptrunc(number, ir.FloatType()) if kind.bitwidth == 32 else number
        else:
            yield builder.trunc(call("PyLong_AsLongLong", _LONG, value), ir.IntType(kind.bitwidth))

    arguments = [result, exception, *unpacked(function.args[0], numba.types.Tuple(types))]
    fail_on_error()
    thread = call("PyEval_SaveThread", _POINTER)
    status = call(kernel, _INT, *arguments)
    call("PyEval_RestoreThread", ir.VoidType(), thread)
    with builder.if_then(builder.and_(*(builder.icmp_signed("!=", status, _INT(n)) for n in _FINISHED))):
        # Only bounds checking raises.
        index_error = builder.load(ir.GlobalVariable(module, _POINTER, "PyExc_IndexError"))
        call("PyErr_SetNone", ir.VoidType(), index_error)
        builder.ret(_NULL)
    builder.ret(call("PyLong_FromLongLong", _POINTER, builder.load(result)))
    return module, [each.type for each in arguments]
