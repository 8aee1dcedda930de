"""What kernels need beyond plain Python, as the compiler sees it. `simulated_instructions` is its twin.

Kernels address memory by the byte, which serves any strides and lets one kernel use several access widths.
A `kind` is a NumPy scalar type. Integers are 64 bits wide unless `narrow` says otherwise. Inner loops use
`while`, because `range` costs several instructions a turn.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic as _untyped_intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _untyped_intrinsic
_GLOBAL, _SHARED = 1, 3
_WIDEST = 16
_SHARED_NAME = "shared_memory"
_INT32 = ir.IntType(32)
_REGISTERS = {"i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}


def inlined(function: _Function) -> _Function:
    """A function that kernels call. Only when inlined can it be compiled without a GPU."""
    jitted: _Function = cuda.jit(device=True, inline="always")(function)
    return jitted


def _assembly(builder: Any, text: str, result: Any, *operands: Any) -> Any:
    kinds = [each.type for each in operands]
    constraints = "=" + ",".join(_REGISTERS[str(each)] for each in (result, *kinds))
    return builder.asm(ir.FunctionType(result, kinds), text, constraints, operands, side_effect=False)


def _pointer(builder: Any, address: Any, element: Any, space: int) -> Any:
    if space == _SHARED:
        address = builder.trunc(address, ir.IntType(32))
    return builder.inttoptr(address, element.as_pointer(space))


def _loader(space: int) -> Callable[..., Any]:
    def load(_: Any, address: Any, kind: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(builder, arguments[0], context.get_value_type(kind.dtype), space)
            return builder.load(pointer, align=kind.dtype.bitwidth // 8)

        return kind.dtype(types.int64, kind), emit

    return _intrinsic(load)


def _storer(space: int) -> Callable[..., Any]:
    def store(_: Any, address: Any, value: Any, kind: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(builder, arguments[0], arguments[1].type, space)
            builder.store(arguments[1], pointer, align=kind.dtype.bitwidth // 8)
            return context.get_dummy_value()

        return types.none(types.int64, kind.dtype, kind), emit

    return _intrinsic(store)


def _vector_loader(space: int, count: int) -> Callable[..., Any]:
    def load(_: Any, address: Any, kind: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = ir.VectorType(context.get_value_type(kind.dtype), count)
            pointer = _pointer(builder, arguments[0], vector, space)
            loaded = builder.load(pointer, align=min(count * kind.dtype.bitwidth // 8, _WIDEST))
            values = [builder.extract_element(loaded, _INT32(n)) for n in range(count)]
            return context.make_tuple(builder, signature.return_type, values)

        return types.UniTuple(kind.dtype, count)(types.int64, kind), emit

    return _intrinsic(load)


def _updater(operation: str, space: int) -> Callable[..., Any]:
    def update(_: Any, address: Any, value: Any, kind: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(builder, arguments[0], arguments[1].type, space)
            return builder.atomic_rmw(operation, pointer, arguments[1], "monotonic")

        return kind.dtype(types.int64, kind.dtype, kind), emit

    return _intrinsic(update)


load, load_shared = _loader(_GLOBAL), _loader(_SHARED)
store, store_shared = _storer(_GLOBAL), _storer(_SHARED)
# Neighbours in one access, aligned to their joint size or to 16 bytes.
load_two, load_four = _vector_loader(_GLOBAL, 2), _vector_loader(_GLOBAL, 4)
load_four_shared = _vector_loader(_SHARED, 4)
# Each gives the value that it replaced.
atomic_or, atomic_or_shared = _updater("or", _GLOBAL), _updater("or", _SHARED)
atomic_add_shared = _updater("add", _SHARED)
barrier = cuda.syncthreads
"""For inlined functions of other files than their kernel's, where the simulator does not provide `cuda`."""


