"""`remap`. A file that is named after a picture follows it: into tiles, and together again."""

import contextlib
import functools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Unpack, cast, get_args

from preshape.errors import ArgumentError, FileError, Note, PreshapeError, describe_error, option
from preshape.io.detections import JSON_EXTENSIONS, BoxFormat, read_detections
from preshape.io.detections.verbatim import quoted
from preshape.io.manifest import read_manifest
from preshape.io.yolo import KeypointShape, read_labels
from preshape.labels.remapping.detections import REMAPPED_KEYS, MovedDetections, move_detections
from preshape.labels.remapping.labels import remap_labels
from preshape.labels.remapping.pictures import Move, Picture, Pictures, has_extension_of, stem_of
from preshape.labels.remapping.writing import encode_per_target, encode_together
from preshape.ops.arguments import choice, real_number, switch, whole_pair
from preshape.paths import STANDARD_INPUT, STANDARD_OUTPUT, extension_of
from preshape.run import (
    Destination,
    Formats,
    Inputs,
    Job,
    Operation,
    Report,
    Result,
    Run,
    RunOptions,
    Task,
    command,
)
from preshape.run.collisions import refuse_collisions
from preshape.run.options import path_of
from preshape.run.record import Stamp, stamp_of

_YOLO = "txt"
EXTENSIONS = (*JSON_EXTENSIONS, _YOLO)
_NOT_LABELS = re.compile(r"((predefined_)?classes|labels|readme.*)\.txt", re.IGNORECASE)
"""What labelling tools leave among the labels."""
FORMATS = Formats(reads=EXTENSIONS, writes=EXTENSIONS, prints=True)
_COUNTS = ("read", "written", "clipped", "dropped", "lost", "inputs", "outputs")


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
    min_visible: float = 0.1,
    box_format: str | None = None,
    keypoints: tuple[int, int] | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Move labels or detections to follow their pictures, or back. Each file is written in its own layout.

    manifest: the one that `resize`, `pad`, `tile` or `prepare` wrote. It is needed, and only read.
    back: move from the outputs to their sources.
    min_visible: drop a shape if less than this share of it is in view.
    box_format: what a box's four numbers are in JSON, where the layout's own format is not meant.
    keypoints: YOLO lines are poses of so many points, with 2 or 3 numbers each, as in (17, 3).
    """
    manifest, back = path_of(options.pop("manifest", None), "manifest"), switch(back, "back")
    if not 0 <= real_number(min_visible, "min_visible") <= 1:
        raise ArgumentError(f"{option('min_visible')} must be in [0, 1], not {min_visible}")
    shape = None if keypoints is None else whole_pair(keypoints, "keypoints", 1, "(points, numbers for each)")
    if shape and shape[1] not in (2, 3):
        raise ArgumentError(f"{option('keypoints')} must have 2 or 3 numbers for each point, not {shape[1]}")
    chosen = (
        None if box_format is None else cast(BoxFormat, choice(box_format, "box_format", get_args(BoxFormat)))
    )
    run = Run(inputs, output, FORMATS, options)
    if manifest == STANDARD_INPUT and STANDARD_INPUT in run.options.inputs:
        raise ArgumentError(f"standard input cannot be both the input and the {option('manifest')}")
    pictures = _read_pictures(manifest, back)
    run.protected += [manifest, *(job.input for job in run.find_jobs())]
    _regroup(run, pictures, manifest)
    # A cluster would get the whole manifest with each chunk, so its workers read it if they need it.
    is_sent = run.options.scheduler is None or len(run.jobs) == 1 or not os.path.isfile(manifest)
    source = pictures if is_sent else os.path.abspath(manifest)
    totals: Counter[str] = Counter()

    def observe(result: Result) -> None:
        totals.update({key: getattr(result, key) or 0 for key in _COUNTS})

    def conclude() -> None:
        if totals:
            run.report.warn(Note(_describe(totals)))

    operation = Remapping(source, back, not run.one_output, float(min_visible), chosen, shape)
    return run.execute(operation, observe=observe, conclude=conclude)


def _read_pictures(manifest: str, back: bool) -> Pictures:
    try:
        return Pictures(read_manifest(manifest), os.path.dirname(manifest), back=back)
    except (FileError, OSError) as error:
        raise ArgumentError(f"{option('manifest')} {manifest}: {describe_error(error, manifest)}") from error


@functools.lru_cache(1)
def _read_pictures_once(manifest: str, back: bool, stamp: Stamp) -> Pictures:
    return _read_pictures(manifest, back)


def _regroup(run: Run, pictures: Pictures, manifest: str) -> None:
    """Name each output after its picture, with one job for all the files that share a source."""
    groups, together = list[list[tuple[Job, Picture | None]]](), dict[tuple[str, str], int]()
    for job in run.jobs:
        picture = None
        with contextlib.suppress(FileError):  # only an error if the file's contents name no picture
            picture = pictures.of_file(job.name)
        if picture is None and not run.one_output and not _is_label_file(job, manifest):
            run.report.ignored[extension_of(job.name)] += 1
        elif picture is None or run.one_output or (picture.is_tiled and not pictures.back):
            groups.append([(job, picture)])
        else:
            job = job._replace(output=_output_for(job.name, job.output, picture, picture.moves[0]))
            number = together.setdefault((job.output, picture.moves[0].path), len(groups))
            if (
                number == len(groups)
                or not picture.is_tiled
                or picture in (each for _, each in groups[number])
            ):
                groups.append([(job, picture)])  # a repeat collides, and is refused
            else:
                groups[number].append((job, picture))
    run.jobs, writers = [], []
    for group in groups:
        (first, picture), sources = group[0], [job.input for job, _ in group]
        if extension_of(first.name) != _YOLO and os.path.isfile(
            manifest
        ):  # its contents may name any picture
            sources.append(manifest)
        members = tuple(Member(job.name, each) for job, each in group)
        # Tiles' files come and go, so together they are known by the name of their source.
        is_joined = picture and picture.is_tiled and pictures.back and not run.one_output
        origin = (
            os.path.join(os.path.dirname(first.input), os.path.basename(first.output)) if is_joined else ""
        )
        run.jobs.append(first._replace(sources=tuple(sources), origin=origin, data=members))
        tiles = [] if run.one_output or pictures.back else _tile_outputs(first.name, first.output, picture)
        writers += [Job(first.input, path) for path in tiles or [first.output]]
    if run.options.output:
        refuse_collisions(writers, run.protected)


@dataclass(frozen=True)
class Remapping(Operation):
    command = "remap"
    manifest: Pictures | str = field(compare=False)
    back: bool
    into_folder: bool
    min_visible: float
    box_format: BoxFormat | None = None
    keypoints: KeypointShape | None = None

    @property
    def pictures(self) -> Pictures:
        if isinstance(self.manifest, Pictures):
            return self.manifest
        return _read_pictures_once(self.manifest, self.back, stamp_of([self.manifest]))

    def __call__(self, task: Task) -> None:
        is_yolo = extension_of(task.name) == _YOLO
        if task.output != STANDARD_OUTPUT and (extension_of(task.output) == _YOLO) != is_yolo:
            raise FileError(
                "is written back in its own layout, so YOLO labels stay .txt, and JSON stays JSON"
            )
        goes_to_tiles = self.into_folder and not self.back
        tiles = _tile_outputs(task.name, task.output, task.data[0].picture) if goes_to_tiles else []
        counts: Counter[str] = Counter()
        texts, per_tile = (self._remap_labels if is_yolo else self._remap_json)(task, bool(tiles), counts)
        outputs = tiles if per_tile else [task.output]
        for output, text in zip(outputs, texts, strict=True):
            task.write_text(output, text)
        for key, count in {**counts, "inputs": len(task.data), "outputs": len(outputs)}.items():
            setattr(task.result, key, count)
        if per_tile:
            task.result.tiles = len(outputs)

    def _remap_labels(
        self, task: Task, has_tiles: bool, counts: Counter[str]
    ) -> tuple[Iterator[bytes], bool]:
        """The outputs' texts, and whether there is one for each tile."""
        texts = []
        for path, (name, picture) in zip(task.sources, task.data, strict=False):
            with _naming(name, path, task):
                if (picture := picture or self.pictures.of_file(name)) is None:
                    raise self.pictures.missing(stem_of(name))
                labels = read_labels(path, task.warn, self.keypoints)
                own_texts, own_counts = remap_labels(labels, picture, self.min_visible)
            texts += own_texts
            counts.update(own_counts)
        if has_tiles:
            return iter(texts), True
        if len(texts) > len(task.data):
            raise FileError(f"becomes a file for each tile; give {option('output')} a folder")
        return iter([b"".join(texts)]), False

    def _remap_json(self, task: Task, has_tiles: bool, counts: Counter[str]) -> tuple[Iterator[bytes], bool]:
        files: list[MovedDetections] = []
        for path, (name, picture) in zip(task.sources, task.data, strict=False):
            with _naming(name, path, task):
                files.append(moved := self._move(path, name, task))
                if len(task.data) > 1 and picture:
                    _check_one_source(moved, picture)
            counts.update(moved.counts)
        image, *others = files[0].images
        is_own = image.picture.path == task.data[0].picture.path if has_tiles else False
        if is_own and not others and image.listing is None:
            return encode_per_target(files[0], task.output), True
        output = None if task.output == STANDARD_OUTPUT else task.output
        return iter([encode_together(files, output, back=self.back)]), False

    def _move(self, path: str, name: str, task: Task) -> MovedDetections:
        found = read_detections(
            path,
            task.warn,
            box_format=self.box_format,
            by_class=False,
            scored=False,
            other_keys=REMAPPED_KEYS,
        )
        for note in found.notes if len(found.boxes) else ():
            task.warn(Note(note))
        return move_detections(
            found, name, self.pictures, self.min_visible, task.warn, lambda note: task.warn(Note(note))
        )


