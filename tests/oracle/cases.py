"""Random cases that a framework can answer, as plain JSON, and how preshape answers them.

A case's arrays come from a hash of its seed, so they are the same under every NumPy.
"""

import hashlib

import numpy as np

import preshape

ALL_COORDS = ("half-pixel", "align-corners", "asymmetric")
TF_DTYPES = ("uint8", "uint8", "float32", "float32", "int8", "uint16", "int16", "float16")
FLOATS = ("float32", "float32", "float64")
# Written out rather than read from the product: like, method, coords, antialias, dtypes.
RESIZES = [
    *(
        ("tf", method, coords, None, TF_DTYPES)
        for method in ("nearest", "area", "bilinear")
        for coords in ALL_COORDS
    ),
    ("torch", "nearest", None, None, ("uint8", *FLOATS)),
    ("torch", "nearest", "half-pixel", None, ("uint8", *FLOATS)),
    ("torch", "area", None, None, FLOATS),
    ("torch", "bilinear", None, False, ("uint8",)),
    ("torch", "bilinear", None, True, ("uint8",)),
    ("torch", "bicubic", None, True, ("uint8",)),
    ("torch", "bilinear", None, False, FLOATS),
    ("torch", "bilinear", "align-corners", False, FLOATS),
    ("torch", "bilinear", None, True, FLOATS),
    ("opencv", "nearest", None, None, ("uint8", "uint16", "float32")),
    ("opencv", "area", None, None, ("uint8",)),
    ("opencv", "bilinear", None, None, ("uint8",)),
    ("pillow", "nearest", None, None, ("uint8", "uint16", "float32")),
    *(
        ("pillow", method, None, None, ("uint8", "float32"))
        for method in ("area", "bilinear", "bicubic", "lanczos")
    ),
]
# Every count of channels is more kernels to compile, so these get only colour pictures.
COLOR_RESIZES = [
    *(("tf", "bicubic", coords, None, ("uint8", "float32")) for coords in ALL_COORDS),
    *(("tf", method, None, True, ("uint8", "float32")) for method in ("bilinear", "bicubic")),
    *(
        ("tf", method, None, antialias, ("uint8", "float32"))
        for method in ("lanczos", "lanczos5")
        for antialias in (None, True)
    ),
    *(
        ("torch", method, coords, antialias, dtypes)
        for method, coords, antialias in [
            ("bicubic", None, False),
            ("bicubic", "align-corners", False),
            ("lanczos", None, True),
        ]
        for dtypes in (("uint8",), FLOATS)
    ),
    ("torch", "bilinear", "align-corners", False, ("uint8",)),
    ("torch", "bicubic", None, True, FLOATS),
    *(("opencv", method, None, None, ("uint8",)) for method in ("bicubic", "lanczos")),
    *(("opencv", method, None, None, FLOATS) for method in ("area", "bilinear", "bicubic", "lanczos")),
    *(("onnx", "nearest", coords, None, ("uint8", "float32")) for coords in ALL_COORDS),
    *(
        ("onnx", method, coords, None, ("float32",))
        for method in ("bilinear", "bicubic")
        for coords in ALL_COORDS
    ),
]


def values(seed, shape, dtype):
    """Integers over their whole range, or floats in [0, 1)."""
    count = int(np.prod(shape))
    words = np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(4 * count), "<u4").reshape(shape)
    return ((words >> 8) / 2**24 if np.dtype(dtype).kind == "f" else words).astype(dtype)


def _array(case):
    array = values(case["seed"], case["shape"], case["dtype"])
    if case["seed"] % 3:
        return array
    # The same values, as a view that runs backwards and skips elements.
    return np.repeat(array[::-1], 2, -1)[::-1][..., ::2]


def _scene(case):
    """Small whole coordinates give tied scores, flipped and empty boxes, and IoUs right on the threshold."""
    count, seed = case["count"], case["seed"]
    corner, side = values(seed, (2, count, 2), "float64")
    boxes = np.hstack([corner * case["extent"], corner * case["extent"] + side * 8 - 1])
    scores = values(seed + 1, count, "float32") - np.float32(0.1)
    if case["whole"]:
        boxes, scores = np.floor(boxes), np.floor(scores * 8) / 8
    classes = values(seed + 2, count, "uint8") % case["classes"] if case["classes"] else None
    return boxes.astype(np.float32), scores, classes


def inputs_of(case):
    return _scene(case) if "nms" in case["op"] else (_array(case),)


def preshape_answer(case, device):
    options, arrays = dict(case["options"]), inputs_of(case)
    if "nms" in case["op"]:
        *arrays, options["classes"] = arrays
    if case["op"] != "overlap_add":
        options["device"] = device
    return getattr(preshape, case["op"])(*arrays, **options)


def tolerance(case):
    """0 wherever preshape promises the same bits."""
    options = case["options"]
    if case["op"] == "resize" and options["method"] != "nearest":
        rule = options["like"], options["method"]
        if case["dtype"] == "uint8":
            return int(rule == ("opencv", "bicubic"))
        return 1e-6 if rule == ("onnx", "bilinear") else 1e-5 if rule[0] in ("torch", "opencv") else 0
    return 1e-6 if options.get("window") or case["op"] == "soft_nms" else 0