@_intrinsic
def store_four(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(arguments[1].type, 4)(None)
        for n in range(4):
            vector = builder.insert_element(vector, arguments[1 + n], _INT32(n))
        pointer = _pointer(builder, arguments[0], vector.type, _GLOBAL)
        builder.store(vector, pointer, align=min(kind.dtype.bitwidth // 2, _WIDEST))
        return context.get_dummy_value()

    return types.none(types.int64, *[kind.dtype] * 4, kind), emit


def _effect(context: Any, builder: Any, text: str, *operands: Any) -> Any:
    kinds = [each.type for each in operands]
    constraints = ",".join([*(_REGISTERS[str(each)] for each in kinds), "~{memory}"])
    builder.asm(ir.FunctionType(ir.VoidType(), kinds), text, constraints, operands, side_effect=True)
    return context.get_dummy_value()


@_intrinsic
def start_copy(_: Any, shared: Any, address: Any) -> Any:
    """Begin to copy 16 aligned bytes to shared memory. They are there after `finish_copies`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _effect(context, builder, "cp.async.cg.shared.global [$0], [$1], 16;", *arguments)

    return types.none(types.int32, types.int64), emit


@_intrinsic
def finish_copies(_: Any) -> Any:
    """Wait for this thread's copies."""
    return types.none(), lambda context, builder, *_: _effect(context, builder, "cp.async.wait_all;")


@_intrinsic
def keep_rolled(_: Any) -> Any:
    """First in the body of a loop so short that unrolling it costs more than it saves."""
    return types.none(), lambda context, builder, *_: _effect(context, builder, r".pragma \22nounroll\22;")


def registers(count: int, kind: Any) -> Callable[[], Any]:
    """Gives a function that makes a list. It stays in registers if its loops have constant lengths."""
    element = getattr(types, np.dtype(kind).name)

    def reserve(_: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return cgutils.alloca_once(builder, context.get_value_type(element), count)

        return types.CPointer(element)(), emit

    return _intrinsic(reserve)


@_intrinsic
def shared_start(_: Any) -> Any:
    """The address of the shared memory that the launch asked for: a multiple of 16."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if (memory := builder.module.globals.get(_SHARED_NAME)) is None:
            memory = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), 0), _SHARED_NAME, _SHARED)
            memory.linkage, memory.align = "external", _WIDEST
        return builder.ptrtoint(memory, ir.IntType(32))

    return types.int32(), emit


@_intrinsic
def raise_to(_: Any, address: Any, value: Any) -> Any:
    """Atomically make the int32 at `address` at least `value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(builder, arguments[0], ir.IntType(32), _GLOBAL)
        builder.atomic_rmw("max", pointer, arguments[1], "monotonic")
        return context.get_dummy_value()

    return types.none(types.int64, types.int32), emit


@_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """A float product with an explicit rounding, which no later stage may fuse with a sum."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _assembly(builder, f"mul.rn.f{left.bitwidth} $0, $1, $2;", arguments[0].type, *arguments)

    return (left(left, right), emit) if left == right else None


@_intrinsic
def ratio(_: Any, left: Any, right: Any) -> Any:
    """A float quotient. numba's own ends the thread where the divisor is zero."""
    return left(left, left), lambda context, builder, signature, arguments: builder.fdiv(*arguments)


@_intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    """The quotient of integers that are not negative, without the sign tests of `//`."""
    kind = types.int32 if left == right == types.int32 else types.int64
    return kind(kind, kind), lambda context, builder, signature, arguments: builder.udiv(*arguments)


@_intrinsic
def narrow(_: Any, value: Any) -> Any:
    """An integer that fits 32 bits, on which a GPU computes at twice the speed."""
    return types.int32(types.int32), lambda context, builder, signature, arguments: arguments[0]


@_intrinsic
def shift_down(_: Any, value: Any, bits: Any) -> Any:
    """`value >> bits` for a narrow value, which numba would widen first."""
    signature = types.int32(types.int32, types.int32)
    return signature, lambda context, builder, signature, arguments: builder.ashr(*arguments)


@_intrinsic
def advance(_: Any, base: Any, index: Any, stride: Any) -> Any:
    """`base + index * stride` for a narrow index and stride, as wide as `base`.

    One instruction, which the compiler would otherwise take apart and repeat inside loops.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text = f"mad.{'lo' if base == types.int32 else 'wide'}.s32 $0, $2, $3, $1;"
        return _assembly(builder, text, arguments[0].type, *arguments)

    return base(base, types.int32, types.int32), emit


@_intrinsic
def unchanged(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, arguments: arguments[0]


@_intrinsic
def count_bits(_: Any, word: Any) -> Any:
    kind = types.uint64 if word == types.uint64 else types.uint32

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.trunc(builder.ctpop(*arguments), _INT32)

    return types.int32(kind), emit


@_intrinsic
def reinterpret(_: Any, value: Any, kind: Any) -> Any:
    """The same bits as a `kind`. A wider integer gives its low bits, and a narrower one gets zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, whole = (
            builder.bitcast(arguments[0], ir.IntType(value.bitwidth)),
            ir.IntType(kind.dtype.bitwidth),
        )
        bits = builder.trunc(bits, whole) if value.bitwidth > whole.width else builder.zext(bits, whole)
        return builder.bitcast(bits, context.get_value_type(kind.dtype))

    return kind.dtype(value, kind), emit


@_intrinsic
def cast(_: Any, value: Any, kind: Any) -> Any:
    """`value` as a `kind`. A float becomes an integer rounded half to even and clamped."""
    result = kind.dtype

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(value, types.Integer) and value.bitwidth < 32 and result == types.float32:
            # Recent GPUs convert from 32 bits faster than from 16, which the compiler would pick.
            widened = context.cast(builder, arguments[0], value, types.int32)
            return _assembly(builder, "cvt.rn.f32.s32 $0, $1;", ir.FloatType(), widened)
        if not (isinstance(value, types.Float) and isinstance(result, types.Integer)):
            return context.cast(builder, arguments[0], value, result)
        # The instruction clamps to the range of the type that it names, and extends that to its register.
        text = f"cvt.rni.{'s' if result.signed else 'u'}{result.bitwidth}.f{value.bitwidth} $0, $1;"
        rounded = _assembly(builder, text, ir.IntType(max(result.bitwidth, 32)), arguments[0])
        return builder.trunc(rounded, ir.IntType(result.bitwidth))

    return result(value, kind), emit


@_intrinsic
def from_half(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _assembly(builder, "cvt.f32.f16 $0, $1;", ir.FloatType(), *arguments)

    return types.float32(types.uint16), emit


@_intrinsic
def to_half(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _assembly(builder, f"cvt.rn.f16.f{real.bitwidth} $0, $1;", ir.IntType(16), *arguments)

    # A float64 would be rounded twice by way of float32. No integer that a half can hold is.
    real = types.float64 if value == types.float64 else types.float32
    return types.uint16(real), emit
