"""The files that describe a whole dataset, and so are written when its pictures are done."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from preshape.errors import ArgumentError, FileError, Warn, option, option_file
from preshape.files.datasets.companions import Source
from preshape.io.detections.shapes import Mask, Shapes
from preshape.io.detections.verbatim import quoted
from preshape.labels.remapping.annotations import ImageShapes, decide_units, read_annotations
from preshape.labels.remapping.detections import move_detections
from preshape.labels.remapping.finding import best_name, look_up
from preshape.labels.remapping.pictures import NameIndex, Pictures
from preshape.labels.remapping.writing import encode_together
from preshape.run import Formats, Job, Operation, Run, RunOptions, Task


class WholeFile:
    """A COCO dataset, or any other JSON that names its pictures."""

    def __init__(self, path: str, index: NameIndex[Source], warn: Warn) -> None:
        self._name, self._warn = os.path.basename(path), warn
        with option_file("labels", path):
            self._annotations = read_annotations(
                path, warn, usual=decide_units([path], None), drop_strays=True
            )
            self._sources = look_up(self._annotations.images, self._name, index)
        if not any(self._sources):
            first = best_name(self._annotations.images[0])[1] if self._annotations.images else None
            example = (
                ""
                if first is None
                else f": it has {quoted(first)}, and they have {quoted(index.items[0].name)}"
            )
            raise ArgumentError(f"{option('labels')} {path} names none of the pictures{example}")

    def shapes_by_job(self, whole: bool) -> dict[int, list[ImageShapes]]:
        """Unless they are wanted `whole`, only what shows whether they can be moved."""
        found = defaultdict(list)
        for source, own in zip(self._sources, self._annotations.by_image(), strict=True):
            if source:
                masks = [each if isinstance(each, Mask) else None for each in own.shapes.outlines]
                light = Shapes(own.shapes.boxes, masks if any(masks) else (), own.shapes.keypoints)
                found[source.number].append(own if whole else replace(own, shapes=light))
        return found

    def encode(
        self,
        pictures: Pictures,
        inputs: Collection[str],
        output: str,
        min_visible: float,
        totals: Counter[str],
    ) -> bytes:
        """For the `pictures` in the output. Those that are not among the `inputs` are of other runs."""
        images, by_name = self._annotations.images, {each.name: each for each in pictures.items}
        earlier = look_up(images, self._name, NameIndex([p for p in pictures.items if p.name not in inputs]))
        for image, source, other in zip(images, self._sources, earlier, strict=True):
            image.picture = by_name.get(source.name) if source else other
        pairs = zip(images, self._sources, strict=True)
        if lost := [image for image, source in pairs if image.has_boxes and not (source or image.picture)]:
            self._warn(
                f"the picture {quoted(best_name(lost[0])[1])} is not among the inputs, so its "
                f"annotations are left out ({len(lost):,} such in all)"
            )
        moved = move_detections(self._annotations, pictures, min_visible, self._warn)
        totals.update(moved.counts)
        return encode_together([moved], output)


@dataclass(frozen=True)
class _Writing(Operation):
    command = "dataset"
    text: bytes = field(compare=False)

    def __call__(self, task: Task) -> None:
        task.write(task.output, self.text)


def write_recorded(run: Run, source: str, output: str, text: bytes) -> None:
    """As an output of `source` in the run's folder, so that the record guards it like any other."""
    os.makedirs(run.output, exist_ok=True)
    options: RunOptions = {
        "overwrite": run.options.overwrite,
        "no_record": run.options.no_record,
        "check": False,
    }
    own = Run(source, run.output, Formats((), ()), options)
    own.jobs = [Job(source, output, os.path.basename(source))]
    for result in own.execute(_Writing(text)).failed:
        raise FileError(result.error.template)
