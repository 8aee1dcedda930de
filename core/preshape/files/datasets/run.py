"""A run whose pictures bring their labels and masks, and whose output is a dataset again."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from preshape.errors import ArgumentError, FileError, Note, naming_errors, option
from preshape.files.arguments import checked_metadata, checked_number
from preshape.files.datasets import companions
from preshape.files.datasets.operation import Companions, MaskSettings, WithCompanions
from preshape.files.datasets.whole_file import WholeFile, write_recorded
from preshape.files.label_arguments import GivenKind, checked_min_visible, checked_task, run_kind
from preshape.io import data_yaml
from preshape.io.detections import JSON_EXTENSIONS
from preshape.io.manifest import Line, read_manifest
from preshape.io.picture import READ_EXTENSIONS, WRITE_EXTENSIONS, sidecars_of
from preshape.io.yolo import Kind
from preshape.labels import splits
from preshape.labels.remapping.counts import COUNTS, describe_counts
from preshape.labels.remapping.files import Format, format_of
from preshape.labels.remapping.pictures import Pictures
from preshape.ops.arguments import switch
from preshape.paths import YAML_EXTENSIONS, extension_of
from preshape.run import Destination, Formats, Job, Operation, Report, Result, Run, RunOptions, refuse_unused
from preshape.run.collisions import without_clashes
from preshape.run.options import optional_path
from preshape.run.stack import Stacking

_MIN_VISIBLE = 0.1
_NEEDS = {"min_visible": "labels", "task": "labels", "keypoints": "labels", "mask_fill": "masks"}


@dataclass(frozen=True)
class Settings:
    description: str | None
    """The data.yaml, if that is the input."""
    labels: str | None
    masks: str | None
    mask_settings: MaskSettings
    min_visible: float
    kind: GivenKind
    drop_empty: bool
    preview: str | None

    @classmethod
    def of(cls, inputs: Sequence[str], drop_empty: Any, given: Mapping[str, Any]) -> "Settings":
        labels, masks, preview = (
            optional_path(given.get(name), name) for name in ("labels", "masks", "preview")
        )
        description = next((path for path in inputs if extension_of(path) in YAML_EXTENSIONS), None)
        if description:
            if len(inputs) > 1:
                raise ArgumentError(f"{description} must be the only input, as it names the pictures")
            for name in ("labels", "masks"):
                refuse_unused(option(name), name in given, f"with {description}, which says where they are")
        else:
            for name, needed in _NEEDS.items():
                refuse_unused(
                    option(name), name in given and needed not in given, f"without {option(needed)}"
                )
            neither = f"without {option('labels')} or {option('masks')}"
            refuse_unused(option("drop_empty"), drop_empty and not (labels or masks), neither)
        if labels and extension_of(labels) in YAML_EXTENSIONS:
            raise ArgumentError(
                f"give {labels} as the input, in place of the pictures and {option('labels')}"
            )
        for name, path in (("labels", labels), ("masks", masks)):
            if path and not (os.path.isdir(path) or (name == "labels" and os.path.isfile(path))):
                raise ArgumentError(f"{option(name)} {path}: no such {'file or ' * (name == 'labels')}folder")
        if preview and extension_of(preview) not in WRITE_EXTENSIONS:
            raise ArgumentError(f"{option('preview')} must name a picture, such as sheet.png, not {preview}")
        return cls(
            description,
            labels,
            masks,
            MaskSettings(
                checked_number(given.get("mask_fill"), "mask_fill") or 0,
                checked_metadata(given["metadata"]),
                given["max_pixels"],
                given["accept_damaged"],
            ),
            checked_min_visible(given.get("min_visible", _MIN_VISIBLE)),
            checked_task(given.get("task"), given.get("keypoints")),
            switch(drop_empty, "drop_empty"),
            preview,
        )

    @property
    def is_dataset(self) -> bool:
        """Else only a preview of a plain run is wanted."""
        return bool(self.description or self.labels or self.masks)


class DatasetRun(Run):
    def __init__(
        self,
        inputs: Sequence[str],
        output: Destination,
        formats: Formats,
        options: RunOptions,
        settings: Settings,
    ) -> None:
        if settings.is_dataset:
            reads = {*formats.reads} & {*READ_EXTENSIONS, "npy"}
            writes = {*formats.writes} & {*WRITE_EXTENSIONS, "npy"}
            formats = dataclasses.replace(
                formats,
                reads=reads,
                writes=writes,
                prints=False,
                manifest="manifest.jsonl",
                subfolder=splits.IMAGES,
            )
        super().__init__(inputs, output, formats, options)
        self._settings = settings
        self._content: dict[Any, Any] = {}
        self._splits: dict[str, list[str]] = {}
        self._format: Format | None = None
        self._kind = Kind()
        self._whole_file: WholeFile | None = None
        refuse_unused(
            option("files_from"), settings.description and self.options.files_from, "with a data.yaml"
        )
        if not self.options.output:
            raise ArgumentError(f"{option('preview')} needs {option('output')} to name a file or folder")
        if (
            settings.is_dataset
            and extension_of(self.output) in formats.writes
            and not os.path.isdir(self.output)
        ):
            raise ArgumentError(
                f"a dataset is a folder of files; give {option('output')} a folder, not {self.output}"
            )
        if settings.preview:
            self.also_writes("preview", settings.preview)

    def find_jobs(self) -> list[Job]:
        settings = self._settings
        if not settings.is_dataset:
            return super().find_jobs()
        labels, masks = (
            self._find_splits(settings.description) if settings.description else self._find_given()
        )
        if self.finder.pipes:
            raise ArgumentError("a pipe has no name by which to find its labels; give the picture's file")
        self._refuse_shared_stems()
        if self._format == "YOLO":
            given = data_yaml.stated_kind(self._content, *settings.kind)
            self._kind = run_kind(self, [path for paths in labels.values() for path in paths], given)
        shapes = self._whole_file.shapes_by_job(whole=settings.drop_empty) if self._whole_file else {}
        sidecars = dict(zip(masks, sidecars_of([paths[0] for paths in masks.values()]), strict=True))
        for number, job in enumerate(self.jobs):
            own_labels, own_masks = labels.get(number, []), masks.get(number, [])
            fault = "has no mask of its name" if settings.masks and not own_masks else None
            if twins := next((each for each in (own_labels, own_masks) if len(each) > 1), None):
                fault = f"has both {twins[0]} and {twins[1]}; keep one"
            data = Companions.of(bool(own_labels), bool(own_masks), fault, shapes.get(number, ()))
            sources = job.input, *own_labels, *own_masks, *sidecars.get(number, ())
            self.jobs[number] = job._replace(sources=sources, data=data)
        if (labels or shapes) and (bare := len(self.jobs) - len(labels or shapes)):
            self.report.warn(Note(f"{bare:,} of the {len(self.jobs):,} pictures have no labels"))
        if self._whole_file and settings.drop_empty:
            # One that the file does not name would lose the tiles that another split's labels are on.
            kept = self._tiled_for_other_labels() if masks else None
            self.jobs = [
                job
                for number, job in enumerate(self.jobs)
                if number in shapes or (kept is not None and job.name.replace(os.sep, "/") not in kept)
            ]
        self._refuse_inputs_among_outputs()
        return self.jobs

    def execute(
        self,
        operation: Operation,
        *,
        stacking: Stacking | None = None,
        observe: Callable[[Result], None] | None = None,
        conclude: Callable[[], None] | None = None,
    ) -> Report:
        settings, totals = self._settings, Counter[str]()
        if settings.is_dataset:
            operation = WithCompanions(
                operation,
                self._format,
                self._kind,
                settings.min_visible,
                settings.mask_settings,
                settings.drop_empty,
            )

        def count(result: Result) -> None:
            if result.read is not None:
                totals.update({key: getattr(result, key) for key in COUNTS})
            if observe:
                observe(result)

        def finish() -> None:
            if self.report.counts["ok"] or self.report.counts["skipped"]:
                self._finish(totals)
            if conclude:
                conclude()

        return super().execute(operation, observe=count if settings.is_dataset else observe, conclude=finish)

    def _find_given(self) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
        """The label files and the masks, by the number of their job."""
        given_labels, given_masks = self._settings.labels, self._settings.masks
        super().find_jobs()
        if given_masks:
            inside = os.path.join(os.path.realpath(given_masks), "")
            folders = {
                each: os.path.join(os.path.realpath(each), "")
                for each in {os.path.dirname(job.input) for job in self.jobs}
            }
            self.jobs = [
                job for job in self.jobs if not folders[os.path.dirname(job.input)].startswith(inside)
            ]
            if not self.jobs:
                raise ArgumentError(f"{option('masks')} must be another folder than that of the pictures")
        index, labels = companions.index_of(self.jobs), dict[int, list[str]]()
        if given_labels and _is_whole_file(given_labels):
            self.protected.append(given_labels)
            self.also_writes("output", os.path.join(self.output, os.path.basename(given_labels)))
            self._whole_file = WholeFile(
                given_labels, index, lambda text: self.report.warn(text, given_labels)
            )
        elif given_labels:
            labels, self._format = companions.find_label_files(self, index, given_labels)
        return labels, companions.find_masks(self, index, given_masks) if given_masks else {}

    def _find_splits(self, path: str) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
        self.protected.append(path)
        self.also_writes("output", os.path.join(self.output, "data.yaml"))
        with naming_errors(path, kind=ArgumentError):
            self._content = splits.with_usual_keys(data_yaml.read_data_yaml(path))
            self._splits = splits.split_places(path, self._content, lambda text: self.report.warn(text, path))
            masks_folder = splits.masks_folder(self._content)
            data_yaml.keypoint_shape(self._content)
        for source, name in companions.split_pictures(self, self._splits):
            renamed = self.formats.rename(name, extension_of(name), self.extension)
            job = Job(source, os.path.join(self.output, splits.IMAGES, renamed), name)
            if os.path.isfile(source):
                self.jobs.append(job._replace(optional=extension_of(name) in self.formats.secondary))
            else:
                self.finder.fail(source, FileError("is listed, but is no file"))
        if not self.jobs:
            raise self._nothing_found()
        self.jobs = without_clashes(self.jobs, self.formats, self.report)
        labels = companions.beside_images(self.jobs, splits.LABELS, ["txt"])
        masks = companions.beside_images(self.jobs, masks_folder, companions.MASK_EXTENSIONS)
        if not (labels or masks):
            expected = splits.companion_stem(self.jobs[0].input, splits.LABELS)
            raise ArgumentError(f"{path}: none of its pictures has labels, such as {expected}.txt")
        self._format = "YOLO" if labels else None
        return labels, masks

    def _tiled_for_other_labels(self) -> set[str]:
        """The names of the pictures that have tiles in the output, if another label file lies there."""
        manifest, own = self.report.manifest, os.path.basename(self._settings.labels or "")
        if not (manifest and os.path.isfile(manifest) and os.path.isdir(self.output)):
            return set()
        others = set(os.listdir(self.output)) - {own, os.path.basename(manifest), "manifest.jsonl"}
        if not any(extension_of(name) in JSON_EXTENSIONS for name in others):
            return set()
        return {line.input_name for line in read_manifest(manifest)}

    def _refuse_shared_stems(self) -> None:
        """Labels and masks are named without their picture's extension."""
        seen: dict[str, Job] = {}
        for job in self.jobs if self._format or self._settings.masks else ():
            if (other := seen.setdefault(os.path.splitext(job.output)[0], job)) is not job:
                raise ArgumentError(
                    f"{other.input} and {job.input} would have labels of one name; rename one"
                )

    def _refuse_inputs_among_outputs(self) -> None:
        """The run checks only the pictures' outputs against its inputs."""
        outputs = [
            os.path.realpath(os.path.join(self.output, each)) for each in (splits.LABELS, splits.MASKS)
        ]
        for folder in {os.path.dirname(path) for job in self.jobs for path in job.sources}:
            if os.path.join(os.path.realpath(folder), "").startswith(
                tuple(each + os.sep for each in outputs)
            ):
                raise ArgumentError(
                    f"the inputs in {folder} would lie among the outputs; choose another {option('output')}"
                )

    def _finish(self, totals: Counter[str]) -> None:
        settings, manifest = self._settings, self.report.manifest
        failed = {result.input for result in self.report.failed}
        names = {job.name.replace(os.sep, "/"): job.input in failed for job in self.jobs}
        lines: list[Line] = []
        if manifest and os.path.isfile(manifest) and (self._whole_file or settings.preview):
            lines = [line for line in read_manifest(manifest) if not names.get(line.input_name)]
        whole_output = None
        if self._whole_file and settings.labels:
            whole_output = os.path.join(self.output, os.path.basename(settings.labels))
            pictures = Pictures(lines, os.path.dirname(manifest or ""))
            text = self._whole_file.encode(pictures, names, whole_output, settings.min_visible, totals)
            write_recorded(self, settings.labels, whole_output, text)
        if settings.description:
            text = data_yaml.encode_data_yaml(splits.new_description(self._content, self._splits, self._kind))
            write_recorded(self, settings.description, os.path.join(self.output, "data.yaml"), text)
        if totals:
            self.report.warn(Note(describe_counts(totals)))
        if settings.preview:
            from preshape.files.datasets.preview import Outputs, write_preview

            class_names = data_yaml.class_names(self._content) or companions.listed_classes(settings.labels)
            outputs = Outputs(self._format, self._kind, whole_output, class_names)
            write_preview(settings.preview, self, lines, outputs)


def _is_whole_file(path: str) -> bool:
    return os.path.isfile(path) and extension_of(path) in JSON_EXTENSIONS and format_of(path, path) == "JSON"
