"""The kernels, once per device, each imported when it is used. Apart from `mel`, all give the same bits."""

import contextlib
import functools
import importlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, Self, cast

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, option
from preshape.loading import loading
from preshape.plans.composition import Canvas, Placement, Scaling
from preshape.plans.cutting import Cutting, Window
from preshape.plans.mel import MelPlan
from preshape.plans.merging import Merging
from preshape.plans.suppression import Maxima, Suppression
from preshape.plans.tables import Resampling, Selection

DEVICES = ("cpu", "numpy", "cuda")


class Array(Protocol):
    """What operations may ask of an array that a backend holds."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...

    def reshape(self, shape: tuple[int, ...], /) -> Self: ...

    def transpose(self, axes: tuple[int, ...], /) -> Self: ...


class Backend(Protocol):
    """Each backend is a module with these functions. None changes its input."""

    def adopt(self, array: Any) -> Array:
        """Hold a NumPy array, or one on a GPU that has the array interface or DLPack, of any strides."""

    def deliver(self, result: Array, original: object) -> Any:
        """Give `result` to the caller, on the host or the GPU as `original` was."""

    def resident(self, array: Array) -> Any:
        """Give `array` to the caller on this device, wherever it came from."""

    def convert(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """Cast, unless it has that dtype. Floats become integers rounded half to even and clamped."""

    def gather(self, array: Array, selections: Sequence[Selection | None], fill: np.generic | None) -> Array:
        """A new array with a selection along each axis; None takes the axis whole. Any dtype."""

    def resample(self, images: Array, plan: Resampling) -> Array:
        """Filter a non-empty NHWC batch of 8- or 16-bit integers, float32 or float64."""

    def paste(
        self, shape: tuple[int, ...], fill: NDArray[Any], parts: Sequence[tuple[Array, tuple[int, ...]]]
    ) -> Array:
        """`fill` broadcast to `shape`, with each part copied to its corner. All have one dtype and rank."""

    def scale(self, images: Array, plan: Scaling) -> Array:
        """Scale float32 values whose last axis is the channels."""

    def compose(self, pictures: Iterable[tuple[Array, Placement]], count: int, canvas: Canvas) -> Array:
        """A batch from `count` HWC uint8 pictures of any sizes, which may still be arriving."""

    def cut(self, crops: Sequence[tuple[Array, Window, int]], shape: tuple[int, int], plan: Cutting) -> Array:
        """Zeros, but for the rows of each window of an HWC uint8 picture, from the row given. Those rise."""

    def frames(
        self,
        signal: Array,
        axis: int,
        start: int,
        step: int,
        shape: tuple[int, int],
        window: NDArray[Any] | None,
    ) -> Array:
        """Replace `axis` with `shape`, (frames, length), times `window`. All frames lie inside the signal."""

    def mel(self, signals: Array, plan: MelPlan, count: int, silent: int) -> Array:
        """The features of float32 (signals, samples): `count` frames from the start, then `silent` ones.

        The `count` frames lie inside the signals. Raises `unusable_signal` unless all are finite. FFTs and
        logs differ, so here the devices may differ in the last bits.
        """

    def column_maxima(
        self, table: NDArray[np.float32], threshold: float, bounds: tuple[float, float]
    ) -> Maxima | None:
        """Of a host array with one row or more. None if any value is NaN or outside `bounds`."""

    def suppress(self, boxes: Array, scores: Array, groups: Array | None, plan: Suppression) -> Array:
        """The int32 indices that NMS keeps of one box or more.

        Groups from the host are int32 in `0 .. boxes - 1`. Raises `unusable_box`, else `unusable_score`, for
        the first of each.
        """

    def merge(
        self, boxes: Array, scores: Array, groups: Array | None, plan: Merging
    ) -> tuple[Array, Array, Array]:
        """As `suppress`, for float64: the kept boxes once grown, their indices, and which each box joined."""

    def soft_suppress(
        self, boxes: Array, scores: Array, groups: Array | None, plan: Suppression, decay: np.float32
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """As `suppress`, but an overlap `v` multiplies the score by `exp(decay * v * v)`. Host only."""


def load_backend(device: str) -> Backend:
    """Raises `UnavailableError` for a device that cannot be used: one never stands in for another."""
    if not isinstance(device, str) or device not in DEVICES:
        raise ArgumentError(f"{option('device')} must be one of {', '.join(DEVICES)}, not {device!r}")
    return _imported(device)


def require_gpu() -> str:
    """Its name, once a kernel has run on it. Loading the backend opens no GPU, and so proves less."""
    gpus: Any = load_backend("cuda")
    return str(gpus.describe())


def beside(device: str, sources: Iterable[object]) -> contextlib.AbstractContextManager[object]:
    """Inside it, on any thread, host arrays go to the GPU that holds `sources`, or else the caller's."""
    if device != "cuda":
        return contextlib.nullcontext()
    gpus: Any = load_backend(device)
    return cast(contextlib.AbstractContextManager[object], gpus.beside(sources))


@functools.cache
def _imported(device: str) -> Backend:
    with loading:
        return cast(Backend, importlib.import_module(f"preshape.backends.{device}"))
