"""`preshape mel`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.audio_options import Channel, Mono, Rate
from preshape_cli.options import AcceptDamaged, RunOptions, with_run_options


@with_run_options
def mel(
    options: RunOptions,
    *,
    like: Annotated[
        Literal["tf", "torch", "librosa", "kaldi"],
        typer.Option(help="Whose arithmetic, defaults and axis order to use."),
    ] = "librosa",
    frame_length: Annotated[
        str | None,
        typer.Option(
            "--length", metavar="L", help="The window's length: samples (400) or a duration (25ms)."
        ),
    ] = None,
    frame_step: Annotated[
        str | None,
        typer.Option(
            "--step", metavar="S", help="The hop: samples, a duration, or a share of --length (50%)."
        ),
    ] = None,
    n_fft: Annotated[int | None, typer.Option(metavar="N", help="The size of the FFT.")] = None,
    mels: Annotated[int | None, typer.Option(metavar="N", help="The number of mel bands.")] = None,
    fmin: Annotated[float | None, typer.Option(metavar="HZ", help="Where the lowest band starts.")] = None,
    fmax: Annotated[float | None, typer.Option(metavar="HZ", help="Where the highest band ends.")] = None,
    center: Annotated[
        bool | None,
        typer.Option("--center/--no-center", help="Centre the frames on their steps, padding both ends."),
    ] = None,
    log: Annotated[
        Literal["db", "ln"] | None,
        typer.Option(help="db is librosa.power_to_db, and ln is ln(x + 1e-6). Kaldi has its own log."),
    ] = None,
    rate: Rate = None,
    mono: Mono = False,
    channel: Channel = None,
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Compute mel spectrograms as librosa, torchaudio, TensorFlow or Kaldi does, in flat memory.

    The result is a float32 .npy: (mels, frames) for librosa and torch, and (frames, mels) for tf and kaldi.

    Several channels add a first axis. A .png output draws the spectrogram instead.

    A setting that you leave out has the framework's default. The sample rate is the file's own.

    Examples:

    preshape mel samples/speech.wav -o fbank.npy --like kaldi --mels 80

    preshape mel samples/speech.wav -o features.png --n-fft 512 --step 10ms --mels 80
    """
    runner.run(files.mel, options)