def digest(array):
    return hashlib.sha256(f"{array.dtype.name}{array.shape}".encode() + array.tobytes()).hexdigest()[:20]


def spot_values(array):
    return array.ravel()[:: array.size // 12 + 1].astype(np.float64)


def draw_resize(random, rule):
    like, method, coords, antialias, dtypes = rule
    least = 2 if like == "torch" or (method, coords) == ("area", "align-corners") else 1
    largest = random.choice([8, 40, 150, 400])
    size = [random.randint(least, largest) for _ in "hw"]
    if random.random() < 0.3:
        ratio = random.choice([1, 2, 2, 3, 4, 7])
        size = [side // ratio + least for side in size]
        source = [side * random.choice([ratio, ratio, ratio, 1, 3]) for side in size]
    else:
        source = [random.randint(least, random.choice([largest, 400])) for _ in "hw"]
    options = {"size": size, "method": method, "like": like, "coords": coords, "antialias": antialias}
    dtype = random.choice(dtypes)
    if like in ("tf", "pillow") and random.random() < 0.2 and dtype == "uint8":
        options["dtype"] = "float32"
    # Every pair of dtype and channel count is a kernel to compile, so only bytes get all the counts.
    channels = random.choice([1, 3, 3] if like == "torch" else [1, 2, 3, 3, 4]) if dtype == "uint8" else 3
    channels = 3 if rule in COLOR_RESIZES else channels
    options = {name: value for name, value in options.items() if value is not None}
    return _case(random, "resize", options, shape=[*source, channels], dtype=dtype)


def draw_pad(random, mode):
    shape = [random.randint(1, 9) for _ in range(random.randint(1, 5))]
    paddings = [[random.randint(0, n - (mode == "reflect")) for _ in "ba"] for n in shape]
    dtype = random.choice(["uint8", "int16", "float32", "int64"])
    return _case(random, "mirror_pad", {"paddings": paddings, "mode": mode}, shape=shape, dtype=dtype)


def draw_frame(random, like):
    length, step = random.randint(2, 60), random.randint(1, 40)
    if like == "kaldi" and 2 * step > length:
        # kaldi-native-fbank streams, and has dropped the one sample that an odd last frame can mirror.
        length += length % 2
    options = {"frame_length": length, "frame_step": step, "like": like}
    shape = [random.randint(length, 300)]
    if like == "tf":
        shape = [random.randint(1, 4) for _ in range(random.randint(1, 3))]
        options["axis"] = random.randrange(-len(shape), len(shape))
        shape[options["axis"]] = random.randint(1, 200)
        options |= {"pad_end": random.random() < 0.5, "pad_value": random.choice([0, 0.5])}
    elif random.random() < 0.7:
        options["center"] = True
    if random.random() < 0.4:
        options["window"] = random.choice(["hann", "hamming", "povey"][: 2 + (like == "kaldi")])
    return _case(random, "frame", options, shape=shape, dtype="float32")


def draw_overlap_add(random, _):
    shape = [random.randint(1, 3), random.randint(1, 20), random.randint(1, 30)]
    return _case(random, "overlap_add", {"frame_step": random.randint(1, 35)}, shape=shape, dtype="int32")


def draw_nms(random, like):
    options = {"max_output_size": random.choice([None, None, 1, 30])}
    options["score_threshold"] = random.choice([None, None, 0.25, 0.3])
    if like == "soft":
        options["sigma"] = random.choice([0.1, 0.5, 2])
    else:
        options |= {
            "like": like,
            "iou_threshold": random.choice([0, 0.1, 0.2, 0.25, 1 / 3, 0.5, 0.6, 0.7, 1]),
        }
    scene = {"count": random.choice([1, 17, 200, 700]), "extent": random.choice([3, 12, 60])}
    scene |= {"whole": random.random() < 0.6, "classes": random.choice([0, 0, 3]) if like != "soft" else 0}
    return _case(random, "soft_nms" if like == "soft" else "nms", options, **scene)


def _case(random, op, options, **inputs):
    return {"op": op, "seed": random.getrandbits(32), **inputs, "options": options}


def _resize_name(rule):
    like, method, coords, antialias, dtypes = rule
    words = [like, method, coords, antialias and "antialias", dtypes == FLOATS and "float"]
    return "-".join(["resize", *filter(None, words)])


FAMILIES = {
    **{_resize_name(rule): (draw_resize, rule) for rule in RESIZES + COLOR_RESIZES},
    **{f"pad-{mode}": (draw_pad, mode) for mode in ("reflect", "symmetric")},
    **{f"frame-{like}": (draw_frame, like) for like in ("tf", "torch", "librosa", "kaldi")},
    "overlap-add": (draw_overlap_add, None),
    **{f"nms-{like}": (draw_nms, like) for like in ("tf", "torch", "soft")},
}


def draw(family, random, count):
    drawer, variant = FAMILIES[family]
    return [drawer(random, variant) for _ in range(count)]
