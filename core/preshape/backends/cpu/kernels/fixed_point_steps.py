"""The steps of both passes, each a few registers' worth. All arrays but the tables hold bytes.

Along y, a register is a piece of a row. Along x, it is one channel of two neighbouring pixels, as a pair of
words, in each of a band of `LANES` rows.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from preshape.backends.cpu.kernels import words
from preshape.backends.cpu.kernels.loops import INDEX, for_each_count, loop, repeat
from preshape.backends.cpu.kernels.memory import address, emit_load, emit_prefetch, emit_store
from preshape.backends.cpu.kernels.vector import Typed, intrinsic, shuffled
from preshape.backends.cpu.kernels.words import BYTES, PAIRS, WORDS
from preshape.backends.cpu.sizes import BLOCK, CACHE_LINE, LANES, REGISTER, pairs_in_step

# Most filters have a few pairs of taps, for which a loop would cost as much as their arithmetic.
_UNROLLED_ACROSS, _UNROLLED_DOWN = (7, 4), (4, 1)
"""Up to how many are written out, and how many of any more make one turn of a loop."""
_BLOCKS = REGISTER // BLOCK


def _entry(context: Any, builder: Any, table_type: Any, table: Any, first: Any, offset: int) -> Any:
    return builder.load(address(context, builder, table_type, table, builder.add(first, INDEX(offset)), 1))


def _register(builder: Any, start: Any, number: int) -> Any:
    return builder.add(start, INDEX(number * REGISTER))


@intrinsic
def transpose_pairs(
    _: Any,
    source: Any,
    x: Any,
    rows: Any,
    row: Any,
    columns: Any,
    to: Any,
    steps: Any,
    ahead: Any,
    channels: Any,
) -> Typed:
    """Turn the pixels from `x` in each of the band `rows[row:]` into a register for each pair and channel.

    Each of the `steps` takes `pairs_in_step` pairs, and fetches as many bytes from `ahead` on.
    """
    count = channels.literal_value
    step_size = 2 * count * pairs_in_step(count)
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
                    context, builder, source, args[0], builder.add(starts[0], INDEX(offset)), BLOCK
                )
            halves = blocks(starts[: len(starts) // 2], offset), blocks(starts[len(starts) // 2 :], offset)
            return shuffled(builder, *halves, range(len(starts) * BLOCK))

        def fetch(start: Any, offset: int) -> None:
            emit_prefetch(context, builder, source, args[0], builder.add(start, INDEX(offset)))

        entries = [_entry(context, builder, rows, args[2], args[3], lane) for lane in range(LANES)]
        with loop(builder, INDEX(0), builder.mul(args[6], INDEX(step_size)), step_size) as done:
            starts = [builder.add(builder.add(entry, args[1]), done) for entry in entries]
            quarters = []
            for first in range(4):
                loaded = [blocks(starts[first::4], block * used) for block in range(_BLOCKS)]
                quarters.append([words.within_blocks(builder, BYTES, each, each, picks) for each in loaded])
            tiles = [words.transposed(builder, tile)[: used // 4] for tile in zip(*quarters, strict=True)]
            halves = (each for tile in tiles for both in tile for each in words.split_words(builder, both))
            first_place = builder.add(args[5], builder.mul(done, INDEX(2 * LANES)))
            for number, pairs in enumerate(halves):
                place = _register(builder, first_place, number)
                emit_store(context, builder, columns, args[4], place, builder.bitcast(pairs, BYTES))
            # In its own rows too, unless a step is so narrow that it would ask for a line twice.
            for start in starts if REGISTER >= CACHE_LINE else ():
                fetch(start, 2 * CACHE_LINE)
            for offset in range(0, LANES * step_size - CACHE_LINE + 1, CACHE_LINE):
                fetch(builder.add(args[7], builder.mul(done, INDEX(LANES))), offset)

    index = types.intp
    return types.none(source, index, rows, index, columns, index, index, index, channels), emit


def _factors(
    context: Any, builder: Any, weights_type: Any, weights: Any, pair: Any, digits: int
) -> list[Any]:
    place = builder.mul(pair, INDEX(digits))
    return [
        words.broadcast(builder, _entry(context, builder, weights_type, weights, place, digit))
        for digit in range(digits)
    ]


def _weighted_sums(
    builder: Any, terms: Callable[[Any], tuple[list[Any], list[Any]]], count: Any,
    registers: int, digits: int, bias: Any, shift: Any,
) -> list[Any]:  # fmt: skip
    """Sums over `count` pairs of taps. `terms(n)` gives the nth pair's registers, and its factors."""
    totals = [words.Sums(builder, words.broadcast(builder, bias), digits) for _ in range(registers)]

    def add(pair: Any) -> None:
        operands, factors = terms(pair)
        for values, total in zip(operands, totals, strict=True):
            total.add(values, factors)

    repeat(builder, count, add)
    return [builder.ashr(each.total(), words.broadcast(builder, shift)) for each in totals]


