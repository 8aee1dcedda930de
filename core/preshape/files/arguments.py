"""Checks of the keywords that several commands share."""

import itertools
import os
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from preshape.errors import ArgumentError, option
from preshape.io.picture import (
    LOSSY_EXTENSIONS,
    METADATA_POLICIES,
    READ_EXTENSIONS,
    WRITE_EXTENSIONS,
    MetadataPolicy,
    sidecars_of,
)
from preshape.ops.arguments import choice, optional_count, whole_number
from preshape.paths import extension_of
from preshape.run import Job, Result, Run, refuse_unused
from preshape.run.pipes import STANDARD_INPUTS


def checked_quality(quality: Any, extension: str | None) -> int | None:
    """`extension` is that of all outputs, if they have one."""
    if quality is None:
        return None
    if (number := whole_number(quality, "quality", 1)) > 100:
        raise ArgumentError(f"{option('quality')} must be from 1 to 100, not {number}")
    unused = extension and extension not in LOSSY_EXTENSIONS
    refuse_unused(option("quality"), unused, f"on .{extension} output, only on JPEG, WebP and AVIF")
    return number


def checked_metadata(metadata: Any) -> MetadataPolicy:
    return cast(MetadataPolicy, choice(metadata, "metadata", METADATA_POLICIES))


def refuse_without_pictures(orient: bool | None, max_pixels: int | None) -> None:
    """For a run whose inputs, going by their names, include no picture."""
    refuse_unused(option("orient", orient), orient is not None, "without a picture to read")
    refuse_unused(option("max_pixels"), max_pixels is not None, "without a picture to read")


def add_sidecars(run: Run) -> None:
    """Give the jobs that turn pictures into pictures their world files and the like."""
    sidecars = sidecars_of([job.input for job in run.jobs], run.finder.others)
    for number, found in itertools.compress(enumerate(sidecars), sidecars):
        job = run.jobs[number]
        if extension_of(job.input) in READ_EXTENSIONS and extension_of(job.output) in WRITE_EXTENSIONS:
            run.jobs[number] = job._replace(sidecars=found)
            run.report.ignored -= Counter(map(extension_of, found))


def common_extension(jobs: Iterable[Job]) -> str | None:
    first, *others = {extension_of(job.output) for job in jobs}
    return None if others else first


def checked_number(value: Any, name: str) -> float | None:
    """An integer stays one, because float64 cannot hold every int64. NaN is a number here."""
    value = value.item() if isinstance(value, np.generic) else value
    if not (value is None or isinstance(value, int | float)):
        raise ArgumentError(f"{option(name)} takes a number, not {reprlib.repr(value)}")
    return value


def checked_channel(channel: Any, mono: bool) -> int | None:
    if mono and channel is not None:
        raise ArgumentError(
            f"{option('mono')} mixes the channels and {option('channel')} takes one; give only one of them"
        )
    return optional_count(channel, "channel", 0)


def named_sides(a: str, b: str) -> list[str]:
    """Those of two inputs that are not standard input. Raises `OSError` for one that is missing."""
    if not (named := [path for path in (a, b) if path not in STANDARD_INPUTS]):
        raise ArgumentError("only one side can be standard input")
    for path in named:
        os.stat(path)
    return named


def watch_mixtures() -> Callable[[Result], None]:
    """An observer that warns when a run's results differ in sample rate or channel count."""
    first: dict[str, str] = {}

    def observe(result: Result) -> None:
        if result.sample_rate is None or result.shape is None:
            return
        channels = f"{result.shape[0]} channels" if len(result.shape) > 2 else "mono"
        for what, value, cure in (
            ("sample rates", f"{result.sample_rate} Hz", option("rate")),
            ("channel counts", channels, option("mono")),
        ):
            if first.setdefault(what, value) != value:
                result.warn(f"this run mixes {what}, {value} beside {first[what]}; {cure} makes them one")

    return observe
