"""`mirror_pad`."""

import functools
import math
import reprlib
from typing import Any

from preshape.backends import load_backend
from preshape.errors import ArgumentError
from preshape.machine import require_memory
from preshape.ops.arguments import choice, numeric_array, switch, whole_pair
from preshape.plans.mirror import MODES, TABLE_BYTES_PER_POSITION, extended, widest_mirror
from preshape.plans.tables import Selection


def mirror_pad(
    array: Any, paddings: Any, *, mode: str = "reflect", repeat: bool = False, device: str = "cpu"
) -> Any:
    """Pad an array of any rank with its mirror image, as `tf.pad` does.

    `paddings` has one (before, after) pair per axis. "reflect" mirrors about the edge, `cb[abc]ba`, by at
    most n - 1; "symmetric" repeats the edge, `ba[abc]cb`, by at most n. A wider pad raises `ValueError`,
    unless `repeat` keeps mirroring.

    >>> mirror_pad([1, 2, 3], [(2, 2)], device="numpy").tolist()
    [3, 2, 1, 2, 3, 2, 1]
    """
    backend = load_backend(device)
    source = numeric_array(array, "array", backend)
    try:
        widths = tuple(
            [whole_pair(pair, "paddings", 0, "(before, after) for each axis") for pair in paddings]
        )
    except TypeError:
        raise ArgumentError(f"`paddings` must be a list of pairs, not {reprlib.repr(paddings)}") from None
    mode, repeat = choice(mode, "mode", MODES), switch(repeat, "repeat")
    selections = _prepare(source.shape, source.dtype.itemsize, widths, mode, repeat)
    return backend.deliver(backend.gather(source, selections, None), array)


@functools.lru_cache(32)
def _prepare(
    shape: tuple[int, ...], itemsize: int, widths: tuple[tuple[int, int], ...], mode: str, repeat: bool
) -> tuple[Selection | None, ...]:
    if len(widths) != len(shape):
        raise ArgumentError(f"`paddings` has {len(widths)} pairs, but shape {shape} has {len(shape)} axes")
    axes = list(zip(shape, widths, strict=True))
    for axis, (n, pair) in enumerate(axes):
        if n == 0 and any(pair):
            raise ArgumentError(f"axis {axis} is empty, so there is nothing to mirror")
        if max(pair) > (limit := widest_mirror(n, mode)) and not repeat:
            raise ArgumentError(
                f"a width of {max(pair)} on axis {axis} is past the limit of {limit} for {mode} padding of "
                f"length {n}; `repeat=True` keeps mirroring"
            )
    padded = tuple(n + sum(pair) for n, pair in axes)
    tables = sum(map(sum, widths)) * TABLE_BYTES_PER_POSITION
    require_memory(math.prod(padded) * itemsize + tables, f"a result of shape {padded}")
    return tuple(
        extended(n, -before, n + after, mode) if before or after else None for n, (before, after) in axes
    )