def _tile_outputs(name: str, output: str, picture: Picture | None) -> list[str]:
    """Empty unless the file is named after a picture that was cut into tiles."""
    return (
        [_output_for(name, output, picture, move) for move in picture.moves]
        if picture and picture.is_tiled
        else []
    )


def _is_label_file(job: Job, manifest: str) -> bool:
    with contextlib.suppress(OSError):
        if extension_of(job.name) != _YOLO and os.path.samefile(job.input, manifest):
            return False
    return not _NOT_LABELS.fullmatch(os.path.basename(job.name))


def _output_for(name: str, output: str, picture: Picture, move: Move) -> str:
    """In the place that mirrors the input's, named after the target as the input is after the picture."""
    target = move.name if has_extension_of(stem_of(name), picture) else move.stem
    last = posixpath.basename(target.replace("\\", "/"))
    return os.path.join(os.path.dirname(output), last + os.path.splitext(output)[1])


def _check_one_source(moved: MovedDetections, tile: Picture) -> None:
    for _, move in moved.routes:
        if move.path != tile.moves[0].path:
            source, other = quoted(tile.moves[0].name), quoted(move.name)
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


def _describe(totals: Counter[str]) -> str:
    summary = f"{counted(totals['read'], 'annotation')} became {totals['written']:,}"
    if totals["inputs"] != totals["outputs"]:
        summary += f" in {counted(totals['outputs'], 'file')}"
    summary += f"; {totals['clipped']:,} clipped, {totals['dropped']:,} dropped"
    if totals["dropped"]:
        summary += f" as less visible than {option('min_visible')} ({totals['lost']:,} now in no picture)"
    return summary


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
