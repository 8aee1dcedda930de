"""`preshape stitch`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from preshape.batch import ArgumentError, extension_of, option
from preshape.batch.request import names_a_file
from preshape.batch.tasks.stitch.sources import FORMATS, find_jobs
from preshape.batch.tasks.stitch.task import StitchTask
from preshape.batch.tasks.threads import threads_per_source
from preshape_cli import runner
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.picture_options import Quality, refuse_unused_quality
from preshape_cli.reporter import Reporter


@with_run_options_except("inputs", "output", "manifest", "files_from", "device", "scheduler")
def stitch(
    options: RunOptions,
    *,
    tiles: Annotated[
        str,
        typer.Argument(metavar="TILES", help="The folder with a result for each tile.", show_default=False),
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="OUT", help="A folder; or a file, if there is one source."),
    ],
    manifest: Annotated[str, typer.Option(metavar="FILE", help="The manifest that tile wrote.")],
    blend: Annotated[
        Literal["center", "mean", "hann"],
        typer.Option(
            help="Where tiles overlap. center takes the tile with the nearest centre, and suits masks; "
            "mean averages; hann fades from one tile to the next."
        ),
    ] = "center",
    layout: Annotated[
        Literal["hwc", "chw"], typer.Option(help="Whether .npy results have their channels last or first.")
    ] = "hwc",
    quality: Quality = None,
) -> None:
    """Join the results for tiles, such as masks, probabilities or upscaled pictures, into a file per source.

    A result is a picture or a .npy with its tile's relative path, whatever its extension.

    It may have any channels, and be larger or smaller by a whole factor. Padded edges are cut off.

    Example:

    preshape tile samples/astronaut.jpg -o tiles --size 256 --overlap 32 --format png

    preshape stitch tiles -o whole --manifest tiles/manifest.jsonl
    """
    options = replace(options, inputs=[manifest], output=output)  # as one input, it lets -o name a file
    if options.to_standard_output or not output:
        raise ArgumentError(f"give {option('output')} a file or folder")
    extension = runner.output_format(options, FORMATS)
    batch, sources = find_jobs(manifest, tiles, output, extension, is_file=names_a_file(options, FORMATS))
    if not batch.jobs:  # the sources failed; the command line is not at fault
        reporter = Reporter(as_json=options.json, quiet=options.quiet, dry_run=options.dry_run)
        for outcome in batch.unreadable:
            reporter.report(outcome)
        raise typer.Exit(1)
    if len(endings := {extension_of(job.output or "") for job in batch.jobs}) == 1:
        refuse_unused_quality(quality, endings.pop())
    task = StitchTask(sources, blend, layout, quality, threads_per_source(options.jobs, len(sources)))
    runner.run(options, FORMATS, lambda device: task, batch=batch)
