"""Loops for intrinsics, which are emitted as they stand: LLVM's own unrolling suits long loops, not these."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

INDEX = ir.IntType(64)


@contextlib.contextmanager
def loop(builder: Any, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Over `range(start, stop, step)`, which must not be empty."""
    counter = cgutils.alloca_once_value(builder, start)
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    yield (index := builder.load(counter))
    builder.store(following := builder.add(index, INDEX(step)), counter)
    branch = builder.cbranch(builder.icmp_signed("<", following, stop), body, done)
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    identity = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    identity.operands = (identity, hint)
    branch.set_metadata("llvm.loop", identity)
    builder.position_at_end(done)


class Count(NamedTuple):
    """A `total` of `rest` and some runs of `run`, of which there is at least one."""

    total: Any
    rest: int
    run: int


def repeat(builder: Any, count: int | Count, emit: Callable[[Any], None]) -> None:
    """`emit(i)` for each `i` below `count`. The runs of a `Count` are a loop, and all else is written out."""
    for index in range(count if isinstance(count, int) else count.rest):
        emit(INDEX(index))
    if isinstance(count, Count):
        with loop(builder, INDEX(count.rest), count.total, count.run) as first:
            for index in range(count.run):
                emit(builder.add(first, INDEX(index)))


def for_each_count(
    builder: Any, count: Any, most: int, run: int, emit: Callable[[int | Count], None]
) -> None:
    """A copy of the code for each value of `count` from 1 to `most`, and for each `Count` beyond that."""
    cases: list[int | Count] = [*range(1, most + 1), *(Count(count, rest, run) for rest in range(run))]
    beyond = builder.add(builder.urem(count, INDEX(run)), INDEX(most + 1))
    number = builder.select(builder.icmp_unsigned("<=", count, INDEX(most)), count, beyond)
    *blocks, done = (builder.append_basic_block() for _ in range(len(cases) + 1))
    switch = builder.switch(number, blocks[-1])
    for value, block in enumerate(blocks[:-1], 1):
        switch.add_case(INDEX(value), block)
    for each, block in zip(cases, blocks, strict=True):
        builder.position_at_end(block)
        emit(each)
        builder.branch(done)
    builder.position_at_end(done)
