"""`nms`: read a detection file, suppress or merge within each image and class, and write the rest."""

import os
from dataclasses import dataclass, field
from typing import Unpack

from preshape.atomic import at_once, remove_leftovers
from preshape.errors import ArgumentError, Note, option
from preshape.files.label_arguments import GivenKind, checked_box_format, checked_task, run_kind
from preshape.io.detections import JSON_EXTENSIONS, BoxFormat, read_detections
from preshape.io.json_text import encode_json
from preshape.io.yolo import Kind, Predictions, read_yolo
from preshape.labels.kinds import decide_kind
from preshape.labels.merging import MERGED_KEYS
from preshape.labels.remapping.files import format_of, holds_labels, require_same_format
from preshape.labels.suppression import (
    Found,
    NmsSettings,
    Survivors,
    changes_to,
    numpy_seconds,
    suppress,
    surviving_lines,
)
from preshape.ops.arguments import choice, optional_choice, optional_count, real_number, switch
from preshape.ops.nms import checked_sigma
from preshape.paths import STANDARD_OUTPUT, extension_of
from preshape.run import Formats, Operation, Report, Run, Task, command
from preshape.run.options import Destination, Inputs, Path, RunOptions, optional_path, refuse_unused

_EXTENSIONS = (*JSON_EXTENSIONS, "txt")
FORMATS = Formats(reads=_EXTENSIONS, writes=_EXTENSIONS, prints=True)
_DEFAULT_IOU = 0.5


