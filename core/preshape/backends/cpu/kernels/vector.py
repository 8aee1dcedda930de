"""A SIMD vector type for numba, in portable LLVM: arithmetic, comparisons and casts.

Each intrinsic gets numba types and returns a signature with a function that emits the instructions. No
instruction carries a fast-math flag, so LLVM neither fuses nor reorders float arithmetic.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from preshape.backends.cpu.kernels import x86
from preshape.backends.cpu.target import X86

Emitter = Callable[[Any, Any, Any, Any], Any]
Typed = tuple[Any, Emitter]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        )


extending.register_model(Vector)(_VectorModel)


def intrinsic(definition: Callable[..., Typed]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


def shuffled(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    )


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """`value` if it is a vector, else the number in every lane."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    one = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return shuffled(builder, one, one, [0] * vector.lanes)


def _pick(builder: Any, vector: Vector, test: str, first: Any, second: Any) -> Any:
    compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed
    return builder.select(compare(test, first, second), first, second)


def _packed_bytes(builder: Any, value: Any) -> Any:
    """LLVM would put the lanes back in order after every pack. Once at the end is enough."""
    if (count := value.type.count) > 32:
        halves = (shuffled(builder, value, value, range(at, at + count // 2)) for at in (0, count // 2))
        first, second = (_packed_bytes(builder, half) for half in halves)
        return shuffled(builder, first, second, range(count))
    quarters = [shuffled(builder, value, value, range(at, at + 8)) for at in range(0, 32, 8)]
    words = [x86.instruction(builder, "packssdw", 16, *quarters[at : at + 2]) for at in (0, 2)]
    packed = x86.instruction(builder, "packuswb", 8, *words)
    fours = builder.bitcast(packed, quarters[0].type)
    return builder.bitcast(shuffled(builder, fours, fours, (0, 4, 1, 5, 2, 6, 3, 7)), packed.type)


def _converted(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    """Floats become integers rounded half to even, which must fit int32; integers narrow by clamping."""
    kind = context.get_value_type(target)
    wider = target.dtype.bitwidth > source.dtype.bitwidth
    if source == target:
        return value
    if source.is_float and target.is_float:
        return (builder.fpext if wider else builder.fptrunc)(value, kind)
    whole = Vector(types.int32, source.lanes)
    if source.is_float:
        name = f"llvm.rint.v{source.lanes}f{source.dtype.bitwidth}"
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
        value = builder.fptosi(builder.call(rint, [value]), context.get_value_type(whole))
        return _converted(context, builder, value, whole, target)
    if target.is_float:
        return builder.sitofp(_converted(context, builder, value, source, whole), kind)
    if wider:
        return (builder.sext if source.dtype.signed else builder.zext)(value, kind)
    if (
        X86 == "avx2"
        and (source.dtype, target.dtype) == (types.int32, types.uint8)
        and source.lanes % 32 == 0
    ):
        return _packed_bytes(builder, value)
    for test, bound in ((">", target.dtype.minval), ("<", target.dtype.maxval)):
        value = _pick(builder, source, test, value, ir.Constant(value.type, [bound] * source.lanes))
    return builder.trunc(value, kind)


@intrinsic
def splat(_: Any, number: Any, lanes: Any) -> Typed:
    vector = Vector(types.unliteral(number), lanes.literal_value)
    return vector(number, lanes), lambda context, builder, _, args: _spread(
        context, builder, args[0], number, vector
    )


@intrinsic
def cast_like(_: Any, vector: Vector, example: Any) -> Typed:
    """Convert the lanes to the type of a number, or of an array's or a vector's elements."""
    target = Vector(getattr(example, "dtype", example), vector.lanes)
    return target(vector, example), lambda context, builder, _, args: _converted(
        context, builder, args[0], vector, target
    )


def _lanewise(emit: Callable[[Any, Vector, Any, Any], Any], result: Any = None) -> Callable[..., Any]:
    """An intrinsic on a vector and a second vector or a number."""

    def definition(_: Any, vector: Vector, other: Any) -> Typed:
        def emitter(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return emit(builder, vector, args[0], _spread(context, builder, args[1], other, vector))

        return (result or vector)(vector, other), emitter

    return intrinsic(definition)


def _bits(builder: Any, lanes: Any) -> Any:
    return builder.zext(builder.bitcast(lanes, ir.IntType(lanes.type.count)), ir.IntType(64))


least = _lanewise(lambda builder, vector, a, b: _pick(builder, vector, "<", a, b))
greatest = _lanewise(lambda builder, vector, a, b: _pick(builder, vector, ">", a, b))

# Comparisons give an integer with a bit for each lane. A NaN is neither above nor at most anything.
above = _lanewise(
    lambda builder, vector, a, b: _bits(
        builder, (builder.fcmp_ordered if vector.is_float else builder.icmp_signed)(">", a, b)
    ),
    types.int64,
)
at_most = _lanewise(lambda builder, _, a, b: _bits(builder, builder.fcmp_ordered("<=", a, b)), types.int64)


@intrinsic
def cleared(_: Any, vector: Vector, bits: Any) -> Typed:
    """Of 16 integers, zero those whose bit is set."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # From a selection, LLVM would make a masked store, which is very slow on AMD's processors.
        if X86 == "avx2" and vector.dtype == types.int32:
            kept = _spread(context, builder, builder.not_(args[1]), types.int64, vector)
            signs = builder.and_(kept, ir.Constant(kept.type, [1 << lane for lane in range(vector.lanes)]))
            halves = (
                [shuffled(builder, each, each, range(at, at + 8)) for each in (args[0], signs)]
                for at in (0, 8)
            )
            low, high = (x86.instruction(builder, "psignd", 32, *half) for half in halves)
            return shuffled(builder, low, high, range(vector.lanes))
        lanes = builder.bitcast(
            builder.trunc(args[1], ir.IntType(vector.lanes)), ir.VectorType(ir.IntType(1), vector.lanes)
        )
        return builder.select(lanes, ir.Constant(args[0].type, None), args[0])

    return vector(vector, types.int64), emit


def _across(test: str) -> Callable[..., Any]:
    def definition(_: Any, vector: Vector) -> Typed:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value = args[0]
            while half := value.type.count // 2:
                low, high = (shuffled(builder, value, value, range(at, at + half)) for at in (0, half))
                value = _pick(builder, vector, test, low, high)
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), emit

    return intrinsic(definition)


least_lane, greatest_lane = _across("<"), _across(">")


@intrinsic
def look_up(_: Any, table: Vector, picks: Vector, least_pick: Any, others: Vector) -> Typed:
    """`table[pick % lanes]` in the lanes whose pick is at least `least_pick`, and `others` in the rest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = builder.and_(args[1], ir.Constant(args[1].type, [table.lanes - 1] * table.lanes))
        found = ir.Constant(args[0].type, ir.Undefined)
        for lane in map(ir.IntType(32), range(table.lanes)):  # LLVM folds this into one byte shuffle
            place = builder.zext(builder.extract_element(places, lane), ir.IntType(64))
            found = builder.insert_element(found, builder.extract_element(args[0], place), lane)
        bound = _spread(context, builder, args[2], types.intp, picks)
        return builder.select(builder.icmp_signed(">=", args[1], bound), found, args[3])

    return table(table, picks, types.intp, others), emit


@intrinsic
def picked_bytes(_: Any, low: Vector, high: Vector, picks: Vector) -> Typed:
    """With AVX2: eight int32, half of them from each block of bytes. `picks` has 128 where zeros go."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        found = x86.instruction(builder, "pshufb", 8, shuffled(builder, args[0], args[1], range(32)), args[2])
        return builder.bitcast(found, ir.VectorType(ir.IntType(32), 8))

    return Vector(types.int32, 8)(low, high, picks), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Typed:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


def _define_operator(symbol: Callable[..., Any], on_floats: str, on_integers: str) -> None:
    def typer(_: Any) -> Callable[[Any, Any], Any]:
        def result(left: Any, right: Any) -> Any:
            fits = isinstance(left, Vector) and (right == left or isinstance(right, types.Number))
            return left if fits else None

        return result

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        instruction = getattr(builder, on_floats if vector.is_float else on_integers)
        return instruction(args[0], _spread(context, builder, args[1], other, vector))

    extending.type_callable(symbol)(typer)
    for right in (Vector, types.Number):
        extending.lower_builtin(symbol, Vector, right)(emit)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "")
_define_operator(operator.and_, "", "and_")
_define_operator(operator.rshift, "", "ashr")
