"""The `nms` task: read a detection file, suppress or merge within each image and class, write the rest."""

from dataclasses import dataclass

from preshape.atomic import remove_leftovers, write_file
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.io.detections import JSON_EXTENSIONS, BoxFormat, read_detections
from preshape.labels.merging import MERGED_KEYS
from preshape.labels.suppression import NmsSettings, changes_to, numpy_seconds, suppress

__all__ = ["JSON_EXTENSIONS", "BoxFormat", "NmsSettings", "NmsTask"]


@dataclass(frozen=True)
class NmsTask:
    device: DeviceChoice
    settings: NmsSettings
    by_class: bool
    box_format: BoxFormat | None
    group_by: str | None
    indices: bool
    preview: str | None
    image: str | None

    def __call__(self, job: Job, outcome: Outcome) -> None:
        found = read_detections(
            job.input,
            outcome.warn,
            box_format=self.box_format,
            group_by=self.group_by,
            by_class=self.by_class,
            other_keys=MERGED_KEYS if self.settings.merge else (),
        )
        outcome.notes += found.notes
        outcome.device = self.device.pick(numpy_seconds(found, self.settings))
        survivors = suppress(found, self.settings, outcome.warn, device=outcome.device)
        outcome.details = {"kept": len(survivors.indices), "total": len(found.boxes)}
        if self.indices:
            text = found.encode_indices(survivors.indices, job.output)
        else:
            text = found.encode(survivors.indices, changes_to(found, survivors, outcome.warn), job.output)
        if self.preview is not None:
            from preshape.io.picture import write_picture
            from preshape.labels.preview import draw_preview

            remove_leftovers([self.preview])
            write_picture(
                self.preview, draw_preview(found, survivors, self.image, outcome.warn, outcome.note)
            )
        if job.output is None:
            outcome.text = text
        else:
            write_file(job.output, text)
