"""What the commands that read audio share."""

from collections.abc import Callable
from typing import Annotated

import typer

from preshape.batch import ArgumentError, option
from preshape.batch.jobs import Outcome

Mono = Annotated[bool, typer.Option("--mono", help="Average the channels first.")]
Channel = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Take only this channel; the first is 0.")
]
Rate = Annotated[
    str | None, typer.Option(metavar="HZ", help="Resample first, as librosa does: 16000, 16k or 44.1k.")
]


def refuse_mono_channel(mono: bool, channel: int | None) -> None:
    if mono and channel is not None:
        raise ArgumentError(
            f"{option('mono')} mixes the channels and {option('channel')} takes one; give only one of them"
        )


def watch_mixtures() -> Callable[[Outcome], None]:
    """An observer that warns when a run's results differ in sample rate or channel count."""
    first: dict[str, str] = {}

    def observe(outcome: Outcome) -> None:
        match outcome.status, outcome.details:
            case "ok", {"sample_rate": int(rate), "shape": [*channels, _, _]}:
                for what, value, cure in (
                    ("sample rates", f"{rate} Hz", option("rate")),
                    ("channel counts", f"{channels[0]} channels" if channels else "mono", option("mono")),
                ):
                    if first.setdefault(what, value) != value:
                        mixture = f"{what}, {value} beside {first[what]}"
                        outcome.warn(f"this run mixes {mixture}; {cure} makes them one")

    return observe
