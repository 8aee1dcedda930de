"""Damages a small file in many seeded ways. Each must give the right values, a warning or a clear error.

A format is a `Sample` in a `test_mutation_*.py`. `make mutate` runs the long form.
"""

import faulthandler
import os
import random
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

from preshape.errors import Message, PreshapeError

COUNT = int(os.environ.get("MUTATIONS", 30))
SEED = os.environ.get("MUTATION_SEED", "0")
_HUNG_AFTER_SECONDS = 60
_EXTREMES = [
    b"\0",
    b"\xff",
    b"\x7f",
    b"\x80",
    b"\0\0",
    b"\xff\xff",
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\xff" * 4,
]


class Sample(NamedTuple):
    name: str
    """A file name, with its extension."""
    make: Callable[[], bytes]
    read: Callable
    """From a path and a `warn` to values that `==` can compare."""
    undetectable: Callable | None = None
    """From the damaged file's path and the new values: whether it is a sound file that holds just those.

    Ask an independent reader. None for a format in which any change to the values must be noticed.
    """
    may_be_partial: Callable = lambda right, values: True
    """From the right values and the new: whether a warning will do, where the rest must be an error."""


def mutate(data, rng):
    """What was done, and the damaged bytes. Half of the places are near the ends, where the structure is."""
    ends = [*range(min(len(data), 256)), *range(max(len(data) - 64, 0), len(data))]
    place = rng.choice(ends) if rng.random() < 0.5 else rng.randrange(len(data))
    length = rng.choice([1, 2, 7, 64, 512])
    extreme = rng.choice(_EXTREMES)
    name, removed, added = rng.choice(
        [
            *[("a bit flipped", 1, bytes([data[place] ^ 1 << rng.randrange(8)]))] * 3,
            *[("an extreme number", len(extreme), extreme)] * 2,
            ("a random byte", 1, rng.randbytes(1)),
            ("zeroed", length, bytes(len(data[place : place + length]))),
            ("noise", length, rng.randbytes(length)),
            ("removed", length, b""),
            ("repeated", 0, data[place : place + length]),
            ("truncated", len(data), b""),
        ]
    )
    return f"{name} at byte {place}", data[:place] + added + data[place + removed :]


def check(sample, folder, capfd, count=COUNT):
    """After a crash or a hang, the file that caused it is the one left in `folder`."""
    path, data = folder / sample.name, sample.make()
    path.write_bytes(data)
    told = []
    right = sample.read(str(path), told.append)
    assert not told
    faults = []
    for number in range(count):
        change, damaged = mutate(data, random.Random(f"{SEED} {sample.name} {number}"))
        path.write_bytes(damaged)
        faulthandler.dump_traceback_later(_HUNG_AFTER_SECONDS, exit=True, file=sys.__stderr__)
        try:
            fault = _fault(sample, str(path), right, capfd)
        finally:
            faulthandler.cancel_dump_traceback_later()
        if fault:
            faults.append(f"{number}: {change}: {fault}")
            (folder / f"{number}-{sample.name}").write_bytes(damaged)
    assert not faults, "\n".join([f"{len(faults)} of {count}, kept in {folder}", *faults[:12]])


def _fault(sample, path, right, capfd):
    told, values = [], right
    capfd.readouterr()
    with warnings.catch_warnings(record=True) as stray:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", module=r"PIL\.")  # as the command does
        try:
            values = sample.read(path, lambda message: told.append(Message(message)))
        except PreshapeError as error:
            told.append(str(error))
        except Exception as error:
            return f"a traceback, {error!r}"
    if printed := "".join(capfd.readouterr()) or [str(each.message) for each in stray]:
        return f"a library printed {printed!r}"
    if unclear := [message for message in told if not message.isprintable() or not 0 < len(message) < 400]:
        return f"an unclear message, {unclear[0]!r}"
    if values == right or (told and sample.may_be_partial(right, values)):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return None if sample.undetectable and sample.undetectable(path, values) else "wrong values"
        except Exception as error:
            return f"new values, from a file that another reader refuses: {error!r}"
