"""The `remap` task. A file that is named after a picture follows it: into tiles, and together again."""

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from preshape.atomic import remove_leftovers, write_file
from preshape.batch.collisions import refuse_collisions
from preshape.batch.discovery import Batch
from preshape.batch.jobs import Job, Outcome
from preshape.batch.work import is_up_to_date
from preshape.errors import ArgumentError, FileError, PreshapeError, describe_error, option
from preshape.io.detections import JSON_EXTENSIONS, BoxFormat, read_detections
from preshape.io.detections.verbatim import quoted
from preshape.io.manifest import read_manifest
from preshape.io.yolo import KeypointShape, read_labels
from preshape.labels.remapping.detections import REMAPPED_KEYS, MovedDetections, move_detections
from preshape.labels.remapping.labels import remap_labels
from preshape.labels.remapping.pictures import Move, Picture, Pictures, has_extension_of, stem_of
from preshape.labels.remapping.writing import encode_per_target, encode_together
from preshape.paths import extension_of

__all__ = ["EXTENSIONS", "BoxFormat", "RemapTask", "read_pictures"]

_YOLO = "txt"
EXTENSIONS = (*JSON_EXTENSIONS, _YOLO)
_NOT_LABELS = re.compile(r"((predefined_)?classes|labels|readme.*)\.txt", re.IGNORECASE)
"""What labelling tools leave among the labels."""


def read_pictures(manifest: str, back: bool) -> Pictures:
    try:
        return Pictures(read_manifest(manifest), os.path.dirname(manifest), back=back)
    except (FileError, OSError) as error:
        raise ArgumentError(f"{option('manifest')} {manifest}: {describe_error(error, manifest)}") from error


