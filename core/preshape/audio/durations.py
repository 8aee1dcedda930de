"""Lengths as users type them: a count such as `400`, or a duration such as `25ms` or `1.5s`."""

import math
import re
import reprlib
from dataclasses import dataclass
from fractions import Fraction

from preshape.errors import ArgumentError, LimitError

MAX_SAMPLES = 10**14
_LENGTH = re.compile(r"([0-9]{1,40})|([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}) *(ms|s)", re.IGNORECASE)


@dataclass(frozen=True)
class Length:
    flag: str
    text: str
    amount: Fraction
    is_duration: bool
    """Whether `amount` is in seconds."""

    @classmethod
    def parse(cls, flag: str, text: str) -> "Length":
        if not (match := _LENGTH.fullmatch(text.strip())):
            raise ArgumentError(
                f"{flag} takes a whole number such as 400, or a duration such as 25ms or 1.5s, "
                f"not {reprlib.repr(text)}"
            )
        count, time, unit = match.groups()
        amount = Fraction(count) if count else Fraction(time) / (1000 if unit.lower() == "ms" else 1)
        length = cls(flag, match[0], amount, is_duration=not count)
        length.samples(rate=1)  # refuses now what would be too long at any rate
        return length

    def samples(self, rate: int | None) -> int:
        """Computed exactly, and rounded down. `rate` is None for anything but audio."""
        if not self.is_duration:
            count = int(self.amount)
        elif rate is None:
            raise ArgumentError(f"has no sample rate, so {self.flag} must be a count, not {self.text}")
        else:
            count = math.floor(self.amount * rate)
        if count > MAX_SAMPLES:
            raise LimitError(f"{self.flag} {self.text} is past the limit of {MAX_SAMPLES:,} samples")
        return count

    def nonzero_samples(self, rate: int | None) -> int:
        if not (count := self.samples(rate)):
            raise ArgumentError(f"{self.flag} {self.text} is less than one sample at {rate} Hz")
        return count
