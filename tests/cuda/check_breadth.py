"""Every rule, dtype and command, and the conformance cases."""

import json
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from preshape import frame, mirror_pad, nms, resize
from preshape.backends.cuda import dlpack
from preshape.errors import ArgumentError
from preshape.frameworks.rules import RULES
from tests.cuda.devices import Foreign, Lender, assert_same, check, crowd, noise

NUMBERS = ["int8", "uint16", "int16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]


def cases(name):
    return json.loads((Path(__file__).parents[1] / "conformance" / f"{name}.json").read_text())["cases"]


@pytest.mark.parametrize(
    "rule", RULES, ids=lambda rule: f"{rule.like} {rule.method} {rule.coords} {rule.antialias}"
)
def test_every_rule(rule):
    options = {name: getattr(rule, name) for name in ("like", "method", "coords", "antialias")}
    for dtype in filter(rule.takes, map(np.dtype, ["uint8", "float32"])):
        for size in [(4, 5), (3, 13)]:
            check(resize, noise((8, 10, 2), dtype), size, **options)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype(dtype):
    picture = noise((6, 8), dtype)
    check(resize, picture, (4, 5))
    check(resize, picture.T, (5, 7), method="bilinear", resident=True)
    check(resize, picture[::2], (2, 3), dtype="float32", resident=True)


@pytest.mark.parametrize("dtype", ["bool", "complex64", "longdouble", "clongdouble", ">u2", ">f8"])
def test_odd_elements_are_moved_whole(dtype):
    check(resize, noise((3, 5), dtype), (6, 6), method="nearest", fit="pad", fill=1)
    check(frame, noise((9,), dtype), 4, 3, pad_end=True, pad_value=1)


@pytest.mark.parametrize("dtype", [">u2", ">i4", ">f2", ">f4"])
def test_the_other_byte_order_is_kept(dtype):
    check(resize, noise((6, 8), dtype), (5, 5), fit="pad", fill=3)
    check(resize, noise((6, 8), dtype), (5, 5), method="nearest", dtype="float32")
    if dtype[1] == "f":
        check(frame, noise((20,), dtype), 6, 4, window="hann", center=True)


def test_high_and_low_ranks():
    check(mirror_pad, noise((2,) * 6, np.int16), [(0, 1), (0, 0)] * 3)
    check(mirror_pad, np.array(7), [])


@pytest.mark.parametrize("like", ["tf", "torch", "librosa", "kaldi"])
def test_centred_frames(like):
    check(
        frame,
        noise((2, 30, 2), np.float64),
        7,
        9,
        axis=1,
        center=True,
        window="povey",
        like=like,
        resident=True,
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float64"])
def test_classes_on_the_gpu(dtype):
    labels = np.resize([0.0, 1, -0.0, -3, np.nan if dtype[0] == "f" else 5], 40).astype(dtype)
    check(nms, *crowd(40), classes=labels, iou_threshold=0.05, resident=True)


def test_boxes_on_the_gpu_with_classes_on_the_host():
    (boxes, scores), labels = crowd(40), ["cat", "dog"] * 20
    found = nms(Foreign(boxes), scores, classes=labels, iou_threshold=0.1, device="cuda").copy_to_host()
    assert np.array_equal(found, nms(boxes, scores, classes=labels, iou_threshold=0.1, device="numpy"))


@pytest.mark.parametrize(
    ("interface", "message"),
    [({"mask": object()}, "mask"), ({"typestr": ">f4"}, "byte order"), ({"strides": (6,)}, "aligned")],
)
def test_arrays_that_a_kernel_cannot_read(interface, message):
    with pytest.raises(ArgumentError, match=message):
        mirror_pad(Foreign(noise((4,), np.float32), **interface), [(1, 1)], device="cuda")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float64", "complex64"])
def test_arrays_come_in_through_dlpack(dtype):
    array = noise((3, 8), dtype)[::-1, 1::2]
    found = mirror_pad(Lender(array), [(1, 0), (0, 2)], device="cuda")
    assert_same(found.copy_to_host(), np.pad(array, [(1, 0), (0, 2)], "reflect"))


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_results_go_out_through_dlpack_and_live_as_long_as_the_capsule(max_version):
    result = mirror_pad(Foreign(noise((2, 3), np.int16)), [(0, 0), (1, 1)], device="cuda").transpose((1, 0))
    capsule, memory = result.__dlpack__(max_version=max_version), weakref.ref(result.memory)
    tensor = dlpack.tensor_in(capsule)
    assert (tensor.device_type, tensor.device_id) == result.__dlpack_device__() == (2, 0)
    assert (tensor.data, tensor.shape[:2], tensor.strides[:2]) == (result.address, [5, 2], [1, 5])
    assert (tensor.code, tensor.bits, tensor.lanes) == (0, 16, 1)
    del result
    assert memory() is not None
    del capsule
    assert memory() is None


def test_dlpack_copies_only_when_asked():
    values = noise((2, 3), np.float32)
    result = mirror_pad(Foreign(values), [(0, 0), (0, 0)], device="cuda")
    assert_same(np.from_dlpack(result, device="cpu"), values)
    assert dlpack.unpack(result.__dlpack__(copy=True)).address not in (0, result.address)
    with pytest.raises(BufferError, match="on GPU 0"):
        np.from_dlpack(result, device="cpu", copy=False)


def test_conformance_of_nearest_and_padding():
    for case in cases("nearest"):
        images = np.array(case["images"], np.float32)
        found = resize(images, case["size"], method="nearest", coords=case["coords"], device="cuda")
        assert found.tolist() == case["expected"]
    for case in cases("mirror_pad"):
        found = mirror_pad(
            np.array(case["array"], np.int32), case["paddings"], mode=case["mode"], device="cuda"
        )
        assert found.tolist() == case["expected"]


def test_conformance_of_area():
    grid = json.loads((Path(__file__).parents[1] / "conformance" / "area.json").read_text())["grid"]
    for n, (height, width) in enumerate(zip(grid["in_height"], grid["in_width"][:-1] * 2, strict=False)):
        size, channels = grid["out_height"][n % 3], grid["channels"][n % 3]
        check(resize, np.abs(noise((1, height, width, channels), np.float32)), (size, size // 2 + 1))


def test_conformance_of_frames():
    for case in cases("frame"):
        options = {name: case[name] for name in ("pad_end", "pad_value", "axis") if name in case}
        signal = np.array(case["signal"], case["dtype"])
        found = frame(signal, case["frame_length"], case["frame_step"], **options, device="cuda")
        assert (list(found.shape), found.ravel().tolist()) == (case["expected_shape"], case["expected"])


def test_conformance_of_nms():
    for case in cases("nms"):
        options = {name: case[name] for name in ("iou_threshold", "max_output_size")}
        if "error" in case:
            with pytest.raises(ValueError, match=case["error"].replace("[", r"\[")):
                nms(case["boxes"], case["scores"], **options, device="cuda")
        else:
            assert nms(case["boxes"], case["scores"], **options, device="cuda").tolist() == case["expected"]


@pytest.mark.parametrize(
    "command",
    [
        "resize pictures --size 7x5 --jobs 3",
        "pad pictures --pad 2:1",
        "frame sounds --length 12 --step 5 --pad-end --window hann",
        "nms boxes --iou 0.2",
    ],
)
def test_commands(cli, tmp_path, command):
    for folder in ("pictures", "sounds", "boxes"):
        (tmp_path / folder).mkdir()
    for n in range(3):
        Image.fromarray(noise((9, 10 + n, 3), np.uint8)).save(f"pictures/{n}.png")
        soundfile.write(f"sounds/{n}.wav", noise((40 + n,), np.int16), 8000)
        boxes, scores = crowd(20 + n)
        boxes[:, 2:] += 1
        Path(f"boxes/{n}.json").write_text(json.dumps({"boxes": boxes.tolist(), "scores": scores.tolist()}))
    outputs = {}
    for device in ("cuda", "numpy"):
        result = cli(*command.split(), "-o", device, "--device", device, "--json")
        assert (result.code, [record["device"] for record in result.records]) == (0, [device] * 3), result.err
        outputs[device] = {path.name: path.read_bytes() for path in Path(device).glob("[!.]*")}
    assert outputs["cuda"] == outputs["numpy"]
