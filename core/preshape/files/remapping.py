"""`remap`. A file that is named after a picture follows it: into tiles, and together again."""

import contextlib
import functools
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Unpack, cast, get_args

from preshape.errors import ArgumentError, FileError, Note, PreshapeError, describe_error, option, option_file
from preshape.files.label_arguments import checked_box_format, checked_min_visible, checked_task, run_kind
from preshape.io.detections import JSON_EXTENSIONS, BoxFormat
from preshape.io.detections.layouts import Units
from preshape.io.detections.reading import read_listed_images
from preshape.io.detections.verbatim import quoted
from preshape.io.manifest import read_manifest
from preshape.io.yolo import Kind
from preshape.labels.remapping.annotations import decide_units, read_annotations
from preshape.labels.remapping.counts import COUNTS, describe_counts
from preshape.labels.remapping.detections import MovedDetections, move_detections
from preshape.labels.remapping.files import (
    EXTENSIONS,
    Format,
    encode_for,
    format_of,
    holds_labels,
    move_file,
    read_picture_file,
    require_same_format,
)
from preshape.labels.remapping.finding import find_pictures
from preshape.labels.remapping.pictures import Picture, Pictures, Target, has_extension_of, stem_of
from preshape.labels.remapping.writing import encode_per_target, encode_together
from preshape.ops.arguments import choice, switch
from preshape.paths import STANDARD_INPUT, STANDARD_OUTPUT, extension_of
from preshape.run import Formats, Job, Operation, Report, Result, Run, Task, command
from preshape.run.collisions import refuse_collisions
from preshape.run.options import Destination, Inputs, RunOptions, path_of, paths_of, refuse_unused
from preshape.run.record import Stamp, stamp_of

FORMATS = Formats(reads=EXTENSIONS, writes=EXTENSIONS, prints=True)
_COUNTS = (*COUNTS, "inputs", "outputs")


class Member(NamedTuple):
    """A label file, and the picture that it is named after. A job's `data` is a tuple of them."""

    name: str
    picture: Picture | None


