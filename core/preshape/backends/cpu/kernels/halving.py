"""Area by two along both axes, for unsigned integers: neighbours are added as the halves of a wider lane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from preshape.backends.cpu.kernels import x86
from preshape.backends.cpu.kernels.declaring import Buffer, Definition, Input
from preshape.backends.cpu.kernels.memory import at, emit_load, prefetch, put, store
from preshape.backends.cpu.kernels.vector import Typed, Vector, intrinsic, shuffled
from preshape.backends.cpu.kernels.words import constant
from preshape.backends.cpu.sizes import BLOCK, CACHE_LINE, REGISTER
from preshape.backends.cpu.target import X86


def _used(channels: int, itemsize: int) -> int:
    """How many values of a block make whole pairs of pixels."""
    return BLOCK // itemsize // (2 * channels) * 2 * channels


def _pair_sums(builder: Any, values: Any, wide: Any) -> Any:
    bits = values.type.element.width
    if bits == 8 and X86 in ("avx2", "avx512"):
        return x86.instruction(builder, "pmaddubsw", 16, values, constant(values.type, 1))
    both = builder.bitcast(values, wide)
    low, high = builder.and_(both, constant(wide, 2**bits - 1)), builder.lshr(both, constant(wide, bits))
    return builder.add(low, high)


@intrinsic
def _means(_: Any, source: Any, x: Any, row_size: Any, to_even: Any, channels: Any) -> Typed:
    """The means of the cells in two registers' worth of two rows. Lanes past those cells hold anything."""
    count, bits = channels.literal_value, source.dtype.bitwidth
    lanes, block, used = REGISTER * 8 // bits, BLOCK * 8 // bits, _used(count, bits // 8)
    pairs = [at + i + side for at in range(0, used, 2 * count) for i in range(count) for side in (0, count)]
    picks = [number * used + pick for number in range(REGISTER // BLOCK) for pick in (pairs * 2)[:block]]
    kept = [lane for lane in range(lanes) if lane % (block // 2) < used // 2]
    wide = ir.VectorType(ir.IntType(2 * bits), lanes // 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        halves = []
        for offset in (0, len(kept)):
            top, total = builder.add(args[1], args[1].type(offset)), constant(wide, 0)
            for start in (top, builder.add(top, args[2])):
                values = emit_load(context, builder, source, args[0], start, lanes)
                total = builder.add(
                    total, _pair_sums(builder, shuffled(builder, values, values, picks), wide)
                )
            half = constant(wide, 2)
            if to_even.literal_value:
                odd = builder.and_(builder.lshr(total, constant(wide, 2)), constant(wide, 1))
                half = builder.add(odd, constant(wide, 1))
            halves.append(builder.lshr(builder.add(total, half), constant(wide, 2)))
        means = builder.trunc(shuffled(builder, halves[0], halves[1], range(lanes)), values.type)
        return shuffled(builder, means, means, (kept * 2)[:lanes])

    return Vector(source.dtype, lanes)(source, types.intp, types.intp, to_even, channels), emit


def halving(channels: int, dtype: np.dtype[Any], rounds_to_even: bool) -> Definition:
    """Otherwise halves round up."""
    to_even = int(rounds_to_even)
    lanes, step = REGISTER // dtype.itemsize, _used(channels, dtype.itemsize) * REGISTER // BLOCK
    line = CACHE_LINE // dtype.itemsize

    def halve_rows(
        source: Input, result: Buffer, start: int, stop: int,
        corner: int, image_size: int, row_size: int, height: int, result_row: int,
    ) -> None:  # fmt: skip
        image, y = start // height, start % height
        for unit in range(start, stop):
            x, to = image * image_size + corner + 2 * y * row_size, unit * result_row
            end = to + result_row
            # A vector may run on into the next row, which is written later, but not past this part's end.
            safe = min(
                end, stop * result_row - lanes + 1, to + (len(source) - x - row_size - step - lanes) // 2
            )
            while to < safe:
                store(result, to, _means(source, x, row_size, to_even, channels))
                for place in range(0, 2 * lanes, line):
                    prefetch(source, x + 2 * row_size + place)
                    prefetch(source, x + 3 * row_size + place)
                x, to = x + 2 * step, to + step
            while to < end:
                for top in range(x, x + channels):
                    total = at(source, top) + at(source, top + channels)
                    total += at(source, top + row_size) + at(source, top + row_size + channels)
                    mean = np.int64(total)
                    put(result, to, mean + 2 - to_even + (mean >> 2 & to_even) >> 2)
                    to += 1
                x += 2 * channels
            y += 1
            if y == height:
                image, y = image + 1, 0

    return halve_rows
