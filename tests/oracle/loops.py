"""The rules as slow, obvious loops. They share no code with the product."""

import math

import numpy as np


def area(image, height, width, align_corners=False, real=np.float32):
    """TensorFlow's unrounded area average of an HWC picture, one output pixel at a time."""

    def cells(n, m):
        scale = real(n - 1) / real(m - 1) if align_corners and m > 1 else real(n) / real(m)
        taps = []
        for i in range(m):
            low, high = real(i) * scale, real(i + 1) * scale
            taps.append([])
            for j in range(math.floor(low), math.ceil(high)):
                if j < low:
                    weight = scale if j + 1 > high else real(j + 1) - low
                else:
                    weight = high - real(j) if j + 1 > high else real(1)
                taps[-1].append((min(j, n - 1), weight))
        return scale, taps

    (scale_y, rows), (scale_x, columns) = cells(image.shape[0], height), cells(image.shape[1], width)
    image, result = image.astype(real), np.empty((height, width, image.shape[2]), real)
    for y, row in enumerate(rows):
        for x, column in enumerate(columns):
            total = real(0)
            for j, down in row:
                line = real(0)
                for i, across in column:
                    line = line + image[j, i] * across
                total = total + line * down
            result[y, x] = total * (real(1) / (scale_y * scale_x))
    return result


def overlap(a, b, metric="iou"):
    zero = a.dtype.type(0)
    width = max(min(max(a[0], a[2]), max(b[0], b[2])) - max(min(a[0], a[2]), min(b[0], b[2])), zero)
    height = max(min(max(a[1], a[3]), max(b[1], b[3])) - max(min(a[1], a[3]), min(b[1], b[3])), zero)
    first, second = (abs(box[2] - box[0]) * abs(box[3] - box[1]) for box in (a, b))
    if first == 0 or second == 0:
        return zero
    return width * height / (min(first, second) if metric == "ios" else first + second - width * height)


def nms(boxes, scores, threshold, classes, metric):
    kept = []
    with np.errstate(all="ignore"):
        for i in sorted(range(len(scores)), key=lambda i: (-scores[i], i)):
            rivals = [j for j in kept if classes[j] == classes[i]]
            if not any(overlap(boxes[i], boxes[j], metric) > boxes.dtype.type(threshold) for j in rivals):
                kept.append(i)
    return kept
