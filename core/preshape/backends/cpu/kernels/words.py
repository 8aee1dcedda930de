"""Arithmetic on 16-bit words in the processor's own registers, for kernels on bytes.

x86 multiplies pairs of words and adds each pair in one instruction. Every other processor gets the same
values from portable code.

A register is made of 16-byte blocks. Shuffles and packs stay within a block, as that is quickest on x86.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from preshape.backends.cpu.kernels import x86
from preshape.backends.cpu.kernels.vector import shuffled
from preshape.backends.cpu.sizes import BLOCK, LANES, REGISTER
from preshape.backends.cpu.target import X86

BYTES, WORDS, PAIRS = (ir.VectorType(ir.IntType(bits), REGISTER * 8 // bits) for bits in (8, 16, 32))


def constant(kind: Any, value: int) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def broadcast(builder: Any, number: Any) -> Any:
    """A 32-bit number in every lane."""
    one = builder.insert_element(ir.Constant(PAIRS, ir.Undefined), number, ir.IntType(32)(0))
    return shuffled(builder, one, one, [0] * LANES)


def within_blocks(builder: Any, kind: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    """The same shuffle in every block. `picks` count the elements of `first`'s block, then `second`'s."""
    size = len(picks)
    lanes = [
        at + pick % size + pick // size * kind.count for at in range(0, kind.count, size) for pick in picks
    ]
    return shuffled(builder, builder.bitcast(first, kind), builder.bitcast(second, kind), lanes)


def zipped(builder: Any, kind: Any, first: Any, second: Any, run: int = 1) -> list[Any]:
    """Runs of elements from each in turn: from the low half of every block, and from the high half."""
    size = BLOCK * 8 // kind.element.width
    picks = [at + side + i for at in range(0, size, run) for side in (0, size) for i in range(run)]
    return [within_blocks(builder, kind, first, second, half) for half in (picks[:size], picks[size:])]


def split_words(builder: Any, values: Any) -> list[Any]:
    """The low byte of each word, and the high one, as words."""
    both = builder.bitcast(values, WORDS)
    return [builder.and_(both, constant(WORDS, 255)), builder.lshr(both, constant(WORDS, 8))]


def transposed(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Four registers, with each block's four by four pairs transposed."""
    upper, lower = zipped(builder, PAIRS, *rows[:2]), zipped(builder, PAIRS, *rows[2:])
    return [each for halves in zip(upper, lower, strict=True) for each in zipped(builder, PAIRS, *halves, 2)]


class Sums:
    """Running sums, one in each lane, of pairs of words times pairs of weights.

    A weight has one digit or two: a signed word, and another that counts 2**16. x86 adds up each pair at
    once. Elsewhere it is quicker to do that at the end, and to keep only 16 bits of the second digit's sums.
    """

    def __init__(self, builder: Any, bias: Any, digits: int) -> None:
        self._builder, self._bias = builder, bias
        portable = constant(ir.VectorType(ir.IntType(32), 2 * LANES), 0), constant(WORDS, 0)
        starts = (bias, constant(PAIRS, 0)) if X86 else portable
        self._totals = [cgutils.alloca_once_value(builder, start) for start in starts[:digits]]

    def add(self, pairs: Any, digits: Sequence[Any]) -> None:
        builder = self._builder
        for place, digit in zip(self._totals, digits, strict=True):
            total, words = builder.load(place), [builder.bitcast(each, WORDS) for each in (pairs, digit)]
            if X86:
                products = x86.instruction(builder, "pmaddwd", 32, *words)
            else:
                products = builder.mul(*(builder.sext(each, total.type) for each in words))
            builder.store(builder.add(total, products), place)

    def total(self) -> Any:
        builder = self._builder
        low, *high = (builder.load(place) for place in self._totals)
        if not X86:
            firsts, seconds = (shuffled(builder, low, low, range(i, 2 * LANES, 2)) for i in (0, 1))
            low = builder.add(builder.add(firsts, seconds), self._bias)
            both = [builder.bitcast(each, PAIRS) for each in high]
            high = [builder.add(each, builder.lshr(each, constant(PAIRS, 16))) for each in both]
        return builder.add(low, builder.shl(high[0], constant(PAIRS, 16))) if high else low


def clamped_bytes(builder: Any, sums: Sequence[Any]) -> Any:
    """Four registers of sums as bytes. Each block has the first's four, then the second's, and so on."""
    words = [_packed(builder, "packssdw", WORDS, (-(2**15), 2**15 - 1), sums[i : i + 2]) for i in (0, 2)]
    return _packed(builder, "packuswb", BYTES, (0, 255), words)


def _packed(builder: Any, name: str, kind: Any, bounds: tuple[int, int], halves: Sequence[Any]) -> Any:
    if X86:
        return x86.instruction(builder, name, kind.element.width, *halves)
    both = shuffled(builder, halves[0], halves[1], range(kind.count))
    for test, bound in zip("><", bounds, strict=True):
        limit = constant(both.type, bound)
        both = builder.select(builder.icmp_signed(test, both, limit), both, limit)
    return builder.trunc(both, kind)
