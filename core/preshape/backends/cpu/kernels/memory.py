"""Loads, stores, copies and transposes on flat arrays. Indices never wrap; bounds checking covers them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from preshape.backends.cpu.kernels.declaring import Buffer, inlined
from preshape.backends.cpu.kernels.loops import INDEX
from preshape.backends.cpu.kernels.vector import Typed, Vector, intrinsic, shuffled
from preshape.backends.cpu.sizes import BAND, BLOCK_BYTES, CACHE_LINE


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: Any) -> Any:
    """A pointer to `count` elements from `index`."""
    parts = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        count = INDEX(count) if isinstance(count, int) else count
        edges = (
            builder.icmp_unsigned(">", edge, parts.nitems) for edge in (index, builder.add(index, count))
        )
        with cgutils.if_unlikely(builder, builder.or_(*edges)):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))
    return builder.gep(parts.data, [index])


def emit_load(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int) -> Any:
    kind = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    pointer = address(context, builder, array_type, array, index, lanes)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def emit_store(context: Any, builder: Any, array_type: Any, array: Any, index: Any, value: Any) -> None:
    pointer = address(context, builder, array_type, array, index, value.type.count)
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


@intrinsic
def at(_: Any, array: Any, index: Any) -> Typed:
    """`array[index]`, without the test for a negative index."""
    return array.dtype(array, types.intp), lambda context, builder, _, args: builder.load(
        address(context, builder, array, args[0], args[1], 1)
    )


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Typed:
    """`array[index] = value`, likewise."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, args[0], args[1], 1))

    return types.none(array, types.intp, array.dtype), emit


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Typed:
    count = lanes.literal_value
    return Vector(array.dtype, count)(array, types.intp, lanes), lambda context, builder, _, args: emit_load(
        context, builder, array, args[0], args[1], count
    )


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Vector) -> Typed:
    return types.none(
        array, types.intp, Vector(array.dtype, vector.lanes)
    ), lambda context, builder, _, args: emit_store(context, builder, array, *args)


@intrinsic
def store_first(_: Any, array: Any, index: Any, vector: Vector, count: Any) -> Typed:
    """Store at most `count` lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target, position, value, wanted = args
        with builder.if_else(builder.icmp_signed(">=", wanted, INDEX(vector.lanes)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                emit_store(context, builder, array, target, position, value)
            with part:
                pointer = address(context, builder, array, target, position, wanted)
                spilled = cgutils.alloca_once_value(builder, value)
                cgutils.raw_memcpy(builder, pointer, spilled, wanted, array.dtype.bitwidth // 8)

    return types.none(array, types.intp, Vector(array.dtype, vector.lanes), types.intp), emit


@intrinsic
def copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Typed:
    """`target[to : to + count] = source[start : start + count]`, which must not overlap."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        into = address(context, builder, target, args[0], args[1], args[4])
        out_of = address(context, builder, source, args[2], args[3], args[4])
        cgutils.raw_memcpy(builder, into, out_of, args[4], target.dtype.bitwidth // 8)

    return types.none(target, types.intp, source, types.intp, types.intp), emit


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose two square tiles at once, one in each 16-byte half, as x86 shuffles stay within a half."""
    side = len(rows)
    zips = [
        [half + start + lane // 2 + lane % 2 * 2 * side for half in (0, side) for lane in range(side)]
        for start in (0, side // 2)
    ]
    for _ in range(side.bit_length() - 1):
        rows = [
            shuffled(builder, rows[i], rows[i + side // 2], lanes) for i in range(side // 2) for lanes in zips
        ]
    return rows


def _row_start(context: Any, builder: Any, starts_type: Any, starts: Any, row: int, x: Any) -> Any:
    return builder.add(builder.load(address(context, builder, starts_type, starts, INDEX(row), 1)), x)


@intrinsic
def rows_to_columns(_: Any, rows: Any, starts: Any, x: Any, columns: Any, to: Any) -> Typed:
    """`columns[to + c * BAND + r] = rows[starts[r] + x + c]`, for a block of columns."""
    side = BLOCK_BYTES * 4 // rows.dtype.bitwidth

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        for top in range(0, BAND, side):
            places = [_row_start(context, builder, starts, args[1], top + r, args[2]) for r in range(side)]
            tile = _transposed(
                builder, [emit_load(context, builder, rows, args[0], each, 2 * side) for each in places]
            )
            for c, pair in enumerate(tile):
                for half in (0, side):
                    place = builder.add(args[4], INDEX((c + half) * BAND + top))
                    column = shuffled(builder, pair, pair, range(half, half + side))
                    emit_store(context, builder, columns, args[3], place, column)

    return types.none(rows, starts, types.intp, columns, types.intp), emit


@intrinsic
def columns_to_rows(_: Any, columns: Any, start: Any, rows: Any, starts: Any, x: Any) -> Typed:
    """The reverse: `rows[starts[r] + x + c] = columns[start + c * BAND + r]`."""
    side = BLOCK_BYTES * 4 // rows.dtype.bitwidth

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def column(c: int, top: int) -> Any:
            return emit_load(
                context, builder, columns, args[0], builder.add(args[1], INDEX(c * BAND + top)), side
            )

        for top in range(0, BAND, side):
            pairs = [
                shuffled(builder, column(c, top), column(c + side, top), range(2 * side)) for c in range(side)
            ]
            for r, row in enumerate(_transposed(builder, pairs)):
                place = _row_start(context, builder, starts, args[3], top + r, args[4])
                emit_store(context, builder, rows, args[2], place, row)

    return types.none(columns, types.intp, rows, starts, types.intp), emit


def emit_prefetch(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> None:
    place = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    arguments = [builder.bitcast(place, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
    signature = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Start to fetch the cache line of `array[index]`. It is only a hint, so any index is safe."""
    return types.none(array, types.intp), lambda context, builder, _, args: emit_prefetch(
        context, builder, array, *args
    )


@inlined
def aligned(buffer: Buffer) -> Buffer:
    """Start on a cache line, so that no vector straddles two."""
    return buffer[-np.int64(buffer.ctypes.data) % CACHE_LINE // buffer.itemsize :]
