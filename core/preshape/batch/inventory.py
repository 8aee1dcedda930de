"""All that a run will read and write, found and checked before any output is written."""

import contextlib
import os
from collections.abc import Callable

from preshape.batch.collisions import (
    pass_over_clashes,
    refuse_collisions,
    refuse_extra_output,
    refuse_other_data,
)
from preshape.batch.discovery import Batch, describe_passed_over, discover
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job
from preshape.batch.pipes import temporary_folder
from preshape.batch.request import Request, check_request, names_a_file, output_format
from preshape.errors import ArgumentError, option


class Inventory:
    def __init__(
        self,
        request: Request,
        formats: Formats,
        resources: contextlib.ExitStack,
        *,
        stack: bool = False,
        regroup: Callable[[Batch], None] | None = None,
        batch: Batch | None = None,
    ) -> None:
        """With `stack`, all results are rows of one array. Temporary files last until `resources` closes.

        `regroup` may rewrite the jobs that are found. A `batch` is used in place of finding any.
        """
        if not request.inputs and request.files_from is None and batch is None:
            raise ArgumentError("give an INPUT: a file or a folder")
        check_request(request, formats, stack)
        self.request, self.formats, self.stack = request, formats, stack
        self.extension = output_format(request, formats, stack)
        self.one_output = request.to_standard_output or names_a_file(request, formats, stack)
        self.result_file: str | None = None
        """Where a result that is meant for standard output is written first."""
        if request.to_standard_output and request.format is not None:
            folder = resources.enter_context(temporary_folder())
            self.result_file = os.path.join(folder, f"stdout.{self.extension}")
        self.output = self.result_file if request.to_standard_output else request.output
        """The `one_output`, or else the folder of outputs."""
        self.manifest = request.manifest
        if formats.manifest and self.output and not self.manifest:
            self.manifest = os.path.join(self.output, formats.manifest)

        self.batch = batch or discover(
            request, formats, self.extension, self.output, one_output=self.one_output
        )
        if self.batch.jobs and regroup:
            regroup(self.batch)
        if batch or regroup:
            self.batch.jobs = [job._replace(number=number) for number, job in enumerate(self.batch.jobs)]
        self._check()

    def nothing_found(self) -> ArgumentError:
        batch = self.batch
        if batch.unreadable:
            return ArgumentError(f"{batch.unreadable[0].job.input}: {batch.unreadable[0].error}")
        places = filter(None, [*self.request.inputs, self.request.files_from])
        others = f"; passed over {describe_passed_over(batch.passed_over)}" if batch.passed_over else ""
        return ArgumentError(f"no inputs found in {', '.join(places)}{others}")

    def _check(self) -> None:
        request, batch, parts = self.request, self.batch, self.formats.parts
        if not batch.jobs:
            raise self.nothing_found()
        if batch.pipes and request.scheduler is not None:
            raise ArgumentError(
                f"{option('scheduler')} needs files: workers cannot read standard input or a pipe"
            )
        the_list = [] if request.files_from is None else [Job(request.files_from, None)]
        if self.stack:
            inputs = [Job(job.input, None) for job in batch.jobs]
            refuse_extra_output("output", self.output or "", [*inputs, *the_list])
        else:
            pass_over_clashes(batch, parts)
            refuse_collisions([*batch.jobs, *the_list], parts)
        if self.manifest:
            refuse_extra_output("manifest", self.manifest, [*batch.jobs, *the_list], parts)
            refuse_other_data("manifest", self.manifest, "a manifest", b'"input_name"')
