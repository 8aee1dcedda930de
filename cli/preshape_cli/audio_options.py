"""What the commands that read audio share."""

from typing import Annotated

import typer

Mono = Annotated[bool, typer.Option("--mono", help="Average the channels first.")]
Channel = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Take only this channel; the first is 0.")
]
Rate = Annotated[
    str | None, typer.Option(metavar="HZ", help="Resample first, as librosa does: 16000, 16k or 44.1k.")
]
