"""The scale and offset of each channel: fitted, named if well known, and spelled as frameworks round them."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.recipes.models.settings import CLIP, IMAGENET
from preshape.recipes.step import one_or_many
from preshape.recipes.steps import Normalize

_TWICE = 255 * 255
_FEWEST_PIXELS_FITTED = 16
_LEAST_CORRELATION = 0.5
# Digits are dropped from a fit while it leaves little more error. A known scaling may leave twice as much.
_NEARLY_AS_GOOD, _FLOAT_NOISE = 1.15, 1e-3


class Scaling(NamedTuple):
    """`(x / full - mean) / std`."""

    name: str | None = None
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    full: float = 1
    is_fitted: bool = False

    @property
    def divides_twice(self) -> bool:
        """For bytes: whether their whole range becomes a small fraction of 1, as no model wants."""
        return min(map(abs, self.std)) * self.full > _TWICE / 10

    def undo(self, values: NDArray[Any]) -> NDArray[Any]:
        """Channels last, back on the source's scale."""
        return (values * np.array(self.std) + self.mean) * self.full if self.name else values


class Spelling(NamedTuple):
    """The steps before the resize, and those after it."""

    early: tuple[Normalize, ...] = ()
    late: tuple[Normalize, ...] = ()


def _standardized(whose: str, mean: Any, std: Any) -> Scaling:
    return Scaling(f"(x / 255 - mean) / std with {whose} values", tuple(mean), tuple(std), 255)


_CAFFE = (123.68, 116.779, 103.939)
_IN_RGB_ORDER = (
    _standardized("ImageNet's", **IMAGENET),
    _standardized("CLIP's", **CLIP),
    _standardized("CIFAR-10's", (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201)),
    Scaling("x - mean with Caffe's values", _CAFFE),
    Scaling("x - mean with Detectron's values", (123.675, 116.28, 103.53)),
)
_OF_FRACTIONS = (Scaling("x / 255", full=255), Scaling("x / 127.5 - 1", (0.5,), (0.5,), 255))
_KNOWN = (
    *_OF_FRACTIONS,
    Scaling("(x - 127.5) / 128", (127.5,), (128,)),
    Scaling("x - 128", (128,)),
    _standardized("MNIST's", (0.1307,), (0.3081,)),
    *_IN_RGB_ORDER,
    *(
        each._replace(name=f"{each.name}, blue first", mean=each.mean[::-1], std=each.std[::-1])
        for each in _IN_RGB_ORDER
    ),
    *(
        each._replace(name=f"{each.name}, after dividing by 255 once already", full=_TWICE)
        for each in (*_OF_FRACTIONS, *_IN_RGB_ORDER[:2])
    ),
)


class Wanted:
    """A part of the target, to which filtered values of the source are fitted."""

    def __init__(self, values: NDArray[Any], source: np.dtype[Any]) -> None:
        self._values = _rows(values)
        self._is_bytes, self._can_fit = source == np.uint8, values.dtype.kind == "f"
        self._can_scale = self._can_fit or values.dtype.kind == "i"
        self._mean = self._values.mean(axis=1)
        self._centred = self._values - self._mean[:, None]
        self._spread = np.sqrt((self._centred**2).mean(axis=1))

    def error(self, filtered: NDArray[Any], scaling: Scaling | None = None) -> float:
        """The rms error on the source's scale; by default, under the scaling that suits these values best."""
        rows = _rows(filtered)
        if scaling:
            return _rms(scaling.undo(self._values.T).T - rows)
        plain, line = _rms(self._values - rows), self._line(rows)
        return min(plain, line[2]) if line else plain

    def scaling(self, filtered: NDArray[Any]) -> Scaling:
        known = min(self._known(filtered), key=functools.partial(self.error, filtered))
        if not (line := self._line(rows := _rows(filtered))):
            return known
        step, zero, error = line
        good_enough = error * _NEARLY_AS_GOOD + _FLOAT_NOISE * float(np.abs(rows).max()) / 255
        if self.error(filtered, known) <= good_enough + error or not self._can_fit:
            return known
        # People write few digits, on a scale of 1 or of 255.
        for digits in range(1, 10):
            for full in (255, 1) if self._is_bytes else (1,):
                mean, std = (_shortened(each / full, np.abs(step / full), digits) for each in (zero, step))
                name = f"({'x' if full == 1 else 'x / 255'} - {one_or_many(mean)}) / {one_or_many(std)}"
                fitted = Scaling(name, mean, std, full, is_fitted=True)
                if self.error(filtered, fitted) <= good_enough:
                    return fitted
        return fitted

    def _known(self, filtered: NDArray[Any]) -> list[Scaling]:
        may_be_scaled = self._is_bytes and self._can_scale
        return [
            Scaling(),
            *(each for each in _KNOWN if may_be_scaled and len(each.mean) in (1, filtered.shape[3])),
        ]

    def _line(self, rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], float] | None:
        """`step` and `zero` of `source = target * step + zero`, and its error. None if no line is evident."""
        if not self._can_scale or rows.shape[1] < _FEWEST_PIXELS_FITTED:
            return None
        mean = rows.mean(axis=1)
        centred = rows - mean[:, None]
        spread = np.sqrt((centred**2).mean(axis=1))
        correlation = (centred * self._centred).mean(axis=1) / (spread * self._spread)
        if not (np.abs(correlation) > _LEAST_CORRELATION).all():
            return None
        step = np.sign(correlation) * spread / self._spread
        return step, mean - self._mean * step, _rms(self._centred * step[:, None] - centred)


