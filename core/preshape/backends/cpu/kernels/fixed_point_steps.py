"""The steps of both passes, each a few registers' worth. All arrays but the tables hold bytes.

Along y, a register is a piece of a row. Along x, it is one channel of two neighbouring pixels, as a pair of
words, in each of a band of `LANES` rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from preshape.backends.cpu.kernels import words
from preshape.backends.cpu.kernels.memory import address, emit_load, emit_store
from preshape.backends.cpu.kernels.vector import Typed, Vector, intrinsic, shuffled
from preshape.backends.cpu.kernels.words import BYTES, PAIRS, WORDS
from preshape.backends.cpu.sizes import BLOCK, LANES, REGISTER

_INDEX = ir.IntType(64)
_BLOCKS = REGISTER // BLOCK


def _entry(context: Any, builder: Any, table_type: Any, table: Any, first: Any, offset: int) -> Any:
    return builder.load(address(context, builder, table_type, table, builder.add(first, _INDEX(offset)), 1))


def _register(builder: Any, start: Any, number: int) -> Any:
    return builder.add(start, _INDEX(number * REGISTER))


@intrinsic
def transpose_pairs(
    _: Any, source: Any, x: Any, rows: Any, row: Any, columns: Any, to: Any, channels: Any
) -> Typed:
    """Turn the pixels at `x` in each of the band `rows[row:]` into a register for each pair and channel."""
    count = channels.literal_value
    firsts = [2 * pair * count + channel for pair in range(BLOCK // (2 * count)) for channel in range(count)]
    # Two pairs share four bytes, one in the low half of the words and one in the high.
    picks = [
        first + pixel for i in range(0, len(firsts), 2) for pixel in (0, count) for first in firsts[i : i + 2]
    ]
    used = len(picks)
    picks += range(used, BLOCK)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def blocks(starts: list[Any], offset: int) -> Any:
            if len(starts) == 1:
                return emit_load(
                    context, builder, source, args[0], builder.add(starts[0], _INDEX(offset)), BLOCK
                )
            halves = blocks(starts[: len(starts) // 2], offset), blocks(starts[len(starts) // 2 :], offset)
            return shuffled(builder, *halves, range(len(starts) * BLOCK))

        quarters = []
        for first in range(4):
            entries = (
                _entry(context, builder, rows, args[2], args[3], lane) for lane in range(first, LANES, 4)
            )
            starts = [builder.add(entry, args[1]) for entry in entries]
            loaded = [blocks(starts, block * used) for block in range(_BLOCKS)]
            quarters.append([words.within_blocks(builder, BYTES, each, each, picks) for each in loaded])
        tiles = [words.transposed(builder, tile)[: used // 4] for tile in zip(*quarters, strict=True)]
        for number, both in enumerate(builder.bitcast(each, WORDS) for tile in tiles for each in tile):
            low, high = (
                builder.and_(both, words.constant(WORDS, 255)),
                builder.lshr(both, words.constant(WORDS, 8)),
            )
            for half, pairs in enumerate((low, high)):
                place = _register(builder, args[5], 2 * number + half)
                emit_store(context, builder, columns, args[4], place, builder.bitcast(pairs, BYTES))

    return types.none(source, types.intp, rows, types.intp, columns, types.intp, channels), emit


def _weighted_sums(
    context: Any, builder: Any, operands: Callable[[Any], list[Any]], registers: int,
    weights_type: Any, arguments: Sequence[Any], digits: int,
) -> list[Any]:  # fmt: skip
    """Sums over `count` pairs of taps, one at least. `operands(n)` gives the registers of the nth pair."""
    weights, first, count, bias, shift = arguments
    totals = [words.Sums(builder, words.broadcast(builder, bias), digits) for _ in range(registers)]
    counter = cgutils.alloca_once_value(builder, _INDEX(0))
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    pair = builder.load(counter)
    place = builder.mul(builder.add(first, pair), _INDEX(digits))
    factors = [
        words.broadcast(builder, _entry(context, builder, weights_type, weights, place, digit))
        for digit in range(digits)
    ]
    for values, total in zip(operands(pair), totals, strict=True):
        total.add(values, factors)
    builder.store(pair := builder.add(pair, _INDEX(1)), counter)
    _keep_rolled(builder.cbranch(builder.icmp_signed("<", pair, count), body, done))
    builder.position_at_end(done)
    return [builder.ashr(each.total(), words.broadcast(builder, shift)) for each in totals]


def _keep_rolled(branch: Any) -> None:
    """Most filters have a few taps, so an unrolled loop would only add its prologue."""
    module = branch.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = (loop, hint)
    branch.set_metadata("llvm.loop", loop)


@intrinsic
def filter_pixel(
    _: Any, columns: Any, start: Any, sums: Any, to: Any,
    weights: Any, first: Any, count: Any, bias: Any, shift: Any, digits: Any, channels: Any,
) -> Typed:  # fmt: skip
    """Along x: store a register of sums for each channel of one pixel, from the pairs at `start`."""
    registers = channels.literal_value

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def operands(pair: Any) -> list[Any]:
            place = builder.add(args[1], builder.mul(pair, _INDEX(registers * REGISTER)))
            return [
                emit_load(context, builder, columns, args[0], _register(builder, place, channel), REGISTER)
                for channel in range(registers)
            ]

        totals = _weighted_sums(
            context, builder, operands, registers, weights, args[4:9], digits.literal_value
        )
        for channel, total in enumerate(totals):
            place = _register(builder, args[3], channel)
            emit_store(context, builder, sums, args[2], place, builder.bitcast(total, BYTES))

    index, whole = types.intp, types.int32
    return types.none(
        columns, index, sums, index, weights, index, index, whole, whole, digits, channels
    ), emit


@intrinsic
def transpose_sums(_: Any, sums: Any, start: Any, band: Any, to: Any, pitch: Any) -> Typed:
    """Clamp `BLOCK` registers of sums to bytes, and store them as a block in each row of the band."""
    by_row = [4 * column + row for row in range(4) for column in range(4)]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        loaded = [
            builder.bitcast(
                emit_load(context, builder, sums, args[0], _register(builder, args[1], number), REGISTER),
                PAIRS,
            )
            for number in range(BLOCK)
        ]
        packed = [words.clamped_bytes(builder, loaded[i : i + 4]) for i in range(0, BLOCK, 4)]
        tile = words.transposed(builder, [words.within_blocks(builder, BYTES, a, a, by_row) for a in packed])
        place = args[3]
        for row in range(LANES):
            blocks = builder.bitcast(tile[row % 4], BYTES)
            block = shuffled(builder, blocks, blocks, range(row // 4 * BLOCK, (row // 4 + 1) * BLOCK))
            emit_store(context, builder, band, args[2], place, block)
            place = builder.add(place, args[4])

    return types.none(sums, types.intp, band, types.intp, types.intp), emit


@intrinsic
def filter_rows(
    _: Any, source: Any, x: Any, starts: Any,
    weights: Any, first: Any, count: Any, bias: Any, shift: Any, digits: Any,
) -> Typed:  # fmt: skip
    """Along y: a register of bytes, from `x` in the rows that begin at `starts`, which has two to a pair."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def operands(pair: Any) -> list[Any]:
            tap = builder.mul(builder.add(args[4], pair), _INDEX(2))
            places = (builder.add(_entry(context, builder, starts, args[2], tap, i), args[1]) for i in (0, 1))
            rows = [emit_load(context, builder, source, args[0], place, REGISTER) for place in places]
            return [
                each for half in words.zipped(builder, BYTES, *rows) for each in words.widened(builder, half)
            ]

        sums = _weighted_sums(context, builder, operands, 4, weights, args[3:8], digits.literal_value)
        return words.clamped_bytes(builder, sums)

    index, whole = types.intp, types.int32
    return Vector(types.uint8, REGISTER)(
        source, index, starts, weights, index, index, whole, whole, digits
    ), emit
