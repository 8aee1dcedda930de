"""One run of a command, from its options to its report."""

import contextlib
import os
from collections.abc import Callable, Iterator

from preshape.backends import require_gpu
from preshape.errors import ArgumentError, FileError, Message, UnavailableError, option
from preshape.paths import STANDARD_OUTPUT, RelativePaths, extension_of, split_name
from preshape.run import collisions
from preshape.run.calls import called_keywords
from preshape.run.device import DeviceChoice
from preshape.run.execution import Execution
from preshape.run.formats import Formats
from preshape.run.inputs import Finder
from preshape.run.options import Destination, Inputs, Options, RunOptions
from preshape.run.pipes import regular_files, temporary_folder
from preshape.run.results import Report, Result, as_own_error
from preshape.run.stack import Stacking
from preshape.run.task import Job, Operation
from preshape.run.work import Work


class Run:
    """Making one checks the shared options. A command then calls `find_jobs` and `execute`."""

    def __init__(
        self, inputs: Inputs, output: Destination, formats: Formats, options: RunOptions, stack: bool = False
    ) -> None:
        self.options, self.formats = (given := Options.of(inputs, output, options)), formats
        given.check_together(formats, stack)
        self._chosen = given.chosen_extension(formats, stack)
        self.extension = self._chosen or formats.default
        """That of the outputs, or None where each keeps its input's."""
        self.one_output = given.output is None or given.names_a_file(formats, stack)
        self.output = given.output or (f"stdout.{given.format}" if given.format else STANDARD_OUTPUT)
        """The `one_output`, or else the folder of outputs."""
        self.report = Report(manifest=given.manifest)
        if formats.manifest and not given.manifest:
            self.report.manifest = os.path.join(self.output, formats.manifest)
        self.finder = Finder(self.report)
        self.jobs: list[Job] = []
        self.protected = [] if given.files_from is None else [given.files_from]
        """The files that the run reads beside its jobs' own, and so must not replace."""
        self._is_stack, self._named_files = stack, list[tuple[str, str]]()
        if given.output:
            collisions.require_folder(os.path.dirname(self.output) if self.one_output else self.output)

    def find_jobs(self) -> list[Job]:
        self.jobs = self.finder.find_jobs(
            self.options, self.formats, self._chosen, self.output, one_output=self.one_output
        )
        if not self.jobs:
            raise self._nothing_found()
        if not self.one_output:
            self.jobs = collisions.without_clashes(self.jobs, self.formats, self.report)
        return self.jobs

    def also_writes(self, name: str, path: str) -> None:
        """Declare a file that the option `name` gives, so that it is checked before any work."""
        self._named_files.append((name, path))

    def execute(
        self,
        operation: Operation,
        *,
        stacking: Stacking | None = None,
        observe: Callable[[Result], None] | None = None,
        conclude: Callable[[], None] | None = None,
    ) -> Report:
        """`observe` sees each good result before the caller. `conclude` ends a run that was not refused."""
        self._check()
        if self.options.device == "cuda" and self.options.scheduler is None:
            require_gpu()
        report, total, worked = self.report, len(self.finder.failures) + len(self.jobs), False
        try:
            with contextlib.ExitStack() as resources:
                for result in self._results(operation, stacking, resources):
                    total -= 1
                    worked |= result.status != "skipped" and result.output is not None
                    self._deliver(result, observe)
            if not report.counts:
                raise self._nothing_found()
            if conclude and not self.options.dry_run:
                conclude()
        except (UnavailableError, OSError, FileError) as error:
            if not (
                worked or report.counts["ok"]
            ):  # an error without a report promises that nothing was written
                raise
            report.unfinished = total
            raise report.attached_to(as_own_error(error)) from error.__cause__
        return report.checked(self.options.check, self.options.strict, _describe_failure)

    def _results(
        self, operation: Operation, stacking: Stacking | None, resources: contextlib.ExitStack
    ) -> Iterator[Result]:
        options, jobs, output, pipes = self.options, self.jobs, self.output, self.finder.pipes
        if options.stream and options.format and not options.dry_run:  # nothing is printed unless all is good
            output = os.path.join(resources.enter_context(temporary_folder()), output)
            jobs = [job._replace(output=output) for job in jobs]
        copies = pipes if options.dry_run else resources.enter_context(regular_files(*pipes))
        folder = split_name(output)[0] if self.one_output else os.path.join(output, "")
        is_guarded = options.skip_existing or not self.one_output
        work = Work(
            operation,
            folder,
            device=DeviceChoice(options.device),
            guards=is_guarded and not options.overwrite,
            records=is_guarded and not options.no_record,
            manifest=self.report.manifest and RelativePaths(folder)(self.report.manifest),
            clips=self.extension if self.extension in self.formats.folders else None,
            substitutes={} if self.extension else self.formats.substitutes,
            copies=dict(zip(pipes, copies, strict=True)),
        )
        execution, failures = (
            Execution(work, options, self.formats, self.report, resources),
            self.finder.failures,
        )
        for result in (
            execution.stacked(jobs, failures, stacking) if stacking else execution.results(jobs, failures)
        ):
            if options.output is None:
                result.output = None
                if result.error and output != STANDARD_OUTPUT:
                    result.error = Message(result.error.template.replace(output, "standard output"))
            yield result
            if options.stream and result.text is not None:
                options.stream.write(result.text)
        if options.stream and options.format and self.report.counts["ok"] and not options.dry_run:
            import shutil

            with open(output, "rb") as file:
                shutil.copyfileobj(file, options.stream)

    def _deliver(self, result: Result, observe: Callable[[Result], None] | None) -> None:
        report = self.report
        if result.status == "ignored":
            report.ignored[extension_of(result.input)] += 1
            return
        if observe and result.status == "ok":
            observe(result)
        if (result.error or result.warnings or result.notes) and (keywords := called_keywords.get(None)):
            result.limit_advice(keywords)
        report.counts[result.status] += 1
        report.warned |= bool(result.warnings)
        if result.status == "failed":
            report.failed.append(result)
        if self.options.keep_results:
            report.results.append(result)
        if self.options.on_result:
            self.options.on_result(result)

    def _check(self) -> None:
        """Before anything is written."""
        if self.finder.pipes and self.options.scheduler is not None:
            raise ArgumentError(
                f"{option('scheduler')} needs files: workers cannot read standard input or a pipe"
            )
        inputs = self.protected + [job.input for job in self.jobs]
        inputs += [
            each for job in self.jobs if job.sources or job.sidecars for each in job.sources + job.sidecars
        ]
        writers = self.jobs[: 1 if self._is_stack else None] if self.options.output else []
        named = [("manifest", self.report.manifest)] if self.report.manifest else []
        collisions.refuse_collisions(writers, inputs, self.formats)
        for name, path in [*named, *self._named_files]:
            collisions.refuse_named_file(name, path, inputs, writers, self.formats)
            writers = [*writers, Job(path, path)]
        if self._is_stack and self.options.output:
            collisions.refuse_named_file("output", self.output, [])

    def _nothing_found(self) -> ArgumentError:
        if failures := self.finder.failures:
            return ArgumentError(_describe_failure(failures[0]))
        places = filter(None, [*self.options.inputs, self.options.files_from])
        others = f"; ignored {self.report.describe_ignored()}" if self.report.ignored else ""
        return ArgumentError(f"no inputs found in {', '.join(places)}{others}")


def _describe_failure(result: Result) -> str:
    return f"{result.input}: {result.error and result.error.template}"