@intrinsic
def filter_tile(
    _: Any, scratch: Any, origin: Any, firsts: Any, left: Any, right: Any,
    weights: Any, pairs: Any, bias: Any, shift: Any, digits: Any, channels: Any,
) -> Typed:  # fmt: skip
    """Along x: from the pairs that count from `origin`, a register of sums for each channel of each pixel.

    Those of the pixels `left .. right - 1` go to the start of `scratch`.
    """
    registers = channels.literal_value
    pair_size = INDEX(registers * REGISTER)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def pixels(count: Any) -> None:
            with loop(builder, args[3], args[4]) as x:
                first = _entry(context, builder, firsts, args[2], x, 0)
                own = builder.mul(x, INDEX(count) if isinstance(count, int) else args[6])

                def terms(pair: Any) -> tuple[list[Any], list[Any]]:
                    start = builder.add(args[1], builder.mul(builder.add(first, pair), pair_size))
                    places = (_register(builder, start, channel) for channel in range(registers))
                    return (
                        [emit_load(context, builder, scratch, args[0], each, REGISTER) for each in places],
                        _factors(
                            context, builder, weights, args[5], builder.add(own, pair), digits.literal_value
                        ),
                    )

                totals = _weighted_sums(builder, terms, count, registers, digits.literal_value, *args[7:9])
                to = builder.mul(builder.sub(x, args[3]), pair_size)
                for channel, total in enumerate(totals):
                    place = _register(builder, to, channel)
                    emit_store(context, builder, scratch, args[0], place, builder.bitcast(total, BYTES))

        for_each_count(builder, args[6], *_UNROLLED_ACROSS, pixels)

    index, whole = types.intp, types.int32
    return types.none(
        scratch, index, firsts, index, index, weights, index, whole, whole, digits, channels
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
    _: Any, source: Any, x: Any, target: Any, to: Any, size: Any, ahead: Any,
    starts: Any, weights: Any, first: Any, count: Any, bias: Any, shift: Any, digits: Any,
) -> Typed:  # fmt: skip
    """Along y: `size` bytes, a register at least, from `x` in the rows at `starts`, which has two to a pair.

    `ahead` is None, or the start, number and stride of the rows to fetch from memory meanwhile.
    """
    # Bytes come apart as even and odd, which takes fewer shuffles than widening them in order.
    in_order = [half + i // 2 + i % 2 * 4 for half in (0, 8) for i in range(8)]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def taps(pair: Any) -> tuple[list[Any], list[Any]]:
            number = builder.add(args[8], pair)
            tap = builder.mul(number, INDEX(2))
            rows = [builder.add(_entry(context, builder, starts, args[6], tap, i), args[1]) for i in (0, 1)]
            return rows, _factors(context, builder, weights, args[7], number, digits.literal_value)

        def row(pairs: Any) -> None:
            known = [taps(INDEX(pair)) for pair in range(pairs)] if isinstance(pairs, int) else None
            last = builder.sub(args[4], INDEX(REGISTER))
            with loop(builder, INDEX(0), args[4], REGISTER) as step:
                left = builder.select(builder.icmp_signed("<", step, last), step, last)

                def terms(pair: Any) -> tuple[list[Any], list[Any]]:
                    rows, factors = known[pair.constant] if known else taps(pair)
                    loaded = (
                        emit_load(context, builder, source, args[0], builder.add(each, left), REGISTER)
                        for each in rows
                    )
                    halves = words.zipped(builder, WORDS, *loaded)
                    return [each for half in halves for each in words.split_words(builder, half)], factors

                sums = _weighted_sums(builder, terms, pairs, 4, digits.literal_value, *args[10:12])
                packed = words.clamped_bytes(builder, sums)
                packed = words.within_blocks(builder, BYTES, packed, packed, in_order)
                emit_store(context, builder, target, args[2], builder.add(args[3], left), packed)
                if isinstance(ahead, types.BaseTuple):
                    start, rows, stride = cgutils.unpack_tuple(builder, args[5])
                    with loop(builder, INDEX(0), rows) as number:
                        place = builder.add(builder.add(start, left), builder.mul(number, stride))
                        emit_prefetch(context, builder, source, args[0], place)

        for_each_count(builder, args[9], *_UNROLLED_DOWN, row)

    index, whole = types.intp, types.int32
    return types.none(
        source, index, target, index, index, ahead, starts, weights, index, index, whole, whole, digits
    ), emit
