"""`--preview`: the first outputs of a run, read back from the disk with their labels and masks."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from preshape.atomic import remove_leftovers
from preshape.errors import FileError, PreshapeError, describe_error, ignore, option
from preshape.files.datasets.companions import Source
from preshape.files.datasets.operation import companion_path, mask_extension
from preshape.io.content import read
from preshape.io.manifest import Line
from preshape.io.picture import WRITE_EXTENSIONS, Frame, Picture, write_picture
from preshape.io.yolo import Kind
from preshape.labels.remapping.annotations import decide_units, read_annotations
from preshape.labels.remapping.files import Format, PictureShapes, read_picture_file
from preshape.labels.remapping.finding import look_up
from preshape.labels.remapping.pictures import NameIndex
from preshape.labels.sheet import MOST_PICTURES, Sheet
from preshape.labels.splits import LABELS, MASKS
from preshape.paths import extension_of
from preshape.run import Job, Run


@dataclass(frozen=True)
class Outputs:
    """What a run wrote beside its pictures."""

    labels: Format | None
    kind: Kind
    whole_file: str | None
    class_names: Mapping[str, str]


def write_preview(path: str, run: Run, lines: Sequence[Line], outputs: Outputs) -> None:
    if not (first := list(itertools.islice(_pictures(run, lines), MOST_PICTURES))):
        run.report.warn(f"there is no picture for the {option('preview')} to show")
        return
    sheet = Sheet(outputs.class_names)
    try:
        listed = (
            _listed_shapes(outputs.whole_file, lines, {name for name, _, _ in first})
            if outputs.whole_file
            else {}
        )
        for name, picture, job in first:
            drawn, mask = listed.get(name), None
            if outputs.labels and job.data.has_label_file:
                file = companion_path(name, picture, LABELS, extension_of(job.sources[1]))
                drawn = read_picture_file(file, outputs.labels, outputs.kind, ignore)
            if job.data and job.data.has_mask:
                extension = mask_extension(job.data.masks_among(job.sources)[0])
                mask = _frame(companion_path(name, picture, MASKS, extension))
            sheet.add(name, _frame(picture), drawn, mask)
    except PreshapeError as error:
        raise FileError(
            f"the {option('preview')} cannot be drawn: an output {describe_error(error)}"
        ) from error
    remove_leftovers([path])
    write_picture(path, sheet.picture())


def _pictures(run: Run, lines: Sequence[Line]) -> Iterator[tuple[str, str, Job]]:
    """The name and the path of each of this run's outputs, with its job."""
    failed = {result.input for result in run.report.failed}
    jobs = {job.name.replace(os.sep, "/"): job for job in run.jobs if job.input not in failed}
    if run.report.manifest:
        for line in lines:
            if line.size and (job := jobs.get(line.input_name)):
                yield (
                    line.output_name,
                    os.path.join(os.path.dirname(job.output), os.path.basename(line.output)),
                    job,
                )
    else:
        for name, job in jobs.items():
            if extension_of(job.output) in (*WRITE_EXTENSIONS, "npy") and os.path.isfile(job.output):
                yield name, job.output, job


def _listed_shapes(path: str, lines: Sequence[Line], names: set[str]) -> dict[str, PictureShapes]:
    annotations = read_annotations(path, ignore, usual=decide_units([path], None))
    classes = annotations.found.labels(range(len(annotations.owners)))
    index = NameIndex([Source(line.output_name, line.output, 0) for line in lines])
    pairs = zip(
        look_up(annotations.images, os.path.basename(path), index), annotations.by_image(classes), strict=True
    )
    return {source.name: shapes for source, shapes in pairs if source and source.name in names}


def _frame(path: str) -> Frame:
    """Of an array, the first three channels, at whichever end they are."""
    if isinstance(content := read(path, orient=False, max_pixels=sys.maxsize), Picture):
        return content.frames[0]
    pixels = np.atleast_3d(content[0] if content.ndim == 4 else content)
    pixels = np.moveaxis(pixels, 0, -1) if pixels.shape[0] < min(pixels.shape[1:]) > 4 else pixels
    return Frame(pixels, "bands")
