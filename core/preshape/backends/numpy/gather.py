"""Selections, one axis at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import write_fill
from preshape.plans.tables import Selection


def gather(
    array: NDArray[Any], selections: Sequence[Selection | None], fill: np.generic | None
) -> NDArray[Any]:
    steps = [(axis, selection) for axis, selection in enumerate(selections) if selection is not None]
    if not steps:
        return array.copy()
    if array.size == 0:  # nothing to take: whatever the result holds is fill
        array = np.zeros(
            [max(n, 1) if each else n for n, each in zip(array.shape, selections, strict=True)], array.dtype
        )
    # Shrinking axes go first, so that no step is larger than both the input and the result.
    for axis, selection in sorted(steps, key=lambda step: step[1].size > array.shape[step[0]]):
        run = array[(slice(None),) * axis + (slice(selection.start, selection.start + selection.length),)]
        parts = [array.take(selection.head, axis), run, array.take(selection.tail, axis)]
        array = np.concatenate(parts, axis, dtype=array.dtype)
    array = np.ascontiguousarray(array)
    if fill is not None:
        write_fill(array, selections, fill)
    return array