@command
def nms(
    inputs: Inputs,
    output: Destination = None,
    *,
    iou_threshold: float | None = None,
    merge: bool = False,
    max_output_size: int | None = None,
    score_threshold: float | None = None,
    indices: bool = False,
    class_agnostic: bool = False,
    box_format: str | None = None,
    group_by: str | None = None,
    class_key: str | None = None,
    metric: str = "iou",
    sigma: float | None = None,
    like: str | None = None,
    precision: str | None = None,
    task: str | None = None,
    keypoints: tuple[int, int] | None = None,
    preview: Path | None = None,
    image: Path | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Drop or merge overlapping boxes in detection files, within each image and class.

    inputs, output, options: see `preshape.files`.
    iou_threshold, max_output_size, score_threshold, metric: as for `preshape.nms`.
    sigma: lower the scores instead, as `preshape.soft_nms` does.
    merge: grow each kept box over those that it replaces, as SAHI does.
    indices: write the survivors' positions in their lists instead.
    class_agnostic: let boxes of different classes suppress each other.
    box_format: what a box's four numbers are, where the layout's own format is not meant.
    group_by: a key in which the boxes of different images differ, or "none" if no unknown key is one.
    class_key: the key that holds the class.
    like, precision: with neither, "tf" in float32, or float64 where that is too coarse for a file.
    task, keypoints: what YOLO lines are, as for `remap`.
    preview, image: a PNG for one image's kept and suppressed boxes, and the picture to draw them on.

    Returns a `Report`. Without `output`, the one result's `text` holds the survivors.
    """
    settings = NmsSettings(
        _DEFAULT_IOU if iou_threshold is None else real_number(iou_threshold, "iou_threshold"),
        None if score_threshold is None else real_number(score_threshold, "score_threshold"),
        optional_count(max_output_size, "max_output_size", 0),
        choice(metric, "metric", ("iou", "ios")),
        optional_choice(like, "like", ("tf", "torch")),
        optional_choice(precision, "precision", ("float32", "float64")),
        sigma,
        switch(merge, "merge"),
    )
    if not 0 <= settings.iou_threshold <= 1:
        raise ArgumentError(f"{option('iou_threshold')} must be in [0, 1], not {iou_threshold}")
    if sigma is not None:
        soft = f"with {option('sigma')}"
        refuse_unused(
            option("iou_threshold"),
            iou_threshold is not None,
            f"{soft}; {option('score_threshold')} drops boxes there",
        )
        refuse_unused(option("merge"), merge, f"{soft}, which keeps every box as it is")
        refuse_unused(option("metric", metric), metric != "iou", f"{soft}, which is TensorFlow's rule")
        _refuse_other_rules(settings, f"{soft}, which is TensorFlow's float32 rule")
        checked_sigma(sigma, options.get("device", "auto"))
    if merge:
        _refuse_other_rules(settings, f"with {option('merge')}, which is SAHI's rule")
    refuse_unused(option("manifest"), options.get("manifest"), "on nms, which moves no picture")

    for name, key in (("group_by", group_by), ("class_key", class_key)):
        if not isinstance(key, str | None) or key == "":
            raise ArgumentError(f"{option(name)} must be the name of a key, not {key!r}")
    by_class = not switch(class_agnostic, "class_agnostic")
    refuse_unused(option("class_key"), class_key and not by_class, f"with {option('class_agnostic', True)}")
    chosen, given = checked_box_format(box_format), checked_task(task, keypoints)

    run = Run(inputs, output, FORMATS, options)
    pictures = _checked_preview(run, optional_path(preview, "preview"), optional_path(image, "image"))
    in_text = _find_jobs(run)
    kind = run_kind(run, in_text, given) if in_text else given
    keys = group_by, class_key
    return run.execute(
        Suppressing(settings, by_class, chosen, *keys, kind, switch(indices, "indices"), *pictures)
    )


def _find_jobs(run: Run) -> list[str]:
    """Gives the YOLO files. Other text in a folder is ignored."""
    jobs, named, in_text = run.find_jobs(), set(run.options.inputs), []
    run.jobs = []
    for job in jobs:
        if extension_of(job.name) == "txt" and job.input not in run.finder.pipes:
            if job.input not in named and not holds_labels(job.input):
                run.report.ignored["txt"] += 1
                continue
            in_text.append(job.input)
        run.jobs.append(job)
    return in_text


def _refuse_other_rules(settings: NmsSettings, reason: str) -> None:
    refuse_unused(option("like", settings.like), settings.like == "torch", reason)
    refuse_unused(option("precision", settings.precision), settings.precision == "float64", reason)


def _checked_preview(run: Run, preview: str | None, image: str | None) -> list[str | None]:
    """Both as absolute paths, for a cluster's workers: they start in another folder."""
    refuse_unused(option("image"), image and not preview, f"without {option('preview')}")
    if preview:
        if extension_of(preview) != "png" or os.path.isdir(preview):
            raise ArgumentError(f"{option('preview')} must name a .png file, not {preview}")
        if not run.options.single_file:
            raise ArgumentError(f"{option('preview')} draws one image, so it needs one input file")
        run.also_writes("preview", preview)
    if image:
        if not os.path.isfile(image):
            raise ArgumentError(f"{option('image')} {image}: no such file")
        run.protected.append(image)
    return [path and os.path.abspath(path) for path in (preview, image)]


@dataclass(frozen=True)
class Suppressing(Operation):
    command = "nms"
    settings: NmsSettings
    by_class: bool = True
    box_format: BoxFormat | None = None
    group_by: str | None = None
    class_key: str | None = None
    kind: Kind | GivenKind = (None, None)
    """Only what was given, if the run could not look at the lines beforehand, as in a pipe."""
    indices: bool = False
    preview: str | None = field(default=None, compare=False)
    image: str | None = field(default=None, compare=False)

    def __call__(self, task: Task) -> None:
        if not self.indices:
            require_same_format(task.name, task.output)
        found = self._read(task)
        device = task.select_device(numpy_seconds(found, self.settings))
        survivors = suppress(found, self.settings, task.warn, device=device)
        task.result.kept, task.result.total = len(survivors.indices), len(found.boxes)
        text = self._encode(found, survivors, task)
        if self.preview is not None:
            from preshape.io.picture import write_picture
            from preshape.labels.preview import draw_preview

            sheet = draw_preview(found, survivors, self.image, task.warn)
            remove_leftovers([self.preview])
            with at_once():
                write_picture(self.preview, sheet)
        task.write(task.output, text)

    def _read(self, task: Task) -> Found:
        if extension_of(task.name) not in JSON_EXTENSIONS and format_of(task.input, task.name) == "YOLO":
            kind = self.kind if isinstance(self.kind, Kind) else decide_kind([task.input], *self.kind)
            return Predictions(read_yolo(task.input, kind), self.by_class)
        found = read_detections(
            task.input,
            task.warn,
            box_format=self.box_format,
            group_by=self.group_by,
            class_key=self.class_key,
            by_class=self.by_class,
            other_keys=MERGED_KEYS if self.settings.merge else (),
        )
        for note in found.notes:
            task.warn(Note(note))
        return found

    def _encode(self, found: Found, survivors: Survivors, task: Task) -> bytes:
        if isinstance(found, Predictions):
            return (
                encode_json(survivors.indices.tolist()) if self.indices else surviving_lines(found, survivors)
            )
        output = None if task.output == STANDARD_OUTPUT else task.output
        if self.indices:
            return found.encode_indices(survivors.indices, output)
        return found.encode(survivors.indices, changes_to(found, survivors, task.warn), output)
