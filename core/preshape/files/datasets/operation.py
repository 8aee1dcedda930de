"""One picture of a dataset: its command's operation, then its labels and mask by the same geometry."""

import contextlib
import os
import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from preshape.errors import FileError, Warn, naming_errors, option
from preshape.io.content import Content, read, write
from preshape.io.picture import MetadataPolicy
from preshape.io.yolo import Kind
from preshape.labels.pixel_masks import LOSSLESS_EXTENSIONS, aligned, move_mask, shows_something
from preshape.labels.remapping.annotations import ImageShapes
from preshape.labels.remapping.files import (
    Format,
    PictureFile,
    PictureShapes,
    encode_for,
    move_file,
    move_picture_shapes,
    read_picture_file,
)
from preshape.labels.remapping.pictures import Picture, Target, stem_of
from preshape.labels.splits import LABELS, MASKS
from preshape.paths import extension_of
from preshape.run import Operation, Task
from preshape.transform import Transform


@dataclass(frozen=True, slots=True)
class Companions:
    """A job's `data`. Its `sources` are the picture, any label file, and any mask with its sidecars."""

    has_label_file: bool
    has_mask: bool
    fault: str | None
    shapes: Sequence[ImageShapes] = field(repr=False)
    """Its part of a file that labels all the pictures."""
    checksum: int
    """Of the `shapes`, for the record."""

    @classmethod
    def of(
        cls, has_label_file: bool, has_mask: bool, fault: str | None, shapes: Sequence[ImageShapes]
    ) -> Self:
        fault = fault or next((f"its label file: {each.fault}" for each in shapes if each.fault), None)
        return cls(has_label_file, has_mask, fault, shapes, zlib.crc32(pickle.dumps(shapes, 5)))

    def masks_among(self, sources: Sequence[str]) -> Sequence[str]:
        return sources[1 + self.has_label_file :]


@dataclass(frozen=True)
class MaskSettings:
    fill: float
    metadata: MetadataPolicy
    max_pixels: int | None = field(repr=False)
    accept_damaged: bool = field(repr=False)

    def read(self, path: str, *sidecars: str, warn: Warn) -> Content:
        """As it is stored."""
        limits: dict[str, Any] = {"max_pixels": self.max_pixels, "accept_damaged": self.accept_damaged}
        return read(path, orient=False, sidecars=sidecars, warn=warn, **limits)


@dataclass(frozen=True)
class WithCompanions(Operation):
    command = "dataset"
    operation: Operation
    labels: Format | None
    kind: Kind
    min_visible: float
    masks: MaskSettings
    drop_empty: bool

    def options(self) -> dict[str, Any]:
        return super().options() | {"operation": (self.operation.command, self.operation.options())}

    def __call__(self, task: Task) -> None:
        companions: Companions = task.data
        if companions.fault:
            raise FileError(companions.fault)
        file, mask, mask_files = None, None, companions.masks_among(task.sources)
        if self.labels and companions.has_label_file:
            with _naming("label file", task.sources[1]):
                file = read_picture_file(task.sources[1], self.labels, self.kind, task.warn)
        if companions.has_mask:
            with _naming("mask", mask_files[0]):
                mask = self.masks.read(*mask_files, warn=task.warn)
        if self.drop_empty:
            task.wanted = lambda lines: self._not_empty(
                task, lines, [file] if file else companions.shapes, mask
            )
        self.operation(task)
        if self.drop_empty and not task.lines:
            return
        picture = _picture(task, task.lines)
        if file:
            self._write_labels(task, file, picture)
        for shapes in companions.shapes:  # a trial, so that what cannot be moved fails only its picture
            with _naming("label file"):
                move_picture_shapes(shapes, picture, self.min_visible)
        if mask is not None:
            with _naming("mask", mask_files[0]):
                self._write_masks(task, mask, mask_extension(mask_files[0]), picture)

    def _write_labels(self, task: Task, file: PictureFile, picture: Picture) -> None:
        with _naming("label file", task.sources[1]):
            moved = move_file(file, picture, self.min_visible)
        for objects, target in zip(moved.objects, picture.targets, strict=True):
            output = companion_path(target.name, target.path, LABELS, extension_of(task.sources[1]))
            task.write(output, encode_for(file, objects, target, output))
        vars(task.result).update(moved.counts)

    def _write_masks(self, task: Task, mask: Content, extension: str, picture: Picture) -> None:
        mask = aligned(mask, picture.size, task.lines[0].get("turned", False))
        for target in picture.targets:
            output = companion_path(target.name, target.path, MASKS, extension)
            write(
                output, move_mask(mask, target, self.masks.fill), metadata=self.masks.metadata, warn=task.warn
            )

    def _not_empty(
        self,
        task: Task,
        lines: Sequence[dict[str, Any]],
        drawn: Sequence[PictureShapes],
        mask: Content | None,
    ) -> list[bool]:
        picture = _picture(task, lines)
        has_labels = np.zeros(len(picture.targets), bool)
        for shapes in drawn:
            with _naming("label file"):
                has_labels[move_picture_shapes(shapes, picture, self.min_visible).targets] = True
        if mask is None:
            return list(has_labels)
        with _naming("mask"):
            mask = aligned(mask, picture.size, lines[0].get("turned", False))
            pairs = zip(has_labels, picture.targets, strict=True)
            return [each or shows_something(mask, target, self.masks.fill) for each, target in pairs]


def companion_path(name: str, path: str, folder: str, extension: str) -> str:
    """In `folder`, as the picture at `path` lies under its `name` in the folder beside that."""
    for _ in range(name.count("/") + 2):
        path = os.path.dirname(path)
    return os.path.join(path, folder, *f"{stem_of(name)}.{extension}".split("/"))


def mask_extension(path: str) -> str:
    return extension if (extension := extension_of(path)) in LOSSLESS_EXTENSIONS else "png"


def _picture(task: Task, lines: Sequence[dict[str, Any]]) -> Picture:
    """The task's source, with the outputs that these lines of the manifest describe."""
    if not lines or "size" not in lines[0]:
        raise FileError(
            f"is not taken as a picture, so its labels cannot follow; leave out {option('as_array')}"
        )
    name, targets = task.name.replace(os.sep, "/"), []
    for line in lines:
        path = line.get("output", task.output)
        way = Transform(line["source_size"][::-1], line["size"][::-1], line["scale"], line["offset"])
        new_name = "".join([*name.rpartition("/")[:2], os.path.basename(path)])
        targets.append(Target(new_name, path, way, line.get("border")))
    return Picture(name, task.input, targets[0].transform.source_size, len(targets) > 1, targets)


def _naming(noun: str, path: str | None = None) -> contextlib.AbstractContextManager[None]:
    """An error is reported under the picture, so it must name the file at fault."""
    return naming_errors(path, f"its {noun} {path}" if path else f"its {noun}")
