"""Merging boxes, beside SAHI."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import preshape
from benchmarks.boxes import scene
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core


def merging() -> Iterator[Table]:
    use_one_core()
    boxes, scores = scene(20_000)
    rows = [
        _race("20,000 boxes, IoU", boxes, scores, "iou"),
        _race("20,000 boxes, IoS", boxes, scores, "ios"),
        _race("20,000 boxes, scores of two decimals", boxes, scores.round(2), "iou"),
    ]
    note = "SAHI's `greedy_nmm` only finds which boxes each claims; preshape's time includes growing them."
    yield Table("Merging boxes", rows, 30, 30, note)


def _race(case: str, boxes: Any, scores: Any, metric: str) -> Row:
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import greedy_nmm

    predictions = np.column_stack([boxes, scores, np.zeros_like(scores)])

    def sahi(backend: str) -> Any:
        set_postprocess_backend(backend)
        return greedy_nmm(predictions, metric.upper(), 0.5)

    ours = partial(preshape.merge_boxes, boxes, scores, metric=metric)
    check(ours()[1].tolist() == list(sahi("numpy")), case)
    peers = {f"SAHI, {backend}": partial(sahi, backend) for backend in ("numpy", "numba")}
    return race(case, {OURS: ours, **peers}, rounds=3)
