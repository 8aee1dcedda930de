"""Lengths and sample rates as users type them: `400`, `25ms`, `1min`, `50%`, `16k`."""

import math
import re
import reprlib
from dataclasses import dataclass, field, replace
from fractions import Fraction

from preshape.errors import ArgumentError, LimitError, option

MAX_SAMPLES = 10**14
MAX_RATE = 10_000_000
_NUMBER = r"([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}) *"
_SECONDS: dict[str, Fraction | int] = {"ms": Fraction(1, 1000), "s": 1, "sec": 1, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Length:
    keyword: str = field(repr=False)
    """What messages call it."""
    text: str = field(repr=False)
    amount: Fraction
    is_duration: bool
    """Whether `amount` is in seconds."""
    share: Fraction = Fraction(1)
    """Of `amount`, once that is a whole number of samples."""

    @classmethod
    def parse(cls, keyword: str, given: object) -> "Length":
        text = str(given).strip()
        if re.fullmatch(r"[0-9]{1,40}", text):
            length = cls(keyword, text, Fraction(text), is_duration=False)
        elif match := re.fullmatch(f"{_NUMBER}({'|'.join(_SECONDS)})", text.lower()):
            length = cls(keyword, text, Fraction(match[1]) * _SECONDS[match[2]], is_duration=True)
        else:
            raise ArgumentError(
                f"{option(keyword)} takes a whole number such as 400, or a duration such as 25ms, "
                "1.5s or 1min, "
                f"not {reprlib.repr(text)}"
            )
        length.samples(rate=1)  # refuses now what would be too long at any rate
        return length

    def __str__(self) -> str:
        return option(self.keyword, self.text.replace(" ", ""))

    def samples(self, rate: int | None) -> int:
        """Computed exactly, and rounded down. `rate` is None for anything but audio."""
        if not self.is_duration:
            whole = int(self.amount)
        elif rate is None:
            raise ArgumentError(
                f"has no sample rate, so {option(self.keyword)} must be a count, not {self.text}"
            )
        else:
            whole = math.floor(self.amount * rate)
        if (count := math.floor(whole * self.share)) > MAX_SAMPLES:
            raise LimitError(f"{self} is past the limit of {MAX_SAMPLES:,} samples")
        return count

    def nonzero_samples(self, rate: int | None) -> int:
        if not (count := self.samples(rate)):
            raise ArgumentError(f"{self} is less than one sample" + (f" at {rate} Hz" if rate else ""))
        return count


def parse_step(given: object, length: Length | None) -> Length:
    """A length, or a percentage of the frame's `length`."""
    if not (match := re.fullmatch(f"{_NUMBER}%", str(given).strip())):
        return Length.parse("frame_step", given)
    if length is None:
        raise ArgumentError(
            f"{option('frame_step', match[0])} is a share of {option('frame_length')}, so give that too"
        )
    return replace(length, keyword="frame_step", text=match[0], share=Fraction(match[1]) / 100)


def parse_rate(given: object) -> int:
    """In hertz, from `16000`, `16k` or `44.1kHz`."""
    text = str(given)
    if match := re.fullmatch(rf"\+?{_NUMBER}(k?)(?:hz)?", text.strip().lower().replace("_", "")):
        rate = Fraction(match[1]) * (1000 if match[2] else 1)
        if rate.denominator == 1 and 1 <= rate <= MAX_RATE:
            return int(rate)
    raise ArgumentError(
        f"{option('rate')} takes whole hertz from 1 to {MAX_RATE:,}, such as 16000 or 44.1k, "
        f"not {reprlib.repr(text)}"
    )
