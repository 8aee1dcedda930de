"""Each case, answered by the live framework."""

import cv2
import kaldi_native_fbank as kaldi
import librosa
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import torch
import torchvision
from PIL import Image

from tests.oracle.cases import inputs_of

VERSIONS = {
    module.__name__: module.__version__.split("+")[0]
    for module in (tf, torch, torchvision, cv2, Image, onnxruntime, librosa, kaldi)
}


def framework_answer(case):
    return _OPERATIONS[case["op"]](*inputs_of(case), **case["options"])


def _resize(image, size, like, dtype=None, **rule):
    return _RESIZERS[like](np.ascontiguousarray(image, dtype), tuple(size), **rule)


def _tf_resize(image, size, method, coords="half-pixel", antialias=False):
    if coords == "half-pixel":
        name = "lanczos3" if method == "lanczos" else method
        result = tf.image.resize(image[None], size, method=name, antialias=antialias)
    else:
        op = "ResizeNearestNeighbor" if method == "nearest" else f"Resize{method.title()}"
        result = getattr(tf.raw_ops, op)(
            images=image[None], size=size, align_corners=coords == "align-corners"
        )
    result = result.numpy()[0]
    if image.dtype.kind != "f":
        result = np.clip(np.rint(result), np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result.astype(image.dtype)


def _torch_resize(image, size, method, coords=None, antialias=False):
    mode = "nearest-exact" if (method, coords) == ("nearest", "half-pixel") else method
    batch = torch.from_numpy(image.transpose(2, 0, 1)[None].copy())
    corners = True if coords == "align-corners" else None
    result = torch.nn.functional.interpolate(
        batch, size, mode=mode, antialias=antialias, align_corners=corners
    )
    return result[0].permute(1, 2, 0).numpy()


def _opencv_resize(image, size, method):
    name = "LANCZOS4" if method == "lanczos" else method.removeprefix("bi").upper()
    flag = getattr(cv2, f"INTER_{name}")
    return cv2.resize(image, size[::-1], interpolation=flag).reshape(*size, -1)


def onnx_model(batch, size, method, coords="half-pixel"):
    """One Resize node, for an NCHW batch."""
    floor = {"nearest_mode": "floor"} if (method, coords) == ("nearest", "asymmetric") else {}
    settings = {"mode": method.removeprefix("bi"), "coordinate_transformation_mode": coords.replace("-", "_")}
    helper, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(batch.dtype)
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], **settings, **floor)],
        "resize",
        [helper.make_tensor_value_info("x", kind, batch.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [onnx.numpy_helper.from_array(np.array([*batch.shape[:2], *size]), "sizes")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def onnx_resize(image, size, **rule):
    batch = image.transpose(2, 0, 1)[None].copy()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnx_model(batch, size, **rule).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": batch})[0][0].transpose(1, 2, 0)


def _pillow_resize(image, size, method):
    flag = Image.Resampling["BOX" if method == "area" else method.upper()]
    if image.dtype == np.uint8 and image.shape[2] == 3:
        return np.asarray(Image.fromarray(image).resize(size[::-1], flag))
    return np.dstack(
        [Image.fromarray(plane.copy()).resize(size[::-1], flag) for plane in image.transpose(2, 0, 1)]
    )


def _frame(signal, frame_length, frame_step, like, center=False, window=None, **placement):
    signal = signal.copy()
    if like == "tf":
        frames = tf.signal.frame(signal, frame_length, frame_step, **placement).numpy()
        if window:
            weights = getattr(tf.signal, f"{window}_window")(frame_length).numpy()
            frames = frames * weights.reshape(-1, *[1] * (signal.ndim - 1 - placement["axis"] % signal.ndim))
        return frames
    if like == "kaldi":
        return _kaldi_frames(signal, frame_length, frame_step, center, window)
    # These two frame inside their STFT. Undoing it, in float64, shows the frames.
    wide = signal.astype(np.float64)
    if like == "torch":
        weights = getattr(torch, f"{window}_window")(frame_length) if window else torch.ones(frame_length)
        options = {"window": weights.double(), "center": center, "return_complex": True}
        spectrum = torch.stft(torch.from_numpy(wide), frame_length, frame_step, **options).numpy()
    else:
        options = {"window": window or "boxcar", "center": center}
        spectrum = librosa.stft(wide, n_fft=frame_length, hop_length=frame_step, **options)
    frames = np.fft.irfft(spectrum.T, frame_length)
    return (frames if window else np.abs(np.rint(frames * 2**24)) / 2**24).astype(np.float32)


def _kaldi_frames(signal, length, step, center, window):
    options = kaldi.RawAudioSamplesOptions()
    frame = options.frame_opts
    frame.samp_freq, frame.frame_length_ms, frame.frame_shift_ms = 1000, length, step
    frame.dither, frame.preemph_coeff, frame.remove_dc_offset = 0, 0, False
    frame.round_to_power_of_two, frame.snip_edges = False, not center
    frame.window_type = {None: "rectangular", "hann": "hanning"}.get(window, window)
    framer = kaldi.OnlineRawAudioSamples(options)
    framer.accept_waveform(1000, signal.tolist())
    framer.input_finished()
    frames = [np.array(framer.get_frame(k), np.float32) for k in range(framer.num_frames_ready)]
    return np.array(frames, np.float32).reshape(-1, length)


def _nms(boxes, scores, classes, like, iou_threshold, max_output_size, score_threshold):
    kept, iou_threshold = [], float(iou_threshold)
    for label in [None] if classes is None else np.unique(classes):
        members = np.arange(len(boxes)) if label is None else np.flatnonzero(classes == label)
        if like == "tf":
            floor = -np.inf if score_threshold is None else score_threshold
            found = tf.image.non_max_suppression(
                boxes[members], scores[members], len(boxes), iou_threshold, floor
            )
        else:
            members = members if score_threshold is None else members[scores[members] > score_threshold]
            found = torchvision.ops.nms(
                torch.tensor(boxes[members]), torch.tensor(scores[members]), iou_threshold
            )
        kept.append(members[found.numpy()])
    kept = (
        kept[0]
        if classes is None
        else sorted(np.concatenate(kept), key=lambda index: (-scores[index], index))
    )
    return np.array(kept[:max_output_size], np.int32)


def _soft_nms(boxes, scores, _, sigma, max_output_size, score_threshold):
    floor = -np.inf if score_threshold is None else score_threshold
    answer = tf.image.non_max_suppression_with_scores(
        boxes, scores, max_output_size or len(boxes), score_threshold=floor, soft_nms_sigma=float(sigma)
    )
    return tuple(each.numpy() for each in answer)


_RESIZERS = {
    "tf": _tf_resize,
    "torch": _torch_resize,
    "opencv": _opencv_resize,
    "pillow": _pillow_resize,
    "onnx": onnx_resize,
}
_OPERATIONS = {
    "resize": _resize,
    "mirror_pad": lambda array, paddings, mode: tf.pad(array, paddings, mode.upper()).numpy(),
    "frame": _frame,
    "overlap_add": lambda frames, frame_step: tf.signal.overlap_and_add(frames, frame_step).numpy(),
    "nms": _nms,
    "soft_nms": _soft_nms,
}
