"""DLPack capsules, in and out.

NumPy makes those that go out, as if the memory were the host's, and only their device is then changed. Their
deleter is therefore NumPy's C code, which any thread may call at any time; a ctypes callback is not so safe.
"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from preshape.errors import ArgumentError

CPU, CUDA = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_VERSIONED_HEADER = 32
"""The bytes of a version, a context, a deleter and flags, which come before the tensor since DLPack 1."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In bytes; None for a dense array."""
    dtype: np.dtype[Any]
    ordinal: int


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_in(capsule: object) -> Tensor:
    name = _capsule_name(capsule)
    header = _VERSIONED_HEADER if name == b"dltensor_versioned" else 0
    return Tensor.from_address(_capsule_pointer(capsule, name) + header)


def pack(view: View, owner: object, max_version: tuple[int, int] | None) -> object:
    """A capsule that keeps `owner` alive."""
    interface = {"version": 3, "shape": view.shape, "strides": view.strides, "typestr": view.dtype.str}
    # NumPy takes no null pointer, which is the address of an empty array.
    holder = SimpleNamespace(
        __array_interface__={**interface, "data": (view.address or 1, False)}, owner=owner
    )
    capsule = np.asarray(holder).__dlpack__(max_version=max_version)
    tensor = tensor_in(capsule)
    tensor.data, tensor.device_type, tensor.device_id = view.address, CUDA, view.ordinal
    return capsule


def unpack(capsule: object) -> View:
    """The capsule is left unclaimed, so the memory is valid until the capsule is dropped."""
    tensor = tensor_in(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise ArgumentError("the array has a dtype that NumPy lacks, such as bfloat16; convert it to float32")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(n * dtype.itemsize for n in tensor.strides[: tensor.rank]) if tensor.strides else None
    return View(tensor.data + tensor.byte_offset, shape, strides, dtype, tensor.device_id)