def spellings(scaling: Scaling, in_floats: bool) -> Iterator[Spelling]:
    """The same scaling with different roundings, the commonest first. Floats may be scaled first."""
    if not scaling.name:
        yield Spelling()
        return
    if scaling.full == _TWICE:
        for second in spellings(scaling._replace(full=255), False):
            yield Spelling(late=(Normalize(), *second.late))
            if in_floats:
                yield Spelling((Normalize(),), second.late)
        return
    _, mean, std, full, _ = scaling
    levels, spreads = (tuple(round(each * full, 9) for each in values) for values in (mean, std))
    usual = Normalize(mean, std, factor=1 / full)
    forms = [usual]
    if full != 1:
        ways = ("multiply", "fused", *(() if in_floats else ("float64", "multiply64")))
        forms += [Normalize(mean, std, factor=1 / full, arithmetic=way) for way in ways]
        forms += [Normalize(levels, spreads, factor=1)]
    elif not in_floats:
        forms += [Normalize(mean, std, factor=1, arithmetic="float64")]
    yield from (Spelling(late=(form,)) for form in forms)
    if len(spreads) == 1 and levels != (0,):
        offset, factor = tuple(each / spreads[0] for each in levels), 1 / spreads[0]
        for way in ("divide", "multiply", "float64"):
            yield Spelling(late=(Normalize(offset, factor=factor, arithmetic=way),))
        yield Spelling(late=(Normalize(levels, factor=1), Normalize(factor=factor, arithmetic="multiply")))
    if in_floats:
        yield Spelling(early=(usual,))
        for way in ("divide", "multiply") if full != 1 else ():
            rest = (Normalize(mean, std, factor=1),) if (mean, std) != ((0,), (1,)) else ()
            yield Spelling((Normalize(arithmetic=way),), rest)


def uses_own_statistics(scaling: Scaling, target: NDArray[Any]) -> bool:
    """Whether a picture looks standardised by its own mean and deviation, or stretched by its own range."""
    values = target[0].astype(np.float64)
    for axes in (None, (0, 1)):
        least, is_standard = values.min(axes), np.allclose(values.std(axes), 1, atol=1e-3)
        starts_at_an_end = np.allclose(least, 0) or np.allclose(least, -1) or not any(scaling.mean)
        if is_standard and np.allclose(values.mean(axes), 0, atol=1e-3):
            return True
        if starts_at_an_end and np.allclose(values.max(axes), 1):
            return True
    return False


def _shortened(values: NDArray[Any], unit: NDArray[Any], digits: int) -> tuple[float, ...]:
    """To the decimal place that leaves `digits` of the smallest `unit`; one value if all are equal."""
    places = digits - 1 - int(np.floor(np.log10(unit.min())))
    short = tuple(round(float(each), places) + 0.0 for each in values)
    return short[:1] if len(set(short)) == 1 else short


def _rows(batch: NDArray[Any]) -> NDArray[np.float64]:
    """A row for each channel. What is not finite counts as 0 here; the whole run judges it."""
    rows = batch.real.reshape(-1, batch.shape[3]).T.astype(np.float64, order="C")
    return rows if batch.dtype.kind in "biu" else np.where(np.isfinite(rows), rows, 0)


def _rms(errors: NDArray[Any]) -> float:
    return math.sqrt((errors * errors).sum() / errors.size)
