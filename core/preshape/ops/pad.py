"""`pad` and `mirror_pad`, and the same padding a block at a time."""

import functools
import math
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, option
from preshape.machine import require_memory
from preshape.ops.arguments import choice, element, numeric_array, switch, whole_pair
from preshape.plans.blocks import consecutive_blocks
from preshape.plans.mirror import MODES, TABLE_BYTES_PER_POSITION, extended, widest_mirror
from preshape.plans.tables import FILL, Selection

BLOCK_VALUES = 1 << 20
_PAD_MODES = (*MODES, "constant")


def pad(
    array: Any,
    paddings: Any,
    *,
    mode: str = "reflect",
    pad_value: Any = 0,
    repeat: bool = False,
    device: str = "cpu",
) -> Any:
    """Pad an array, as `tf.pad` does.

    array: of any rank.
    paddings: a (before, after) for each axis.
    mode: "reflect" mirrors about the edge, `cb[abc]ba`, by at most n - 1; "symmetric" repeats the edge,
        `ba[abc]cb`, by at most n; or "constant".
    pad_value: the constant, which the dtype must hold.
    repeat: keep mirroring where a pad is wider than that.
    device: "cpu", "numpy" or "cuda".

    Returns an array of the same dtype, each axis longer by its pair. Raises `ValueError` for a bad argument.

    >>> pad([1, 2, 3], [(1, 2)], mode="constant", pad_value=9, device="numpy").tolist()
    [9, 1, 2, 3, 9, 9]
    """
    backend = load_backend(device)
    source = numeric_array(array, "array", backend)
    try:
        widths = tuple(
            [whole_pair(pair, "paddings", 0, "(before, after) for each axis") for pair in paddings]
        )
    except TypeError:
        raise ArgumentError(
            f"{option('paddings')} must be a list of pairs, not {reprlib.repr(paddings)}"
        ) from None
    mode, repeat = choice(mode, "mode", _PAD_MODES), switch(repeat, "repeat")
    fill = element(pad_value, "pad_value", source.dtype) if mode == "constant" else None
    if fill is None and not (isinstance(pad_value, int | float) and pad_value == 0):
        raise ArgumentError(f"{option('pad_value')} needs {option('mode', 'constant')}")
    selections = _prepare(source.shape, source.dtype.itemsize, widths, mode, repeat)
    return backend.deliver(backend.gather(source, selections, fill), array)


def mirror_pad(
    array: Any, paddings: Any, *, mode: str = "reflect", repeat: bool = False, device: str = "cpu"
) -> Any:
    """Pad an array with its mirror image.

    array, paddings, repeat, device: as for `pad`.
    mode: "reflect" or "symmetric".

    Returns what `pad` does.

    >>> mirror_pad([1, 2, 3], [(2, 2)], device="numpy").tolist()
    [3, 2, 1, 2, 3, 2, 1]
    """
    return pad(array, paddings, mode=choice(mode, "mode", MODES), repeat=repeat, device=device)


def padded_shape(shape: Sequence[int], paddings: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    return tuple(n + sum(pair) for n, pair in zip(shape, paddings, strict=True))


def pad_in_blocks(
    array: Any, paddings: Sequence[tuple[int, int]], *, mode: str, pad_value: Any, repeat: bool, device: str
) -> Iterator[NDArray[Any]]:
    """The result of `pad` in blocks that follow each other in C order.

    `array` has a shape and a dtype, and gives its values by slices, so it need never be whole in memory.
    """
    backend = load_backend(device)
    numeric_array(np.empty(0, array.dtype), "array", load_backend("numpy"))
    _check_widths(array.shape, paddings, mode, repeat)
    fill = element(pad_value, "pad_value", array.dtype) if mode == "constant" else None
    # Most blocks repeat the selections of their other axes, which a backend then prepares only once.
    select = functools.lru_cache(2 * array.ndim)(_select)

    def blocks() -> Iterator[NDArray[Any]]:
        for block in consecutive_blocks(padded_shape(array.shape, paddings), BLOCK_VALUES):
            axes = zip(array.shape, block, paddings, strict=True)
            parts = [
                select(n, each.start - before, each.stop - before, mode) for n, each, (before, _) in axes
            ]
            values = array[tuple(part for part, _ in parts)]
            if any(selections := [selection for _, selection in parts]):
                values = backend.deliver(backend.gather(backend.adopt(values), selections, fill), values)
            yield values

    return blocks()


def _select(n: int, start: int, stop: int, mode: str) -> tuple[slice, Selection | None]:
    """The part of an axis that the positions `start .. stop - 1` show, and their selection from that part."""
    if start >= 0 and stop <= n:
        return slice(start, stop), None
    whole = extended(n, start, stop, mode)
    run = np.array([whole.start, whole.start + whole.length - 1] if whole.length else [], np.int64)
    shown = np.concatenate([whole.head, run, whole.tail])
    shown = shown[shown != FILL]
    low, high = (int(shown.min()), int(shown.max()) + 1) if shown.size else (0, 1)
    head, tail = (each if mode == "constant" else each - low for each in (whole.head, whole.tail))
    return slice(low, high), replace(
        whole, head=head, start=whole.start - low if whole.length else 0, tail=tail
    )


def _check_widths(shape: Sequence[int], widths: Sequence[tuple[int, int]], mode: str, repeat: bool) -> None:
    if len(widths) != len(shape):
        raise ArgumentError(
            f"{option('paddings')} has {len(widths)} pairs, but shape {shape} has {len(shape)} axes"
        )
    if mode == "constant":
        return
    for axis, (n, pair) in enumerate(zip(shape, widths, strict=True)):
        if n == 0 and any(pair):
            raise ArgumentError(f"axis {axis} is empty, so there is nothing to mirror")
        if max(pair) > (limit := widest_mirror(n, mode)) and not repeat:
            raise ArgumentError(
                f"a width of {max(pair)} on axis {axis} is past the limit of {limit} for {mode} padding of "
                f"length {n}; {option('repeat', True)} keeps mirroring"
            )


@functools.lru_cache(32)
def _prepare(
    shape: tuple[int, ...], itemsize: int, widths: tuple[tuple[int, int], ...], mode: str, repeat: bool
) -> tuple[Selection | None, ...]:
    _check_widths(shape, widths, mode, repeat)
    padded = padded_shape(shape, widths)
    tables = sum(map(sum, widths)) * TABLE_BYTES_PER_POSITION
    require_memory(math.prod(padded) * itemsize + tables, f"a result of shape {padded}")
    return tuple(
        extended(n, -before, n + after, mode) if before or after else None
        for n, (before, after) in zip(shape, widths, strict=True)
    )
