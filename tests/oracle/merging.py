"""Greedy merging in plain loops, and the scenes that SAHI's recorded answers belong to."""

import numpy as np


def overlap(a, b, metric):
    with np.errstate(all="ignore"):
        zero = a.dtype.type(0)
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), zero) * max(min(a[3], b[3]) - max(a[1], b[1]), zero)
        first, second = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
        return shared / (min(first, second) if metric == "ios" else first + second - shared)


def merge(boxes, scores, iou_threshold=0.5, metric="iou", classes=None):
    wide, narrow = np.asarray(boxes, np.float64), np.asarray(boxes, np.float32)
    free = sorted(range(len(wide)), key=lambda i: (-np.float32(scores[i]), *narrow[i], i))
    merged, kept, merged_into = [], [], [-1] * len(wide)
    while free:
        best = free.pop(0)
        box, merged_into[best] = wide[best], best
        for other in list(free):
            if classes is not None and classes[other] != classes[best]:
                continue
            if not iou_threshold or overlap(narrow[best], narrow[other], metric) >= np.float32(iou_threshold):
                free.remove(other)
                if overlap(box, wide[other], metric) >= iou_threshold:
                    merged_into[other] = best
                    box = np.array([*map(min, box[:2], wide[other, :2]), *map(max, box[2:], wide[other, 2:])])
        merged.append(box.tolist())
        kept.append(best)
    return merged, kept, merged_into


def scene(seed, count):
    """Boxes on a coarse grid with few scores, so that ties and overlaps at the very threshold are common."""
    random = np.random.RandomState(seed)
    corner = random.randint(0, 2 + int(0.8 * count**0.5), (count, 2))
    boxes = (
        np.hstack([corner, corner + random.choice([0, 1, 2, 3, 4, 4, 5, 5, 6, 6], (count, 2))])
        * [1, 0.1, 7.3][seed % 3]
    )
    options = {
        "iou_threshold": [0.5, 0.2, 0.0, 1.0, 1 / 3, 0.75, 0.1][seed % 7],
        "metric": ["iou", "ios"][seed % 2],
        "classes": random.randint(0, 3, count) if seed % 5 < 2 else None,
    }
    return boxes, random.randint(1, 9, count) / 10 + random.randint(0, 2, count) * 1e-12, options