@command
def remap(
    inputs: Inputs,
    output: Destination = None,
    *,
    back: bool = False,
    images: Inputs = None,
    min_visible: float = 0.1,
    box_format: str | None = None,
    units: str | None = None,
    task: str | None = None,
    keypoints: tuple[int, int] | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Move labels or detections to follow their pictures, or back. Each file is written in its own format.

    inputs, output, options: see `preshape.files`.
    manifest: the one that `resize`, `pad`, `tile` or `prepare` wrote. It is needed, and only read.
    back: move from the outputs to their sources.
    images: COCO files whose "images" tie ids to names, on either side of the manifest.
    min_visible: drop a shape if less than this share of it is in view.
    box_format: what a box's four numbers are in JSON, where the layout's own format is not meant.
    units: "pixels" or "fractions", for JSON.
    task: what YOLO lines are: "detect", "segment", "pose" or "obb".
    keypoints: YOLO lines are poses of so many points, with 2 or 3 numbers each, as in (17, 3).

    Returns a `Report`.
    """
    manifest, back = path_of(options.pop("manifest", None), "manifest"), switch(back, "back")
    listings = paths_of(images, "images")
    min_visible, given = checked_min_visible(min_visible), checked_task(task, keypoints)
    chosen = checked_box_format(box_format)
    units = None if units is None else cast(Units, choice(units, "units", get_args(Units)))
    run = Run(inputs, output, FORMATS, options)
    if [manifest, *listings, *run.options.inputs].count(STANDARD_INPUT) > 1:
        raise ArgumentError(f"standard input cannot be both the input and the {option('manifest')}")
    pictures = _read_pictures(manifest, listings, back)
    run.protected += [manifest, *listings, *(job.input for job in run.find_jobs())]
    paths = _regroup(run, pictures, manifest, listings)
    in_json = [path for path in paths if extension_of(path) in JSON_EXTENSIONS]
    is_unused = units == "pixels" and all(extension_of(path) == "txt" for path in paths)
    refuse_unused(option("units", units), is_unused, "on YOLO labels, which are in fractions")
    kind = run_kind(run, [path for path in paths if extension_of(path) == "txt"], given)
    usual = None if units else decide_units(in_json, chosen)
    # A cluster would get the whole manifest with each chunk, so its workers read it if they need it.
    files = manifest, *listings
    is_sent = run.options.scheduler is None or len(run.jobs) == 1 or not all(map(os.path.isfile, files))
    totals: Counter[str] = Counter()

    def observe(result: Result) -> None:
        totals.update({key: getattr(result, key) or 0 for key in _COUNTS})

    def conclude() -> None:
        if totals:
            run.report.warn(Note(describe_counts(totals)))

    source = pictures if is_sent else tuple(map(os.path.abspath, files))
    operation = Remapping(source, back, not run.one_output, min_visible, kind, chosen, units, usual)
    return run.execute(operation, observe=observe, conclude=conclude)


def _read_pictures(manifest: str, listings: Sequence[str], back: bool) -> Pictures:
    with option_file("manifest", manifest):
        pictures = Pictures(read_manifest(manifest), os.path.dirname(manifest), back=back)
        if not pictures.items:
            raise FileError("has no pictures, so it says nothing of where annotations go")
    for path in listings:
        with option_file("images", path):
            pictures.take_ids(read_listed_images(path))
    return pictures


@functools.lru_cache(1)
def _read_pictures_once(files: tuple[str, ...], back: bool, stamp: Stamp) -> Pictures:
    return _read_pictures(files[0], files[1:], back)


def _regroup(run: Run, pictures: Pictures, manifest: str, listings: Sequence[str]) -> list[str]:
    """Name each output after its picture, with one job for all the files that share a source.

    Gives the label files that can be read beforehand, as a pipe cannot.
    """
    groups, together = list[dict[Picture | None, Job]](), dict[tuple[str, str], int]()
    for job, picture in _label_files(run, pictures, [manifest, *listings]):
        number = len(groups)
        if picture and not run.one_output and (pictures.back or not picture.is_tiled):
            job = job._replace(output=_output_for(job.name, job.output, picture, picture.targets[0]))
            number = together.setdefault((job.output, picture.targets[0].path), number)
        if number < len(groups) and picture and picture.is_tiled and picture not in groups[number]:
            groups[number][picture] = job
        else:  # a repeat collides, and is refused
            groups.append({picture: job})
    run.jobs, writers = [], []
    named = [*filter(os.path.isfile, (manifest, *listings))]
    for group in groups:
        (picture, first), sources = next(iter(group.items())), [job.input for job in group.values()]
        if picture is None or extension_of(first.name) in JSON_EXTENSIONS:  # it may name any picture
            sources += named
        members = tuple(Member(job.name, each) for each, job in group.items())
        # Tiles' files come and go, so together they are known by the name of their source.
        is_joined = picture and picture.is_tiled and pictures.back and not run.one_output
        origin = os.path.join(os.path.dirname(first.input), os.path.basename(first.output))
        run.jobs.append(
            first._replace(sources=tuple(sources), origin=origin if is_joined else "", data=members)
        )
        tiles = [] if run.one_output or pictures.back else _tile_outputs(first.name, first.output, picture)
        writers += [Job(first.input, path) for path in tiles or [first.output]]
    if run.options.output:
        refuse_collisions(writers, run.protected)
    return [job.input for group in groups for job in group.values() if job.input not in run.finder.pipes]


def _label_files(run: Run, pictures: Pictures, others: Sequence[str]) -> Iterator[tuple[Job, Picture | None]]:
    """Each with the picture that it is named after. What else lies among them is counted as ignored."""
    named: list[Picture | None] = [None] * len(run.jobs)
    for number, job in enumerate(run.jobs):
        with contextlib.suppress(FileError):  # only an error if the file's contents name no picture
            named[number] = pictures.of_file(job.name)
    places, is_per_picture = set(map(os.path.realpath, others)), any(named)
    for job, picture in zip(run.jobs, named, strict=True):
        if picture or run.one_output or job.input in run.finder.pipes:
            yield job, picture
        elif os.path.realpath(job.input) not in places and (
            (extension_of(job.name) in JSON_EXTENSIONS and not is_per_picture)
            or (os.path.getsize(job.input) and holds_labels(job.input))
        ):
            yield job, None
        else:
            run.report.ignored[extension_of(job.name)] += 1


@dataclass(frozen=True)
class Remapping(Operation):
    command = "remap"
    manifest: Pictures | tuple[str, ...] = field(compare=False)
    """Or its path, and those of the COCO files that give ids."""
    back: bool
    into_folder: bool
    min_visible: float
    kind: Kind
    box_format: BoxFormat | None = None
    units: Units | None = None
    usual_units: Units | None = None

    @property
    def pictures(self) -> Pictures:
        if isinstance(self.manifest, Pictures):
            return self.manifest
        return _read_pictures_once(self.manifest, self.back, stamp_of(self.manifest))

    def __call__(self, task: Task) -> None:
        require_same_format(task.name, task.output)
        goes_to_tiles = self.into_folder and not self.back
        tiles = _tile_outputs(task.name, task.output, task.data[0].picture) if goes_to_tiles else []
        counts: Counter[str] = Counter()
        if (form := format_of(task.input, task.name)) == "JSON":
            outputs, texts = self._remap_json(task, tiles, counts)
        else:
            outputs, texts = self._remap_picture_files(task, form, tiles, counts)
        for output, text in zip(outputs, texts, strict=True):
            task.write(output, text)
        for key, count in {**counts, "inputs": len(task.data), "outputs": len(outputs)}.items():
            setattr(task.result, key, count)
        if outputs is tiles:
            task.result.tiles = len(outputs)

    def _remap_picture_files(
        self, task: Task, form: Format, tiles: list[str], counts: Counter[str]
    ) -> tuple[list[str], Iterable[bytes]]:
        moved = []
        for path, (name, picture) in zip(task.sources, task.data, strict=False):
            with _naming(name, path, task):
                file = read_picture_file(path, form, self.kind, task.warn)
                picture = picture or self._picture_of(name, file.stated_name)
                moved.append(move_file(file, picture, self.min_visible))
            counts.update(moved[-1].counts)
        if len(picture.targets) > 1 and not tiles:
            cure = "name it after its picture" if self.into_folder else f"give {option('output')} a folder"
            raise FileError(f"becomes a file for each tile; {cure}")
        outputs = tiles or [task.output]
        objects = ([each for file in moved for each in file.objects[at]] for at in range(len(outputs)))
        return outputs, map(functools.partial(encode_for, moved[0].file), objects, picture.targets, outputs)

    def _picture_of(self, name: str, stated: str | None) -> Picture:
        pictures = self.pictures
        picture = pictures.of_file(name) or (
            stated and (pictures.by_file_name(stated) or pictures.by_base_name(stated))
        )
        if not picture:
            raise pictures.missing(stem_of(name))
        return picture

    def _remap_json(
        self, task: Task, tiles: list[str], counts: Counter[str]
    ) -> tuple[list[str], Iterable[bytes]]:
        files: list[MovedDetections] = []
        for path, (name, picture) in zip(task.sources, task.data, strict=False):
            with _naming(name, path, task):
                is_unseen = not (self.units or self.usual_units or extension_of(name) in JSON_EXTENSIONS)
                usual = decide_units([path], self.box_format) if is_unseen else self.usual_units
                annotations = read_annotations(path, task.warn, self.box_format, self.units, usual)
                find_pictures(annotations.images, name, self.pictures, task.warn)
                files.append(
                    moved := move_detections(annotations, self.pictures, self.min_visible, task.warn)
                )
                if len(task.data) > 1:
                    _check_one_source(moved, picture)
            counts.update(moved.counts)
        image, *others = files[0].images
        is_own = tiles and image.picture and image.picture.path == picture.path
        if is_own and not others and image.listing is None:
            return tiles, encode_per_target(files[0], task.output)
        output = None if task.output == STANDARD_OUTPUT else task.output
        return [task.output], [encode_together(files, output)]


def _tile_outputs(name: str, output: str, picture: Picture | None) -> list[str]:
    """Empty unless the file is named after a picture that was cut into tiles."""
    if picture is None or not picture.is_tiled:
        return []
    return [_output_for(name, output, picture, target) for target in picture.targets]


def _output_for(name: str, output: str, picture: Picture, target: Target) -> str:
    """In the place that mirrors the input's, named after the target as the input is after the picture."""
    named = target.name if has_extension_of(stem_of(name), picture) else target.stem
    last = posixpath.basename(named.replace("\\", "/"))
    return os.path.join(os.path.dirname(output), last + os.path.splitext(output)[1])


def _check_one_source(moved: MovedDetections, tile: Picture) -> None:
    for _, target in moved.routes:
        if target.path != tile.targets[0].path:
            source, other = quoted(tile.targets[0].name), quoted(target.name)
            raise FileError(f"is named after a tile of {source}, but also describes {other}")


@contextlib.contextmanager
def _naming(name: str, path: str, task: Task) -> Iterator[None]:
    """Files that are joined are reported under the first, so an error must name the one at fault."""
    try:
        yield
    except (PreshapeError, OSError) as error:
        if path == task.input:
            raise
        raise FileError(f"cannot be joined with {name}: {describe_error(error, path)}") from error
