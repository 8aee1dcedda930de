"""`decode`: files of a detector's raw outputs to one file of COCO results, a picture at a time."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.decoding import Decoder, Detections
from preshape.decoding.masks import Patch
from preshape.errors import ArgumentError, FileError, describe_error, ignore, option
from preshape.files.manifests import beside, by_result_name, read_placed, require_rows, stem_of
from preshape.io.array import open_arrays, read_rows
from preshape.io.content import ARRAY_EXTENSIONS
from preshape.io.detections.reading import read_listed_images
from preshape.io.detections.shapes import write_outline
from preshape.io.manifest import Line, Placed
from preshape.labels.masks import mask_of
from preshape.labels.remapping.pictures import Pictures, Target
from preshape.paths import extension_of
from preshape.plans.geometry import Size
from preshape.run import Destination, Formats, Inputs, Job, Operation, Report, Run, RunOptions, Task, command
from preshape.run.options import is_folder, optional_path, paths_of
from preshape.run.pipes import STANDARD_OUTPUTS
from preshape.run.record import checksum_of
from preshape.run.stack import Stacking
from preshape.transform import Transform

FORMATS = Formats(reads=ARRAY_EXTENSIONS, writes={"json"})
_DECIMALS = 3
_NUMPY_SECONDS_PER_PICTURE = 2e-3


class _Source(NamedTuple):
    """The picture that one row of raw outputs is for. A job's `data` is a list of them."""

    image_id: object
    transform: Transform
    row: int | None
    """In a stack."""
    is_mirrored: bool
    """Whether the model's input shows the picture again in its border."""


