"""Loops for intrinsics, which are emitted as they stand: LLVM's own unrolling suits long loops, not these."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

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


def repeat(builder: Any, count: Any, emit: Callable[[Any], None]) -> None:
    """`emit(i)` for each `i` below `count`: written out if that is a Python number, and else as a loop."""
    if isinstance(count, int):
        for index in range(count):
            emit(INDEX(index))
    else:
        with loop(builder, INDEX(0), count) as index:
            emit(index)


def for_each_count(builder: Any, count: Any, known: range, emit: Callable[[Any], None]) -> None:
    """A copy of the code for each `known` value of `count`, and one for any other."""
    other, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(count, other)
    cases = [(value, builder.append_basic_block()) for value in known]
    for value, block in cases:
        switch.add_case(INDEX(value), block)
    for each, block in (*cases, (count, other)):
        builder.position_at_end(block)
        emit(each)
        builder.branch(done)
    builder.position_at_end(done)
