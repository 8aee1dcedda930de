"""Taking the caller's arrays in, and handing results back."""

import dataclasses
import sys
from typing import Any

import numpy as np

from preshape.backends.cuda.arrays import (
    DEFAULT_STREAM,
    GpuArray,
    Memory,
    Operand,
    Queue,
    dense_strides,
    queued,
)
from preshape.backends.cuda.target import find_gpu
from preshape.errors import ArgumentError


def describe() -> str:
    return find_gpu().name


def adopt(array: Any) -> Operand:
    if isinstance(array, np.ndarray):
        return array
    interface = array.__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or dense_strides(shape, dtype.itemsize)))
    address = 0 if 0 in shape else int(interface["data"][0])
    if interface.get("mask") is not None:
        raise ArgumentError("an array on the GPU cannot have a mask")
    if not dtype.isnative:
        raise ArgumentError(f"an array on the GPU must have the native byte order, not {dtype.str}")
    start, stop, offsets = address, address + dtype.itemsize, address
    for n, stride in zip(shape, strides, strict=True):
        if n > 1:
            offsets |= stride
            start, stop = (start, stop + (n - 1) * stride) if stride > 0 else (start + (n - 1) * stride, stop)
    if offsets % dtype.alignment:
        raise ArgumentError(f"an array of {dtype} on the GPU must be aligned to {dtype.alignment} bytes")

    gpu = find_gpu(address)
    streams = {interface.get("stream")}
    # torch neither names its stream in the interface nor waits for ours.
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        streams.add(torch.cuda.current_stream(gpu.ordinal).cuda_stream)
    queue = Queue(gpu, DEFAULT_STREAM, frozenset(streams - {None, 0, DEFAULT_STREAM}))
    return GpuArray(queue, Memory(gpu, start, stop, array), address, shape, strides, dtype)


def resident(array: Operand) -> GpuArray:
    with queued(array) as queue:
        result = queue.resident(array)
    result.memory.other_streams.update(result.queue.callers)
    return dataclasses.replace(result, queue=queue._replace(stream=DEFAULT_STREAM))


def deliver(result: Operand, original: object) -> Operand:
    if isinstance(original, np.ndarray) or not hasattr(original, "__cuda_array_interface__"):
        return result.copy_to_host() if isinstance(result, GpuArray) else result
    if isinstance(result, GpuArray):
        result.memory.other_streams.update(result.queue.callers)
        return result
    with queued(adopt(original)) as queue:
        return queue.resident(result)