@command
def decode(
    inputs: Inputs,
    output: Destination,
    *,
    head: str,
    images: Inputs = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_output_size: int | None = None,
    keypoints: tuple[int, int] | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Write a detector's raw outputs as one `.json` of COCO results, on the pixels of the sources.

    output, options: see `preshape.files`.
    inputs: a `.npy` or `.npz` for each of the manifest's outputs, under its name; or one for a whole stack.
    manifest: the one that `prepare`, `resize`, `pad` or `tile` wrote. It is needed, and only read.
    images: COCO files whose "images" give the sources' ids. Without them, an id is a source's stem.
    head, score_threshold, iou_threshold, max_output_size, keypoints: as for `preshape.decode`.

    Returns a `Report`.
    """
    if (manifest := optional_path(options.pop("manifest", None), "manifest")) is None:
        raise ArgumentError(f"give {option('manifest')} the one that was written with the model's inputs")
    named = None if hasattr(output, "write") else optional_path(output, "output")
    if hasattr(output, "write") or named in STANDARD_OUTPUTS:
        options["format"] = options.get("format") or "json"
    elif named is None or extension_of(named) != "json" or os.path.isdir(named):
        raise ArgumentError(f"all results go into one file: give {option('output')} a .json")
    run, listings = Run(inputs, output, FORMATS, options, stack=True), paths_of(images, "images")
    settings = (head, score_threshold, iou_threshold, max_output_size, keypoints)
    Decoder(*settings, run.report.warn)  # checks them
    lines, placed = read_placed(manifest)
    ids = _image_ids(lines, placed, manifest, listings)
    _pair(run, by_result_name(placed, manifest), ids, manifest)
    run.protected += [manifest, *listings]
    places = checksum_of([[(*each, each.transform.window) for each in job.data] for job in run.jobs])
    return run.execute(Decoding(*settings, places), stacking=Stacking(one_row_each=False))


def _image_ids(
    lines: Sequence[Line], placed: Sequence[Placed], manifest: str, listings: Sequence[str]
) -> dict[str, object]:
    """By each source's path in the manifest."""
    sources = {each.line.input: each for each in placed}
    if not listings:
        # Where stems are not unique, whole names are, or else the paths.
        choices = [
            (os.path.splitext(each.line.input_name)[0], each.line.input_name) for each in sources.values()
        ]
        counts = Counter(name for names in choices for name in set(names))
        return {
            path: next((name for name in names if counts[name] == 1), path)
            for path, names in zip(sources, choices, strict=True)
        }
    path, ids = manifest, {}
    try:
        pictures = Pictures(lines, os.path.dirname(manifest), back=True)
        for path in listings:
            pictures.take_ids(read_listed_images(path))
        for name, each in sources.items():
            target = Target(each.line.input_name, os.path.abspath(beside(manifest, name)), each.transform)
            ids[name] = pictures.id_of(target)
    except (FileError, OSError) as error:
        raise ArgumentError(f"{option('images')} {path}: {describe_error(error, path)}") from error
    if None in ids.values():
        raise ArgumentError(
            f"{option('images')} lists the manifest's outputs; give it the sources' COCO file"
        )
    return ids


def _pair(run: Run, named: dict[str, list[Placed]], ids: dict[str, object], manifest: str) -> None:
    """Give each job the pictures that it is for. No picture may be decoded twice, or go unmentioned."""
    found, paired = run.find_jobs(), dict[str, Job]()
    by_base_name: dict[str, list[str]] = {}
    for name in named:
        by_base_name.setdefault(os.path.basename(name), []).append(name)
    for job in found:
        path = stem_of(os.path.abspath(job.input))
        names = (
            [stem_of(job.name)]
            if stem_of(job.name) in named
            else by_base_name.get(os.path.basename(path), [])
        )
        names = [name for name in names if path.endswith(os.sep + name)] or names
        names = list(named) if len(named) == len(found) == 1 else names
        if len(names) != 1:
            cause = (
                "several of the manifest's outputs"
                if names
                else f"none of the manifest's outputs, such as {next(iter(named))}"
            )
            run.finder.fail(job.input, FileError(f"is named as {cause}"))
        elif (other := paired.setdefault(names[0], job)) is not job:
            raise ArgumentError(f"{other.input} and {job.input} are both for the output {names[0]}")
    if not paired:
        raise ArgumentError(
            f"no input is named as one of the manifest's outputs is, such as {next(iter(named))}"
        )

    def source_of(output: Placed) -> _Source:
        line = output.line
        row = line.index if output.kind == "row" else None
        return _Source(ids[line.input], output.transform, row, bool(line.border))

    run.jobs = [job._replace(data=list(map(source_of, named[name]))) for name, job in paired.items()]
    missing = [name for name in named if name not in paired]
    if any(map(is_folder, run.options.inputs)):
        for name in missing:
            error = FileError(f"no input has the raw outputs for {name}, so its detections are left out")
            run.finder.fail(beside(manifest, named[name][0].line.input), error)
    elif missing:  # the files were chosen one by one
        run.report.warn(f"{len(missing):,} of its outputs have no input, such as {missing[0]}", manifest)


@dataclass(frozen=True)
class Decoding(Operation):
    command = "decode"
    head: str
    score_threshold: float | None = None
    iou_threshold: float | None = None
    max_output_size: int | None = None
    keypoints: tuple[int, int] | None = None
    places: int = 0
    """A checksum of what the manifest and the COCO files say, so that a change in them is noticed."""

    def __call__(self, task: Task) -> None:
        assert task.rows
        settings = (self.score_threshold, self.iou_threshold, self.max_output_size, self.keypoints)
        decoder, task.result.kept = Decoder(self.head, *settings, ignore), 0
        device = task.select_device(_NUMPY_SECONDS_PER_PICTURE * len(task.data))
        for source, arrays in _pictures(task):
            try:
                ((found, patches),) = decoder(arrays, [source.transform], device)
            except ArgumentError as error:
                row = f"row {source.row}: " if len(task.data) > 1 else ""
                raise FileError(row + describe_error(error)) from error
            task.rows.add_records(records := _records(source, found, patches))
            task.result.kept += len(records)


def _pictures(task: Task) -> Iterator[tuple[_Source, dict[str, NDArray[Any]]]]:
    """Each with its arrays, as a batch of one."""
    sources: list[_Source] = task.data
    with open_arrays(task.input, task.warn) as members:
        # Such things as the classes' names may be saved beside them.
        members = [each for each in members if len(each.shape) > 1 and each.dtype.kind in "iuf"]
        if not members:
            raise FileError("holds no array of numbers with several axes")
        has_batch = min(len(each.shape) for each in members) > 2
        if len(sources) == 1 and not sources[0].row:
            yield (
                sources[0],
                {each.name: np.asarray(each.read())[... if has_batch else None] for each in members},
            )
            return
        for each in members:
            require_rows(each.shape[0] if has_batch else 1, (sources[-1].row or 0) + 1)
    by_row = {each.row: each for each in sources}
    for row, arrays in enumerate(read_rows(task.input, [each.name for each in members])):
        if row in by_row:
            yield by_row[row], arrays


def _records(source: _Source, found: Detections, patches: list[Patch] | None) -> list[bytes]:
    corners = found.boxes.round(_DECIMALS)
    # What lies wholly in a mirrored border is a reflection, which clipping has left with no area.
    is_real = np.all(corners[:, 2:] > corners[:, :2], axis=1) | (not source.is_mirrored)
    columns: dict[str, list[Any]] = {
        "image_id": [source.image_id] * len(found),
        "category_id": found.classes.tolist(),
        "bbox": np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(_DECIMALS).tolist(),
        "score": [float(str(each)) for each in found.scores],  # a float32's own digits
    }
    if patches is not None:
        columns["segmentation"] = [_run_lengths(each, source.transform.source_size) for each in patches]
    if found.keypoints is not None:
        # COCO's points always have a third value.
        points = np.ones((*found.keypoints.shape[:2], 3))
        points[..., : found.keypoints.shape[2]] = found.keypoints
        columns["keypoints"] = [each.ravel().tolist() for each in points.round(_DECIMALS)]
    rows = itertools.compress(zip(*columns.values(), strict=True), is_real.tolist())
    return [json.dumps(dict(zip(columns, row, strict=True))).encode() for row in rows]


def _run_lengths(patch: Patch, size: Size) -> object:
    columns = np.zeros((patch.pixels.shape[1], len(patch.pixels) + 2), bool)
    columns[:, 1:-1] = patch.pixels.T
    x, y = np.nonzero(columns[:, 1:] != columns[:, :-1])  # where each run starts, then where it stops
    x, y = x[::2] + patch.left, y + patch.top
    strips = np.stack([x, y[::2], x + 1, y[1::2]], axis=1, dtype=np.float64)
    return write_outline(mask_of(strips, size), {"size": None, "counts": ""})