@dataclass
class RemapTask:
    pictures: Pictures
    manifest: str
    into_folder: bool
    min_visible: float
    box_format: BoxFormat | None
    keypoints: KeypointShape | None
    _joined: dict[str, list[Job]] = field(default_factory=dict)
    """Going back, the files of a source's other tiles, by the name of the first."""

    def regroup(self, batch: Batch) -> None:
        """Name each output after its picture, with one job for all the files that share a source."""
        jobs, groups = [], dict[tuple[str, str], dict[Picture, Job]]()
        for job in batch.jobs:
            picture = self._picture_of(job) if self.into_folder else None
            if picture is None and self.into_folder and self._is_bystander(job):
                batch.passed_over[extension_of(job.name)] += 1
            elif picture is None or (picture.is_tiled and not self.pictures.back):
                jobs.append(job)
            else:
                output = _output_for(job, picture, picture.moves[0])
                group = groups.setdefault((output, picture.moves[0].path), {})
                if not group or picture in group or not picture.is_tiled:  # a repeat collides, and is refused
                    jobs.append(job._replace(output=output))
                group.setdefault(picture, job._replace(input=os.path.abspath(job.input)))  # for a cluster
        self._joined = {first.name: rest for first, *rest in map(dict.values, groups.values()) if rest}
        readers = [Job(self.manifest, None), *(Job(job.input, None) for job in batch.jobs)]
        writers = [Job(job.input, path) for job in jobs for path in self._tile_outputs(job) or [job.output]]
        refuse_collisions([*readers, *writers])
        batch.jobs = jobs

    def is_up_to_date(self, job: Job) -> bool:
        sources = [self.manifest, job.input, *(each.input for each in self._joined.get(job.name, []))]
        with contextlib.suppress(OSError):
            newest, tiles = max(sources, key=os.path.getmtime), self._tile_outputs(job)
            if tiles and all(is_up_to_date(newest, path, None) for path in tiles):
                return True
            return is_up_to_date(newest, job.output, None)
        return False

    def __call__(self, job: Job, outcome: Outcome) -> None:
        is_yolo = extension_of(job.name) == _YOLO
        if job.output is not None and (extension_of(job.output) == _YOLO) != is_yolo:
            raise FileError(
                "is written back in its own layout, so YOLO labels stay .txt, and JSON stays JSON"
            )
        members = [job, *self._joined.get(job.name, [])]
        counts: Counter[str] = Counter()
        texts, per_tile = (self._remap_labels if is_yolo else self._remap_json)(members, counts, outcome)
        outputs = self._tile_outputs(job) if per_tile else [job.output]
        if per_tile:
            remove_leftovers(filter(None, outputs))
        for output, text in zip(outputs, texts, strict=True):
            if output is None:
                outcome.text = text
            else:
                write_file(output, text)
        outcome.details = {**counts, "inputs": len(members), "outputs": len(outputs)}
        if per_tile:
            outcome.details["tiles"] = len(outputs)

    def _remap_labels(
        self, members: Sequence[Job], counts: Counter[str], outcome: Outcome
    ) -> tuple[Iterator[bytes], bool]:
        """The outputs' texts, and whether there is one for each tile."""
        texts = []
        for member in members:
            with _naming(member, members[0]):
                if (picture := self.pictures.of_file(member.name)) is None:
                    raise self.pictures.missing(stem_of(member.name))
                labels = read_labels(member.input, outcome.warn, self.keypoints)
                own_texts, own_counts = remap_labels(labels, picture, self.min_visible)
            texts += own_texts
            counts.update(own_counts)
        if self._tile_outputs(members[0]):
            return iter(texts), True
        if len(texts) > len(members):
            raise FileError(f"becomes a file for each tile; give {option('output')} a folder")
        return iter([b"".join(texts)]), False

    def _remap_json(
        self, members: Sequence[Job], counts: Counter[str], outcome: Outcome
    ) -> tuple[Iterator[bytes], bool]:
        files: list[MovedDetections] = []
        for member in members:
            with _naming(member, members[0]):
                files.append(moved := self._move(member, outcome))
                picture = self._picture_of(member)
                if len(members) > 1 and picture:
                    _check_one_source(moved, picture)
            counts.update(moved.counts)
        job, (image, *others) = members[0], files[0].images
        if self._tile_outputs(job) and image.picture is picture and not others and image.listing is None:
            return encode_per_target(files[0], job.output or ""), True
        return iter([encode_together(files, job.output, back=self.pictures.back)]), False

    def _move(self, job: Job, outcome: Outcome) -> MovedDetections:
        found = read_detections(
            job.input,
            outcome.warn,
            box_format=self.box_format,
            by_class=False,
            scored=False,
            other_keys=REMAPPED_KEYS,
        )
        for note in found.notes if len(found.boxes) else ():
            outcome.note(note)
        return move_detections(found, job.name, self.pictures, self.min_visible, outcome.warn, outcome.note)

    def _picture_of(self, job: Job) -> Picture | None:
        """An ambiguous name is only an error if the file's contents name no picture."""
        with contextlib.suppress(FileError):
            return self.pictures.of_file(job.name)
        return None

    def _tile_outputs(self, job: Job) -> list[str | None]:
        """Empty unless the file is named after a picture that is going to its tiles."""
        picture = self._picture_of(job) if self.into_folder and not self.pictures.back else None
        return (
            [_output_for(job, picture, move) for move in picture.moves]
            if picture and picture.is_tiled
            else []
        )

    def _is_bystander(self, job: Job) -> bool:
        with contextlib.suppress(OSError):
            if extension_of(job.name) != _YOLO and os.path.samefile(job.input, self.manifest):
                return True
        return bool(_NOT_LABELS.fullmatch(os.path.basename(job.name)))


def _output_for(job: Job, picture: Picture, move: Move) -> str:
    """In the place that mirrors the input's, named after the target as the input is after the picture."""
    assert job.output is not None
    name = move.name if has_extension_of(stem_of(job.name), picture) else move.stem
    last = posixpath.basename(name.replace("\\", "/"))
    return os.path.join(os.path.dirname(job.output), last + os.path.splitext(job.output)[1])


def _check_one_source(moved: MovedDetections, tile: Picture) -> None:
    for _, move in moved.routes:
        if move.path != tile.moves[0].path:
            source, other = quoted(tile.moves[0].name), quoted(move.name)
            raise FileError(f"is named after a tile of {source}, but also describes {other}")


@contextlib.contextmanager
def _naming(member: Job, first: Job) -> Iterator[None]:
    """Files that are joined are reported under the first, so an error must name the one at fault."""
    try:
        yield
    except (PreshapeError, OSError) as error:
        if member is first:
            raise
        raise FileError(
            f"cannot be joined with {member.name}: {describe_error(error, member.input)}"
        ) from error
